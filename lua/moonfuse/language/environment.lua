-- The globals of one rule file: the sandbox, the language's words, and the tables that it defines things in.
local core = require "moonfuse.core"
local native = require "moonfuse.language.native"
local ops = require "moonfuse.language.ops"
local standard = require "moonfuse.language.standard"
local targets = require "moonfuse.language.targets"
local terms = require "moonfuse.language.terms"
local trace = require "moonfuse.language.trace"
local words = require "moonfuse.language.words"

local fail = terms.fail

-- Numbered as mf_stage.
local STAGES = {cleanup = 1, raise = 2, absorb = 3, lower = 4, finish = 5}

-- A table in which `function WORD.NAME(...)` hands the function to `define`.
local function definer(word, define)
  return setmetatable({}, {
    __metatable = word,
    __index = function(_, name) fail(("%s.%s can only be defined, not read"):format(word, name)) end,
    __newindex = function(_, name, body)
      if type(name) ~= "string" or type(body) ~= "function" then
        fail(word .. "." .. tostring(name) .. " must be a function")
      end
      local file, line = native.place()
      local about = debug.getinfo(body, "S")
      define(name, body, file, about.source == "@" .. file and about.linedefined or line)
    end,
  })
end

local EXAMPLE_FIELDS = {name = true, before = true, after = true, target = true}

local function example_adder(layer)
  return setmetatable({}, {__metatable = "example", __index = function(_, rule_name)
    return function(fields)
      if type(fields) ~= "table" or type(fields.before) ~= "string" then fail("an example needs a graph `before`") end
      local example = {rule = tostring(rule_name)}
      for name, value in pairs(fields) do
        if not EXAMPLE_FIELDS[name] then
          fail(("an example has no field %s%s"):format(name, terms.suggest(name, EXAMPLE_FIELDS)))
        end
        example[name] = type(value) == "string" and value or fail(("an example's %s is a string"):format(name))
      end
      example.file, example.line = native.place()
      table.insert(layer.examples, example)
    end
  end})
end

-- A name that is not defined may still be a size that the pattern names. It gets a variable on trust, and whether
-- the pattern does name it shows when the rule returns.
local function presumed_size(name)
  local rule = trace.rule
  if not rule then return nil end
  local known = rule.names[name]
  if known then return known.first_use and known end
  local may_be_size = terms.sizes_named[name] or name:find("^%l") and terms.suggest(name, words) == ""
  if not may_be_size then return nil end
  local file, line = native.place()
  local variable = trace.add_variable(rule, name)
  variable.first_use = {file = file, line = line}
  return variable
end

local function fail_undefined(globals, name)
  local known = native.op_names("")
  for _, names in ipairs{globals, words} do
    for other in next, names do known[tostring(other)] = true end
  end
  local hint = native.op(ops.MS, name) and "; did you mean ms." .. name .. "?" or terms.suggest(name, known)
  fail((name:find("^%u") and "there is no op %s%s" or "%s is not defined%s"):format(name, hint))
end

-- `layer` collects what the file defines; `require_module` is the file's `require`.
return function(layer, require_module)
  local globals, stage, filter = core.sandbox(), 0, nil

  local function add_rule(is_pass)
    return function(name, body, file, line)
      layer.add_rule{name = name, body = body, file = file, line = line, is_pass = is_pass,
                     stage = stage, filter = filter}
    end
  end

  globals.rule, globals.pass = definer("rule", add_rule(false)), definer("pass", add_rule(true))
  globals.op, globals.fused = definer("op", layer.definitions.define), ops.fused(layer.definitions)
  globals.example = example_adder(layer)

  function globals.stage(name)
    stage = STAGES[name] or fail(("there is no stage \"%s\"%s"):format(name, terms.suggest(name, STAGES)))
  end

  globals.target = targets.word(function(chosen) filter = chosen end)

  local require_moonfuse = globals.require
  function globals.require(name)
    return name == "moonfuse" and require_moonfuse(name) or require_module(name)
  end

  return setmetatable(globals, {__metatable = "globals", __index = function(_, key)
    local name = tostring(key)
    local found = words[name] or standard(name, globals.fused)
    if found then rawset(globals, key, found) end
    return found or presumed_size(name) or fail_undefined(globals, name)
  end})
end
