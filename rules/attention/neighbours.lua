-- SDPA takes in the factors and the broadcasting that are left around it.
local views = require "attention.views"

stage "absorb"

-- A factor on the queries or the keys, before or after their heads are split, is part of the scale.
function rule.sdpa_scale(q, k, v, mask, past_k, past_v, x, scaled, times, over, scale, attrs)
  local product = named(scaled, x * scalar(times) | x / scalar(over))
  local viewed = view(product) | product
  local function with(queries, keys)
    return fused.SDPA(named(q, queries), named(k, keys), v, optional(mask), optional(past_k), optional(past_v),
                      attrs{scale = scale})
  end
  return with(viewed, k) | with(q, viewed), function(m)
    local factor = m.times or 1 / m.over
    local queries, keys = views.replay(m.scaled, m.q, m.x), views.replay(m.scaled, m.k, m.x)
    if not m.scale then return nil, "the scale is not stated" end
    if keys and m.past_k then return nil, "the past keys lack the factor" end
    if factor - factor ~= 0 then return nil, "the factor is not finite" end
    if m.attrs.dead_row == "runtime" and factor <= 0 then return nil, "Attention needs a positive scale" end
    if queries then return fused.SDPA(queries, k, v, mask, past_k, past_v, attrs{scale = m.scale * factor}) end
    return fused.SDPA(q, keys, v, mask, past_k, past_v, attrs{scale = m.scale * factor})
  end
end

-- A mask that is repeated over heads or queries is broadcast instead.
function rule.sdpa_mask_view(q, k, v, mask, attrs)
  local spread = view(mask, "n 1 1 t -> n h s t") | view(mask, "n 1 s t -> n h s t") | view(mask, "n t -> n h s t")
  need(function(m) return m.h ~= 1 or m.s ~= 1 and m.mask.shape[m.mask.rank - 1] ~= m.s end, "nothing is repeated")
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention keeps its mask")
  return fused.SDPA(q, k, v, spread, attrs), function(m)
    return fused.SDPA(q, k, v, m.mask.rank == 2 and view(mask, "n t -> n 1 1 t") or mask, attrs)
  end
end
