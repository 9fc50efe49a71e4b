-- Proves that a value holds no NaN where the model's inputs and weights are finite, and nothing overflows.
-- A mask that replaces a score hides a NaN there, and one that is added does not. So does a guard on the weights.
local set = require "moonfuse.set"

local finite = {}

local MOST_DEPTH, LARGEST_READ = 20000, 4096

local VIEWS = "Cast Expand Flatten Identity Reshape Slice Split Squeeze Tile Transpose Unsqueeze Gather "
local PRODUCTS = "MatMul Gemm FusedMatMul MatMulNBits DynamicQuantizeLinear DynamicQuantizeMatMul Conv "
local NORMS = [[LayerNorm RMSNorm LayerNormalization RMSNormalization SimplifiedLayerNormalization GroupNormalization
                InstanceNormalization SkipLayerNormalization SkipSimplifiedLayerNormalization]]

local IS_PRODUCT, IS_NORM, KEEPS_SIGN = set(PRODUCTS), set(NORMS), set(VIEWS .. "Sqrt ReduceMean ReduceSum")
local NEVER_NEGATIVE = set "Abs Relu ReduceL1 ReduceL2 ReduceSumSquare Sigmoid Softplus"

-- The ops whose result is finite wherever their inputs are.
local KEEPS_FINITE = set(VIEWS .. PRODUCTS .. [[
  Abs Add AveragePool BatchNormalization BiasGelu Clip Concat ConvTranspose Cos CumSum DequantizeLinear Dropout Einsum
  Elu Erf FastGelu Floor GatherElements GatherND Gelu GlobalAveragePool HardSigmoid HardSwish LeakyRelu Max MaxPool Min
  Mul Neg Pad QuickGelu Range ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare Relu Resize
  RoPE RotaryEmbedding ScatterND Sigmoid Sin Softmax Softplus Sub Sum Tanh Trilu Where]])

-- The least and the greatest element of a small constant.
local function range_of(constant)
  if constant.count <= LARGEST_READ then return analysis.range(constant) end
end

-- 1 if `x` is proved positive, 0 if it is proved not negative, and otherwise -1.
local function least_sign(x, depth)
  if x and x.is_constant then
    local least = range_of(x) or -1
    return least > 0 and 1 or least == 0 and 0 or -1
  end
  local node = x and depth > 0 and x.producer
  if not node then return -1 end
  local op, a, b = node.op, table.unpack(node.inputs)
  local is_square = op == "Mul" and a == b or op == "Pow" and b.number == 2
  if is_square or NEVER_NEGATIVE[op] then return 0 end
  if KEEPS_SIGN[op] then return least_sign(a, depth - 1) end
  if op ~= "Max" and op ~= "Clip" and op ~= "Add" then return -1 end
  if op == "Clip" and (not node.is_known or node.inputs[3] and least_sign(node.inputs[3], 0) < 1) then return -1 end
  local first, second = least_sign(a, depth - 1), least_sign(b, depth - 1)
  return op == "Add" and math.min(first, second) < 0 and -1 or math.max(first, second)
end

local function sign_of(x) return least_sign(x, 8) end

-- The inputs that have to be finite for the node's result to be; nil if that is not enough.
local function causes(node)
  local op, inputs = node.op, node.inputs
  local a, b = inputs[1], inputs[2]
  if node.callee and not is_internal(node.callee) then return nil end
  if op == "SDPA" then
    if node.subgraphs[1] then return nil end
    local is_guarded = node.attrs.dead_row == "zero"
    if not is_guarded and (inputs[4] or node.attrs.offset < 0) then return nil end
    return {a, b, inputs[3], inputs[5], inputs[6]}
  end
  if op == "ConstantOfShape" then
    local fill = node.attrs.value and node.attrs.value:reshape{1}[1] or 0
    return fill - fill == 0 and {} or nil
  end
  local is_safe = KEEPS_FINITE[op]
      or IS_NORM[op] and (node.attrs.epsilon or 0) > 0
      or op == "Div" and (sign_of(b) > 0 or (b.number or 0) < 0)
      or op == "Sqrt" and sign_of(a) >= 0
      or op == "Reciprocal" and sign_of(a) > 0
      or op == "Pow" and (b.number == 2 or b.number == 3 or sign_of(a) > 0)
  return is_safe and inputs or nil
end

local proved = setmetatable({}, {__mode = "k"})

-- `known` holds the answers so far. Behind a product, they no longer depend on what the caller put there.
local function is_finite(x, known, depth)
  if known[x] ~= nil then return known[x] end
  local node, answer = x.producer
  if x.type and not x.type:find "float" then
    answer = true
  elseif x.is_constant then
    local least, greatest = range_of(x)
    answer = not least or least > -math.huge and greatest < math.huge
  elseif not node then
    answer = not x.graph.owner
  else
    local inputs = depth < MOST_DEPTH and causes(node)
    answer = inputs and true or false
    for _, input in pairs(inputs or {}) do
      answer = answer and (not input or known[input]
                           or is_finite(input, IS_PRODUCT[node.op] and proved or known, depth + 1))
    end
  end
  known[x] = answer
  return answer
end

-- Marks what `x` is projected from.
local function mark_sources(x, marks, depth)
  local node = x and depth > 0 and x.producer
  if not node or not causes(node) or node.op == "Where" then return end
  if IS_PRODUCT[node.op] then
    marks[node.inputs[1]] = true
  else
    for _, input in ipairs(node.inputs) do mark_sources(input, marks, depth - 1) end
  end
end

---Whether attention's queries or keys, `x`, are finite wherever its values are. A NaN in the values reaches every
---row of the result, masked or not, so nothing could hide one in what they are projected from.
---@param x moonfuse.Value
---@param values moonfuse.Value
---@return boolean
function finite.beside(x, values)
  local known = {[values] = true}
  mark_sources(values, known, 8)
  return is_finite(x, known, 0)
end

---The same for both.
---@param queries moonfuse.Value
---@param keys moonfuse.Value
---@param values moonfuse.Value
---@return boolean
function finite.scores(queries, keys, values)
  return finite.beside(queries, values) and finite.beside(keys, values)
end

return finite
