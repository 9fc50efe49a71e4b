local parts = require "norm.parts"

stage "raise"

-- (x - mean) / sqrt(variance + epsilon) * gain + bias => LayerNorm, also where narrow floats are widened for it.
function rule.layer_norm(x, gain, bias, epsilon, count, y, narrow)
  parts.expect_none()
  local wide = Cast(x "... d", {to = "float32"}) | x "... d"
  local mean = parts.mean(wide, count)
  local centred = wide - mean
  local spread = parts.mean_square(centred, count)
  -- Keras takes the moments about the mean, which leaves the first of them 0 but for rounding.
  local moments = parts.mean_square(wide, count) - parts.square(mean)
      | spread - parts.square(parts.mean(centred, count))
  local variance = spread | Max(moments, 0) | moments
  local norm, factor = parts.normalized(centred, variance, epsilon, gain)
  norm = Cast(norm, {to = narrow}) | norm
  local scaled = norm * gain | centred * factor
  need(function(m) return m.y.type == m.x.type end, "the result is of another type than the input")
  need(function(m) return not m.gain or parts.is_per_channel(m.gain, m) end, "the gain is not one for each channel")
  need(function(m) return not m.bias or parts.is_per_channel(m.bias, m) end, "the bias is not one for each channel")
  return named(y, scaled + bias | wide * factor + (bias - mean * factor) | scaled | norm), function(m)
    return fused.LayerNorm(m.x, parts.gain(m), m.bias and reshape(m.bias, {m.d}), {epsilon = m.epsilon})
  end
end
