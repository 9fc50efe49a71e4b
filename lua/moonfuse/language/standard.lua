-- Standard ops that older opsets lack. Each also matches its definition, and is built as that where it has to be.
local native = require "moonfuse.language.native"
local ops = require "moonfuse.language.ops"
local terms = require "moonfuse.language.terms"
local trace = require "moonfuse.language.trace"

local LOWER = 4 -- from this stage on, rules choose the very ops that are saved

local function op(name, ...) return ops.known("", name)(...) end

-- The internal norms work on the last axis, and have only an epsilon.
local function norm(internal)
  return function(fused, call, given)
    local others = call.other_attrs or (given.axis or -1) ~= -1 or given.stash_type
    local inputs = {table.unpack(call.args)}
    inputs[#inputs + 1] = {epsilon = given.epsilon}
    return not others and fused[internal](table.unpack(inputs))
  end
end

local function comparison(strict)
  return function(_, call)
    return op("Or", op(strict, table.unpack(call.args)), op("Equal", table.unpack(call.args)))
  end
end

-- Each gets the namespace of internal ops, the op's term and its named attributes. False where it has no definition.
local DEFINITIONS = {
  LayerNormalization = norm "LayerNorm", RMSNormalization = norm "RMSNorm",
  LessOrEqual = comparison "Less", GreaterOrEqual = comparison "Greater",
  Gelu = function(fused, call, given)
    return fused.Gelu(call.args[1], call.other_attrs and call.other_attrs(given) or given)
  end,
  HardSwish = function(_, call) return call.args[1] * op("HardSigmoid", call.args[1], {alpha = 1 / 6, beta = 0.5}) end,
  Mish = function(_, call) return call.args[1] * op("Tanh", op("Softplus", call.args[1])) end,
}

-- The function that builds a standard op, or nil. `fused` is the file's namespace of internal ops.
return function(name, fused)
  local exact, define = ops.known("", name), DEFINITIONS[name]
  if not define then return exact end
  return native.placed(function(...)
    local call, given = exact(...), {}
    if trace.rule and trace.rule.stage >= LOWER or call.has_many then return call end
    for i = 1, call.attrs and #call.attrs or 0, 2 do given[call.attrs[i]] = call.attrs[i + 1] end
    local definition = define(fused, call, given)
    if not definition then return call end
    local either = terms.new("either", {call, definition})
    either.by_opset = true
    return either
  end)
end
