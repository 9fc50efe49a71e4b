-- SDPA takes in the repeating of key and value heads, and the cache.
stage "absorb"

-- Query head h reads key head h / g.
function rule.gqa(q, k, v, mask, attrs)
  return fused.SDPA(q, view(k, "b hkv t d -> b (hkv g) t d"),
                       view(v, "b hkv t dv -> b (hkv g) t dv"), optional(mask), attrs),
         fused.SDPA(q, k, v, mask, attrs)
end

-- Exact because positions count from the first past key.
function rule.kv_cache(q, k, v, past_k, past_v, mask, attrs)
  need(function(m) return m.past_k.is_input or not m.k.is_input end, "the cache comes last, and may be empty")
  local keys = Concat(past_k "b hkv p d", k "b hkv l d", {axis = 2})
  local values = Concat(past_v "b hkv p dv", v "b hkv l dv", {axis = 2})
  local y = fused.SDPA(q, k, v, mask, past_k, past_v, attrs)
  return {fused.SDPA(q, keys, values, optional(mask), attrs), keys, values}, {y, y[3], y[4]}
end
