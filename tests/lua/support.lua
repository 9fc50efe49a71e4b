-- What the specs share.
local mf = require "moonfuse"
local assert = require "luassert"

local support = { build = os.getenv "MOONFUSE_BUILD" or "build" }

-- A model from the text of its graphs and functions.
function support.model(text, opset)
  local header = '<ir_version: 10, opset_import: ["" : %d, "local" : 1]>\n'
  return mf.parse(header:format(opset or 18) .. text)
end

-- The ops of a graph's or a model's nodes: "Relu Mul".
function support.ops(holder, ...)
  local ops = {}
  for node in holder:nodes(...) do
    ops[#ops + 1] = node.op
  end
  return table.concat(ops, " ")
end

function support.raises(part, action, ...)
  local succeeded, why = pcall(action, ...)
  assert.is_false(succeeded, "expected an error that says: " .. part)
  assert.matches(part, why, 1, true)
end

function support.quote(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

-- What a shell command prints, on either stream, and its exit status.
function support.shell(command)
  local process = assert(io.popen(command .. " 2>&1"))
  local output = process:read "a"
  return output, select(3, process:close())
end

function support.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read "a"
end

function support.write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  file:write(text)
  return path
end

-- A temporary folder, with a space in its name, to be held in a <close> variable.
function support.folder()
  local path = support.shell("mktemp -d --tmpdir 'moonfuse spec.XXXXXX'"):gsub("\n", "")
  return setmetatable({ path = path }, { __close = function() os.execute("rm -rf " .. support.quote(path)) end })
end

return support
