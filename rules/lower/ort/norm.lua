local need_kernel = require "lower.types"

stage "lower"
target("ort", "moonfuse")

-- The sum is the kernel's fourth output, and is written only if something else reads it.
local function with_sum(m, y)
  return {y, (m.sum.is_output or #m.sum.readers > 1) and y[4] or m.sum}
end

-- RMSNorm(x + skip) => com.microsoft SkipSimplifiedLayerNormalization.
function rule.skip_rms_norm_ort(x, skip, sum, gain, epsilon)
  local added = named(sum, x "b s d" + skip "b s d")
  need_kernel("x", "gain")
  return {fused.RMSNorm(added, gain, {epsilon = epsilon}) | RMSNormalization(added, gain "d", {epsilon = epsilon}), added},
         function(m) return with_sum(m, ms.SkipSimplifiedLayerNormalization(m.x, m.skip, m.gain, {epsilon = m.epsilon})) end
end

local NORMS = {LayerNorm = true, LayerNormalization = true, SkipLayerNormalization = true}

-- LayerNorm(x + skip) => com.microsoft SkipLayerNormalization, in models that normalize after every sum.
-- That kernel loses digits where the mean dwarfs the spread, to which a stream that is never normalized can drift.
function rule.skip_layer_norm_ort(x, offset, skip, sum, gain, bias, epsilon)
  local added = named(sum, (x "b s d" + offset "d" | x "b s d") + skip "b s d")
  local attrs = {epsilon = epsilon}
  need_kernel("x", "gain")
  need(function(m) return m.skip.index == 1 and NORMS[m.skip.producer.op] end, "what is added is not normalized")
  need(function(m) return m.x.producer and m.x.producer.op:find "MatMul" end, "x is no projection")
  return {fused.LayerNorm(added, gain, optional(bias), attrs) | LayerNormalization(added, gain "d", optional(bias "d"), attrs), added},
         function(m)
    return with_sum(m, ms.SkipLayerNormalization(m.x, m.skip, m.gain, m.bias, m.offset, {epsilon = m.epsilon}))
  end
end

-- RMSNorm => RMSNormalization, or before opset 23 onnxruntime's SimplifiedLayerNormalization.
function rule.rms_norm_ort(x, gain, attrs)
  need_kernel("x", "gain")
  return fused.RMSNorm(x, gain, attrs), function(m)
    return (m.x.graph:opset() >= 23 and RMSNormalization or SimplifiedLayerNormalization)(m.x, m.gain, attrs)
  end
end

-- LayerNorm => LayerNormalization, which onnxruntime has at every opset.
function rule.layer_norm_ort(x, gain, bias, attrs)
  need_kernel("x", "gain")
  return fused.LayerNorm(x, gain, optional(bias), attrs), LayerNormalization(x, gain, bias, attrs)
end
