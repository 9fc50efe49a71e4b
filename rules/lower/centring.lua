-- A module. onnxruntime 1.26 takes LayerNormalization's variance from the mean square, and so loses digits where the
-- mean dwarfs the spread. After a projection, a table or a norm, the weights set that ratio, whatever the caller
-- feeds. Anything else keeps the subtraction that the model had.
local WEIGHTED = {}
for op in ([[MatMul Gemm Conv Einsum MatMulInteger MatMulNBits FusedMatMul Gather
             LayerNorm LayerNormalization RMSNorm RMSNormalization SimplifiedLayerNormalization]]):gmatch "%S+" do
  WEIGHTED[op] = true
end

-- How far back to look: a residual stream is a sum of any length.
local DEPTH, LARGEST_READ, SAMPLE, MOST_OFFSET = 6, 1 << 14, 16, 10

-- An offset that moves the mean is in every element, so the first few show it.
local function is_small(constant)
  local count, sum = 1, 0
  for _, size in ipairs(constant.shape) do count = count * size end
  if count == 0 or count > LARGEST_READ then return true end
  local first = constant.tensor:reshape{-1}:slice(0, 1, math.min(count, SAMPLE)):totable()
  for _, element in ipairs(first) do sum = sum + element end
  return math.abs(sum) <= MOST_OFFSET * #first
end

local function is_weighted(value, depth)
  local node = value.producer
  if value.is_constant then return is_small(value) end
  if not node then return false end
  local inputs = node.inputs
  if depth > 0 and node.op == "Gather" and not inputs[1].is_constant then return is_weighted(inputs[1], depth - 1) end
  if depth <= 0 or WEIGHTED[node.op] then return true end
  for _, input in ipairs(inputs) do
    if input and input.type == value.type and not is_weighted(input, depth - 1) then return false end
  end
  return true
end

-- `x`, or `x` less its mean, which has the same LayerNorm.
return function(x)
  return (x.type ~= "float32" or is_weighted(x, DEPTH)) and x or x - ReduceMean(x, {-1})
end
