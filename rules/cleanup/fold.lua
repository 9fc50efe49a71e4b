stage "cleanup"

local MOST_ELEMENTS = 1 << 14
-- Runtimes find quantized weights by these nodes, and an Identity is a view.
local KEPT = {QuantizeLinear = true, DequantizeLinear = true, Identity = true}

local function count(value)
  local product = 1
  for _, size in ipairs(value.shape) do product = product * size end
  return product
end

local function is_float(value) return value.type:find "float" end

local function has_fraction(value) return is_float(value) and value.number % 1 ~= 0 end

local function leaves_range(node)
  local x, to = node.inputs[1], node.outputs[1].type
  local unsigned, bits = to:match "^(u?)int(%d+)$"
  if not bits or not is_float(x) then return false end
  local limit, elements = 2.0 ^ (unsigned == "" and bits - 1 or bits), x.tensor:reshape{count(x)}
  for k = 1, #elements do
    if not (elements[k] < limit and elements[k] > (unsigned == "" and -limit or 0) - 1) then return true end
  end
end

-- Where the standard leaves a result open, or runtimes stray from it, the runtime has to give it.
local IS_OPEN = {
  Cast = leaves_range,
  CastLike = leaves_range,
  Dropout = function(node) return node.outputs[2] end,
  Range = function(node) return has_fraction(node.inputs[1]) or has_fraction(node.inputs[3]) end, -- sums drift
}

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
    if results and IS_OPEN[node.op] and IS_OPEN[node.op](node) then return nil, "runtimes differ on the result" end
    return results and results[m.y.index], why
  end
end
