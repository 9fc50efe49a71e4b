-- A module: the pieces that the norms have in common.
local parts = {}

local NORM_TYPES = {float32 = true, float16 = true, bfloat16 = true}

-- The inputs of the LayerNorms that were spelt as onnxruntime's optimizer looks for them.
parts.was_usual = setmetatable({}, {__mode = "k"})

-- A reduction over the last axis, which it keeps or gets back.
local function reduced(op, x) return op(x, {-1}) | view(op(x, {-1}, {keepdims = 0}), "... -> ... 1") end

-- The mean of x over the last axis. `count` is the divisor of a sum.
function parts.mean(x, count)
  return reduced(ReduceMean, x) | reduced(ReduceSum, x) / scalar(count) | GlobalAveragePool(x "_ _ _")
end

function parts.square(x) return x ^ 2 | x * x end

function parts.mean_square(x, count)
  return parts.mean(parts.square(x), count) | reduced(ReduceSumSquare, x) / scalar(count)
end

-- A mean of squares that is left over gets a note, if its root divides something.
function parts.expect_none()
  expect("ReduceMean", "a norm is not fused", "it is no norm over the last axis", function(mean)
    local square, sum = mean.inputs[1].producer, mean.outputs[1].readers[1]
    local is_square = square and (square.op == "Pow" or square.op == "Mul" and square.inputs[1] == square.inputs[2])
    local root = is_square and sum and sum.op == "Add" and sum.outputs[1].readers[1]
    return root and (root.op == "Sqrt" or root.op == "Pow")
  end)
end

-- x / sqrt(variance + epsilon), and the gain over that root, which some spellings compute first.
function parts.normalized(x, variance, epsilon, gain)
  local padded = variance + scalar(epsilon)
  local root = Sqrt(padded) | padded ^ 0.5
  local inverse = Reciprocal(root) | 1 / root | padded ^ -0.5
  need(function(m) return (m.count or m.d) == m.d end, "the sum is not divided by the number of its terms")
  need(function(m) return NORM_TYPES[m.x.type] end, "a norm's epsilon is a float32")
  return x * inverse | x / root, inverse * gain
end

-- Whether a gain or a bias runs along the last axis alone, and so can be a vector.
function parts.is_per_channel(value, m)
  return value.rank and value.rank <= m.x.rank and value.shape[value.rank] == m.d and value.count == m.d
end

-- The match's gain as a vector, of ones if it has none.
function parts.gain(m)
  return m.gain and reshape(m.gain, {m.d}) or Expand(constant(1, m.x.type), shape{m.d})
end

return parts
