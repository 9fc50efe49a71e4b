-- SDPA takes in the factors and the broadcasting that are left around it.
stage "absorb"

-- A factor on the queries or the keys is part of the scale.
function rule.sdpa_scale(q, k, v, mask, past_k, past_v, cq, ck, scale, attrs)
  need(function(m) return m.cq or m.ck end, "there is no factor")
  need(function(m) return not (m.ck and m.past_k) end, "the past keys lack the factor")
  need(function(m) return m.attrs.dead_row ~= "runtime" or (m.cq or 1) * (m.ck or 1) > 0 end, "Attention needs a positive scale")
  return fused.SDPA(q * scalar(cq) | q, k * scalar(ck) | k, v, optional(mask), optional(past_k), optional(past_v), attrs{scale = scale}),
         function(m) return fused.SDPA(q, k, v, mask, past_k, past_v, attrs{scale = m.scale * (m.cq or 1) * (m.ck or 1)}) end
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
