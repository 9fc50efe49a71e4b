local frames = require "attention.frame"
local opsets = require "lower.opsets"
local scores = require "attention.scores"
local nearby = require "moonfuse.nearby"

stage "raise"

-- No fused op rounds its scores or weights to integers. This is matched only so that the note can say so.
local function requantized(x, rounded, unit, origin, attrs, back_attrs)
  local codes = QuantizeLinear(x, unit, optional(origin), attrs)
  return named(rounded, DequantizeLinear(codes, unit, optional(origin), back_attrs))
end

local function is_rounded(steps)
  for _, step in ipairs(steps) do
    if step.rounded then return true end
  end
end

-- What may be done to the scores before the softmax.
local function score_step(x, times, over, bias, less, keep, drop, fill, floor, to, kept_as, dropped_as,
                          rounded, unit, origin, attrs, back_attrs)
  local blend = x * Cast(keep, {to = kept_as}) + Cast(Not(keep), {to = dropped_as}) * scalar(fill)
  return blend | x * times | x / over | x + bias | Sum(x, bias) | x - ReduceMax(x, {-1}) | x - less
      | Where(keep, x, scalar(fill)) | Where(drop, scalar(fill), x)
      | Tanh(x) | Max(x, scalar(floor)) | Clip(x, scalar(floor)) | Cast(x, {to = to}) | view(x)
      | requantized(x, rounded, unit, origin, attrs, back_attrs)
end

-- What may be done to the weights after it: three ways to zero the rows that see no key, and conversions.
local function weight_step(w, guarded, bias, keep, drop, to, rounded, unit, origin, attrs, back_attrs)
  return named(guarded, Where(IsNaN(Cast(w, {to = "float16"}) | w), 0, w))
      | Where(Equal(ReduceMax(bias, {-1}), -math.huge), 0, w)
      | Where(keep, w, 0) | Where(drop, 0, w)
      | Cast(w, {to = to}) | view(w) | requantized(w, rounded, unit, origin, attrs, back_attrs)
end

-- softmax(steps(Q K^T)) V => SDPA, where the steps scale, cap, mask and rearrange the scores in any order.
function rule.sdpa(q, kt, v, vt, cq, ck, qk, steps, p, axis, after, w, y)
  expect("Softmax", "Softmax is not fused", "no MatMul multiplies its result with values", nearby.may_be_attention)
  need(function(m) return opsets.suit_attention(m.y.graph.model) end, "the model cannot move to opset 11")
  local product = named(qk, MatMul(q * scalar(cq) | q, kt * scalar(ck) | kt))
  local softmax = named(p, Softmax(chain(steps, product, 10, score_step), {axis = axis}))
  local weights = named(w, chain(after, softmax, 4, weight_step))
  return named(y, MatMul(weights, v) | MatMul(vt, weights)), function(m)
    if is_rounded(m.steps) or is_rounded(m.after) then decline "the scores or weights are quantized" end
    local frame = frames.of(m)
    local queries, mask, attrs, row_factor = scores.read(m, frame)
    local z = fused.SDPA(queries, frame.keys, frame.values, mask, attrs)
    return frame.restore(row_factor and z * row_factor or z)
  end
end
