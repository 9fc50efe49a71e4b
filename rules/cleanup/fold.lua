stage "cleanup"

local MOST_ELEMENTS = 1 << 14
-- Runtimes find quantized weights by these nodes, and an Identity is a view.
local KEPT = {QuantizeLinear = true, DequantizeLinear = true, Identity = true}

local function count(value)
  local product = 1
  for _, size in ipairs(value.shape) do product = product * size end
  return product
end

-- An op on small constants becomes a constant. Random ops and overridable initializers are no such thing.
function rule.fold_constants(y)
  trust "the check would run the same evaluator"
  return foldable(y), function(m)
    local node = m.y.producer
    if KEPT[node.op] then return nil, node.op .. " is kept" end
    for _, input in ipairs(node.inputs) do
      if input and count(input) > MOST_ELEMENTS then return nil, "an input is too large" end
    end
    local results, why = node:evaluate(MOST_ELEMENTS)
    return results and results[m.y.index], why
  end
end
