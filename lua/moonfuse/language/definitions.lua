-- `function op.NAME(...)`: new ops, defined by what they compute.
local native = require "moonfuse.language.native"
local ops = require "moonfuse.language.ops"
local terms = require "moonfuse.language.terms"

local definitions = {all = {}}
local results_of = terms.results_of

-- Runs the body once on symbolic values, to learn its attributes and outputs and to catch a misspelt op. A body
-- that looks at its inputs' types or sizes stops there, and its other mistakes show at its first use.
local function learn_signature(definition)
  local parameters = terms.parameters(definition)
  local signature = {min_inputs = 0, max_outputs = 64, attrs = {}, definition = definition.index}
  local arguments = {}
  for i, name in ipairs(parameters) do arguments[i] = terms.variable(name) end
  definition.signature, signature.max_inputs = signature, #parameters
  if parameters[#parameters] == "attrs" then
    definition.attrs_at, signature.max_inputs, signature.is_open = #parameters, #parameters - 1, true
    arguments[#parameters] = setmetatable({}, {
      __index = function() return 1 end,
      __call = function(_, defaults)
        for name in pairs(defaults) do signature.attrs[name] = {} end
        definition.declared, signature.is_open = defaults, nil
        return defaults
      end,
    })
  end
  local ok, results = pcall(function() return results_of(definition.body(table.unpack(arguments))) end)
  if not ok and results == terms.last_failure then error(results, 0) end
  if ok and not results[1] then terms.fail("op " .. definition.name .. " returns nothing", definition) end
  if ok then signature.max_outputs = #results end
  for _, name in ipairs(terms.sorted_keys(definition.declared or {})) do
    table.insert(definition.defaults, name)
    table.insert(definition.defaults, definition.declared[name])
  end
end

-- The definitions of one layer of rule files, which hide those of the layer beneath.
function definitions.scope(beneath)
  local scope, own = {}, {}

  function scope.define(name, body, file, line)
    local definition = {name = name, body = body, file = file, line = line, defaults = {}, is_internal = not beneath}
    if native.op(ops.FUSED, name) then terms.fail("fused." .. name .. " is built in; choose another name") end
    if own[name] then
      terms.fail(("op %s is already defined at %s:%d"):format(name, own[name].file, own[name].line))
    end
    table.insert(definitions.all, definition)
    own[name], definition.index = definition, #definitions.all
  end

  function scope.signature(name)
    local definition = own[name]
    if not definition then return beneath and beneath.signature(name) end
    if not definition.signature then learn_signature(definition) end
    return definition.signature
  end

  function scope.names(into)
    for name in pairs(own) do into[name] = true end
    return beneath and beneath.names(into) or into
  end

  return scope
end

function definitions.learn_all()
  for _, definition in ipairs(definitions.all) do
    if not definition.signature then learn_signature(definition) end
  end
end

-- Whether a model's function stands for one of the library's internal ops.
function definitions.is_internal(callee)
  local definition = definitions.all[native.definition(callee)]
  return definition ~= nil and definition.is_internal
end

local Attrs = {__call = function(attrs) return attrs end}

-- What a definition computes from values of a graph: a list of terms.
function definitions.expand(index, attrs, ...)
  local definition = definitions.all[index]
  local arguments = table.pack(...)
  if definition.attrs_at then
    arguments[definition.attrs_at], arguments.n = setmetatable(attrs, Attrs), definition.attrs_at
  end
  return results_of(definition.body(table.unpack(arguments, 1, arguments.n)))
end

return definitions
