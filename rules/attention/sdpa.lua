local scores = require "attention.scores"

stage "raise"

-- softmax(steps(Q K^T)) V => SDPA, where the steps scale, cap, mask and rearrange the scores in any order.
function rule.sdpa(q, kt, v, vt, cq, ck, qk, steps, p, axis, after, y)
  expect("Softmax", "Softmax is not fused", "no MatMul multiplies its result with values")
  local product = named(qk, MatMul(q * scalar(cq) | q, kt * scalar(ck) | kt))
  local x = chain(steps, product, 10, function(x, times, over, bias, less, keep, drop, fill, floor, to)
    return x * times | x / over | x + bias | Sum(x, bias) | x - ReduceMax(x, {-1}) | x - less
        | Where(keep, x, scalar(fill)) | Where(drop, scalar(fill), x)
        | Tanh(x) | Max(x, scalar(floor)) | Clip(x, scalar(floor)) | Cast(x, {to = to}) | view(x)
  end)
  local weights = chain(after, named(p, Softmax(x, {axis = axis})), 4, function(w, keep, drop, to)
    return Where(IsNaN(Cast(w, {to = "float16"}) | w), 0, w) | Where(keep, w, 0) | Where(drop, 0, w)
        | Cast(w, {to = to}) | view(w)
  end)
  return named(y, MatMul(weights, v) | MatMul(vt, weights)), function(m)
    local mask, attrs, frame = scores.read(m)
    if not frame then return nil, attrs end
    return frame:restore(fused.SDPA(frame:queries(), frame:keys(), frame:values(), mask, attrs))
  end
end
