-- SDPA takes in the factors and the broadcasting that are left around it.
local attention = require "moonfuse.attention"

stage "absorb"

-- A factor on the queries or the keys, before or after their heads are split, is part of the scale.
function rule.sdpa_scale(q, k, v, mask, past_k, past_v, x, times, over, scaled_q, scaled_k, scale, attrs)
  need(function(m) return m.scale end, "the scale is not stated")
  need(function(m) return m.scaled_q or not m.past_k end, "the past keys lack the factor")
  need(function(m)
    local factor = m.times or 1 / m.over
    return math.abs(factor) < math.huge and (factor > 0 or m.attrs.dead_row ~= "runtime")
  end, "the factor is not finite, or Attention would get a scale that is not positive")
  local product = x * scalar(times) | x / scalar(over) | x * scalar(times) + 0 -- no score shows the sign of a 0
  local scaled = view(product) | product
  local function scaled_by(queries, keys, factor)
    return fused.SDPA(queries, keys, v, optional(mask), optional(past_k), optional(past_v), attrs{scale = factor})
  end
  return scaled_by(named(scaled_q, scaled), k, scale) | scaled_by(q, named(scaled_k, scaled), scale),
         scaled_by(q | replay(scaled_q, product, x), k | replay(scaled_k, product, x), scale * (times | 1) / (over | 1))
end

-- A mask that is repeated over heads or queries is broadcast instead.
function rule.sdpa_mask_view(q, k, v, mask, attrs)
  attention.need_free_mask()
  return fused.SDPA(q, k, v, repeated(mask, "... 1 s t -> ... h s t") | repeated(mask, "... 1 t -> ... s t"), attrs),
         fused.SDPA(q, k, v, mask, attrs)
end
