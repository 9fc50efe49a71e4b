-- softmax(steps(Q K^T)) V => SDPA, where the steps scale, cap and mask the scores in any order.
local scores = require "attention.scores"

stage "raise"

local function regrouped(x) return view(x, "n h s t -> (n h) s t") | view(x, "(n h) s t -> n h s t") end

function rule.sdpa(q, kt, v, cq, ck, qk, steps, p, after, y)
  expect("Softmax", "Softmax is not fused", "its result is not multiplied with values")
  local product = named(qk, MatMul(q * scalar(cq) | q, kt * scalar(ck) | kt))
  local x = chain(steps, product "... s t", 8, function(x, times, over, bias, keep, drop, fill, floor, to)
    return x * scalar(times) | x / scalar(over) | x + bias | Where(keep, x, scalar(fill)) | Where(drop, scalar(fill), x)
        | Tanh(x) | Max(x, scalar(floor)) | Clip(x, scalar(floor)) | Cast(x, {to = to}) | regrouped(x)
  end)
  local softmax = named(p, Softmax(x - ReduceMax(x, {-1}) | x, {axis = -1}))
  local weights = chain(after, softmax, 4, function(w, to)
    return Where(IsNaN(w), 0, w) | Cast(w, {to = to}) | regrouped(w)
  end)
  return named(y, MatMul(weights "... s t", v "... t dv")), function(m)
    local mask, attrs, frame = scores.read(m)
    if not frame then return nil, attrs end
    local z = fused.SDPA(frame:queries(m.q), view(frame:keys(m.kt), "b e d t -> b e t d"), frame:values(m.v), mask, attrs)
    return frame:restore(z, m.y)
  end
end
