local parts = require "norm.parts"

stage "raise"

-- x / sqrt(mean(x^2) + epsilon) * gain => RMSNorm, also where narrow floats are widened for it.
function rule.rms_norm(x, gain, epsilon, count, y, narrow)
  parts.expect_none()
  local wide = Cast(x "... d", {to = "float32"}) | x "... d"
  local norm, factor = parts.normalized(wide, parts.mean_square(wide, count), epsilon, gain)
  norm = Cast(norm, {to = narrow}) | norm
  need(function(m) return m.y.type == m.x.type end, "the result is of another type than the input")
  need(function(m) return not m.gain or parts.is_per_channel(m.gain, m) end, "the gain is not one for each channel")
  return named(y, norm * gain | wide * factor | norm), function(m)
    return fused.RMSNorm(m.x, parts.gain(m), {epsilon = m.epsilon})
  end
end
