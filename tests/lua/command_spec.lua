-- `moonfuse lua`, the module as a file, and the documentation of both.
local mf = require "moonfuse"
local support = require "support"
local quote, read, shell = support.quote, support.read, support.shell

local command = quote(shell("realpath " .. quote(support.build .. "/moonfuse")):match "[^\n]*") .. " lua"

describe("moonfuse lua", function()
  it("runs a script as it is saved, with its arguments and all of Lua", function()
    local folder <close> = support.folder()
    local script = support.write(folder.path .. "/é.lua",
      "\xEF\xBB\xBFlocal mf = require 'moonfuse'\r\nio.write(mf.version, ' ', #arg, ' ', table.concat({...}, '|'))")
    assert.same({ mf.version .. " 2 a b|--help", 0 }, { shell(("%s %s 'a b' --help"):format(command, quote(script))) })
  end)

  it("runs standard input, and fails with one message", function()
    assert.same({ "3\n", 0 }, { shell("echo 'print(1 + 2)' | " .. command) })
    assert.same({ "moonfuse: stdin:1: mine\n", 2 }, { shell("echo 'error \"mine\"' | " .. command .. " -") })
    local said, status = shell(command .. " absent.lua")
    assert.same({ "absent.lua", 2 }, { said:match "absent.lua", status })
  end)

  it("runs the examples of docs/lua.md, which print what their comments say", function()
    local folder <close> = support.folder()
    local code, expected = {}, {}
    for block in read("docs/lua.md"):gmatch "```lua\n(.-)```" do
      code[#code + 1] = block
      for line in block:gmatch "%-%-> ([^\n]*)" do
        expected[#expected + 1] = line .. "\n"
      end
    end
    support.write(folder.path .. "/examples.lua", table.concat(code))
    local said = shell(("cd %s && %s examples.lua"):format(quote(folder.path), command))
    assert.is_true(#expected > 5)
    assert.equal(table.concat(expected), (said:gsub("\t", "  ")))
  end)
end)

describe("the module", function()
  local path = quote(support.build .. "/lua/moonfuse.so")

  it("brings no Lua of its own, and exports only its entry point", function()
    assert.is_nil(shell("readelf --dynamic " .. path):match "liblua")
    assert.equal("luaopen_moonfuse\n", (shell("nm --dynamic --defined-only --format=just-symbols " .. path)))
  end)

  it("has a definition for editors of each function and member", function()
    local definitions = read "lua/types/moonfuse.lua"
    for name in pairs(mf) do
      assert.is_truthy(definitions:find("mf%." .. name .. "[( ]"), name)
    end
    local model = support.model "g (float[1] x) => (float[1] y) { y = Relu(x) }"
    local x = model.graph.inputs[1]
    for _, object in ipairs { model, model.graph, x, x.readers[1], mf.tensor(1), mf.engine { builtin = false } } do
      local class = mf.type(object):gsub("^.", string.upper)
      local fields = definitions:match("@class moonfuse%." .. class .. "(\n.-)local " .. class)
      local _, members = debug.getupvalue(debug.getmetatable(object).__index, 1)
      for name in pairs(members) do
        assert.is_truthy(fields:find("@field " .. name .. "%W") or definitions:find(class .. ":" .. name .. "%("), name)
      end
    end
  end)

  it("describes tables", function()
    local cycle = { 1, "two\n", [2.5] = true, name = mf.tensor(1) }
    cycle.self = cycle
    assert.equal([[{1, "two\n", [2.5] = true, name = int64[] 1, self = {...}}]], mf.inspect(cycle))
  end)
end)
