-- A model's own Attention comes back as Attention with the same mask, since releases of onnxruntime differ on
-- what it gives for a row that sees no key. Heads stay grouped, and the cache absorbed.
stage "lower"
target{except = "moonfuse"}

-- SDPA that came from Attention => Attention.
function rule.keep_attention(q, k, v, mask, past_k, past_v, scale, softcap, causal, align)
  local y = fused.SDPA(q "b h s d", k "b hkv l d", v, optional(mask), optional(past_k "b hkv p d"), optional(past_v),
                       {scale = scale, softcap = softcap, causal = causal, align = align, dead_row = "runtime"})
  need(function(m) return m.causal == 0 or m.align == "end" and (m.l == m.s or m.l + (m.p or 0) == m.s) end,
       "Attention has no such diagonal")
  need(function(m) return (m.scale or 1) >= 0 end, "Attention takes the root of its scale")
  return {y, y[3], y[4]}, function(m)
    local seen, t = m.mask, m.l + (m.p or 0)
    -- onnxruntime broadcasts a mask over batch and heads only.
    if seen and (seen.shape[seen.rank - 1] ~= m.s or seen.shape[seen.rank] ~= t) then
      seen = Expand(seen, shape{m.s, t})
    end
    local attrs = {scale = m.scale, softcap = m.softcap, is_causal = m.causal}
    -- Attention's diagonal starts after the past, and SDPA's ends at the last key.
    if m.causal == 1 and m.l ~= m.s and m.past_k then
      local all_k, all_v = Concat(m.past_k, m.k, {axis = 2}), Concat(m.past_v, m.v, {axis = 2})
      return {Attention(m.q, all_k, all_v, seen, attrs), all_k, all_v}
    end
    local z = Attention(m.q, m.k, m.v, seen, m.past_k, m.past_v, attrs)
    return {z, z[2], z[3]}
  end
end
