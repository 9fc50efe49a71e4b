stage "lower"
target("ort", "moonfuse")

local function need_kernel()
  need(function(m) return m.x.type == "float32" or m.x.type == "float16" end, "onnxruntime has no kernel for this type")
end

-- Gelu => com.microsoft Gelu, BiasGelu or FastGelu, with the bias that comes before it.
function rule.gelu_ort(x, bias, approximate)
  need_kernel()
  return fused.Gelu(x "... d" + bias "d" | x, {approximate = approximate}), function(m)
    if m.approximate == "tanh" then return ms.FastGelu(m.x, m.bias) end
    return m.bias and ms.BiasGelu(m.x, m.bias) or ms.Gelu(m.x)
  end
end

-- x * sigmoid(alpha * x) => com.microsoft QuickGelu, which is SiLU where alpha is 1.
function rule.silu_ort(x, alpha)
  need_kernel()
  return x * Sigmoid(x * scalar(alpha) | x), function(m) return ms.QuickGelu(m.x, {alpha = m.alpha or 1}) end
end
