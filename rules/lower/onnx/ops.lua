local centred = require "lower.centring"
local need_kernel = require "lower.types"

stage "lower"
target "onnx"

-- RMSNorm => RMSNormalization.
function rule.rms_norm_onnx(x, gain, attrs)
  need_kernel("x", "gain")
  return fused.RMSNorm(x, gain, attrs), RMSNormalization(x, gain, attrs)
end

-- LayerNorm => LayerNormalization.
function rule.layer_norm_onnx(x, gain, bias, attrs)
  need_kernel("x", "gain")
  need(function(m) return m.x.graph:opset() >= 17 end, "before opset 17 it is onnxruntime's own op")
  return fused.LayerNorm(x, gain, optional(bias), attrs), function(m)
    return LayerNormalization(centred(m.x), gain, bias, attrs)
  end
end

-- Gelu => the standard Gelu.
function rule.gelu_onnx(x, attrs)
  need_kernel("x")
  return fused.Gelu(x, attrs), Gelu(x, attrs)
end
