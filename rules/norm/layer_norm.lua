local parts = require "norm.parts"
local nearby = require "moonfuse.nearby"

stage "raise"

local function is_usual(m)
  local function is_stored_vector(x) return x and x.is_constant and x.rank == 1 end
  return is_stored_vector(m.gain) and is_stored_vector(m.bias)
      and nearby.comes_through(m.y, "Add", "Mul", "Div", "Sqrt", "Add", "ReduceMean", "Pow", "Sub", "ReduceMean")
end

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
    parts.was_usual[m.x] = is_usual(m) or nil
    return fused.LayerNorm(m.x, parts.gain(m), m.bias and reshape(m.bias, {m.d}), {epsilon = m.epsilon})
  end
end
