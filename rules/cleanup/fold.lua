local growth = require "cleanup.growth"
local is_disputed = require "cleanup.disputed"

stage "cleanup"

-- Up to this many elements a node is evaluated at once. A larger result is computed when the model is saved.
local MOST_ELEMENTS = 1 << 14
local count = growth.count

local function is_float(value) return value.type:find "float" end

local function is_small(node)
  for _, values in ipairs{node.inputs, node.outputs} do
    for _, value in ipairs(values) do
      if value and (count(value) or 0) > MOST_ELEMENTS then return false end
    end
  end
  return true
end

local function casts_to_integer(node)
  return node.op:find "^Cast" and is_float(node.inputs[1]) and not is_float(node.outputs[1])
end

-- What can be said before the node's inputs are known. An Identity is a view. Runtimes find quantized weights by
-- their QuantizeLinear, but a rule that adds one wants it done. Nobody has seen whether a large Cast stays in range.
local function may_fold(node)
  if node.op == "Identity" or not node.is_known or node.subgraphs[1] or node.op:find "^Random" then return false end
  if node.made_by then return true end
  return node.op ~= "QuantizeLinear" and not (node.outputs[1].type and node.inputs[1] and node.inputs[1].type and
                                              casts_to_integer(node) and not is_small(node))
end

-- Dequantizing is folded only on the way to weights that a rule quantizes anew.
local function is_worth_folding(node)
  local is_kept = node.op == "DequantizeLinear"
  if not is_kept and growth.of{[node] = true} <= 0 then return true end
  for other in pairs(growth.repaid_by(node, may_fold) or {}) do
    if not is_kept or other.made_by and not is_float(other.outputs[1]) then return true end
  end
end

-- An op on constants becomes a constant, at any size, unless the file would grow.
-- Random ops and overridable initializers are no constants.
function rule.fold_constants(y)
  trust "the check would run the same evaluator"
  return foldable(y), function(m)
    local node = m.y.producer
    if not node.outputs[1] or not may_fold(node) then return nil, "this " .. node.op .. " is kept" end
    if count(m.y) and not is_worth_folding(node) then return nil, "the file would grow" end
    if not is_small(node) then
      if is_disputed(node) then return nil, "runtimes differ on the result" end
      return folded(m.y)
    end
    -- A result whose size only evaluating tells, such as NonZero's, has to be a short list.
    local results, why = node:evaluate(count(m.y) and MOST_ELEMENTS or 256)
    if results and is_disputed(node) then return nil, "runtimes differ on the result" end
    return results and results[m.y.index], why
  end
end
