local centred = require "lower.centring"
local need_kernel = require "lower.types"

stage "lower"
target("ort", "moonfuse")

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
  return fused.LayerNorm(x, gain, optional(bias), attrs), function(m)
    return LayerNormalization(centred(m.x), gain, bias, attrs)
  end
end

-- LayerNormalization(x + skip) => the same with Sum, which onnxruntime does not fuse into its slower Skip form.
function rule.residual_sum_ort(x, skip, sum, gain, bias, attrs)
  need_kernel("x")
  need(function(m) return #m.sum.readers == 1 and not m.sum.is_output end, "onnxruntime leaves a shared sum alone")
  return LayerNormalization(named(sum, x "b s d" + skip "b? s d"), gain, optional(bias), attrs),
         LayerNormalization(Sum(x, skip), gain, bias, attrs)
end
