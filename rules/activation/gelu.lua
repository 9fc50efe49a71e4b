stage "raise"

local PRECISION = {float32 = 2 ^ -22, float16 = 2 ^ -10, bfloat16 = 2 ^ -7}

-- Exporters round these constants in different ways, but never by more than their type does.
local function is_near(m, found, wanted)
  return math.abs(found / wanted - 1) <= (PRECISION[m.x.type] or 0)
end

-- x * (1 + gate) / 2, however the product is grouped.
local function gated(x, gate)
  local function half(y) return y * 0.5 | y / 2 end
  return half(x * (gate + 1)) | half(x) * (gate + 1) | x * (half(gate + 1) | half(gate) + 0.5)
end

-- x * (1 + erf(x / sqrt(2))) / 2 => Gelu.
function rule.gelu(x, times, over)
  need(function(m) return is_near(m, m.times or 1 / m.over, math.sqrt(0.5)) end, "the factor is not 1 / sqrt(2)")
  return gated(x, Erf(x * scalar(times) | x / scalar(over))), fused.Gelu(x)
end

-- x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2 => Gelu, in its tanh form.
function rule.gelu_tanh(x, outer, inner)
  local a, c = scalar(outer), scalar(inner)
  local cubic = (x ^ 3 | x * x * x) * c | x * c * x * x
  local square = (x ^ 2 | x * x) * c | x * c * x
  need(function(m) return is_near(m, m.outer, math.sqrt(2 / math.pi)) and is_near(m, m.inner, 0.044715) end,
       "the constants are not those of GELU")
  return gated(x, Tanh((x + cubic) * a | x * a * (square + 1) | x * (square + 1) * a)),
         fused.Gelu(x, {approximate = "tanh"})
end
