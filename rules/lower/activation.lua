local need_legal = require "lower.legal"

stage "lower"
target{has = "Gelu"}

-- Gelu => the standard Gelu.
function rule.gelu_onnx(x, attrs)
  need_legal("Gelu", "x")
  return fused.Gelu(x, attrs), Gelu(x, attrs)
end

target{has = "ms.Gelu"}

-- onnxruntime adds the bias inside such a product, which is faster still.
local function is_quantized_product(x)
  for _, factor in ipairs(x.op == "Mul" and x.producer.inputs or {}) do
    if factor.op == "Cast" and factor.producer.inputs[1].op == "MatMulInteger" then return true end
  end
  return x.op == "MatMulNBits"
end

-- Gelu => com.microsoft Gelu, BiasGelu or FastGelu, with the bias that comes before it.
function rule.gelu_ort(x, bias, approximate)
  need_legal("ms.Gelu", "x")
  need(function(m) return m.approximate ~= "tanh" or (m.x.rank or 0) > 0 end, "FastGelu refuses a scalar")
  need(function(m) return not (m.bias and is_quantized_product(m.x)) end, "the bias belongs to the product")
  return fused.Gelu(x "... d" + bias "d" | x, {approximate = approximate}), function(m)
    if m.approximate == "tanh" then return ms.FastGelu(m.x, m.bias) end
    return m.bias and ms.BiasGelu(m.x, m.bias) or ms.Gelu(m.x)
  end
end

target{has = "ms.QuickGelu"}

-- x * sigmoid(alpha * x) => com.microsoft QuickGelu, which is SiLU where alpha is 1.
function rule.silu_ort(x, alpha)
  need_legal("ms.QuickGelu", "x")
  return x * Sigmoid(x * scalar(alpha) | x), function(m) return ms.QuickGelu(m.x, {alpha = m.alpha or 1}) end
end
