local need_kernel = require "lower.types"

stage "lower"
target("ort", "moonfuse")

-- Gelu => com.microsoft Gelu, BiasGelu or FastGelu, with the bias that comes before it.
function rule.gelu_ort(x, bias, approximate)
  need_kernel("x")
  return fused.Gelu(x "... d" + bias "d" | x, {approximate = approximate}), function(m)
    if m.approximate == "tanh" then return ms.FastGelu(m.x, m.bias) end
    return m.bias and ms.BiasGelu(m.x, m.bias) or ms.Gelu(m.x)
  end
end

-- x * sigmoid(alpha * x) => com.microsoft QuickGelu, which is SiLU where alpha is 1.
function rule.silu_ort(x, alpha)
  need_kernel("x")
  return x * Sigmoid(x * scalar(alpha) | x), function(m) return ms.QuickGelu(m.x, {alpha = m.alpha or 1}) end
end
