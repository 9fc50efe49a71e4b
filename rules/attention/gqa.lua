-- SDPA takes in the repeating of key and value heads, and the cache.

local attention = require "moonfuse.attention"

stage "absorb"

-- Query head h reads key head h / g.
function rule.gqa(q, k, v, mask, attrs)
  local y = fused.SDPA(q, repeated(k, "b hkv t d -> b (hkv g) t d"),
                          repeated(v, "b hkv t dv -> b (hkv g) t dv"), optional(mask), attrs)
  local z = fused.SDPA(q, k, v, mask, attrs)
  return {y, y[2]}, {z, z[2]}
end

-- Heads repeated as 0 1 0 1 0 1 are shared once the query heads are put in the other order.
function rule.gqa_tiled(q, k, v, mask, attrs)
  need(function(m) return not attention.has_functions(m.attrs) end, "its functions count the heads in this order")
  local function sorted(x) return view(x, "... (g hkv) i j -> ... (hkv g) i j") end
  local mask_by_head = mask "... (g hkv) _ _"
  return fused.SDPA(q, repeated(k, "b hkv t d -> b (g hkv) t d"),
                       repeated(v, "b hkv t dv -> b (g hkv) t dv"), optional(mask_by_head | mask), attrs),
         view(fused.SDPA(sorted(q), k, v, sorted(mask_by_head) | mask, attrs), "b (hkv g) s dv -> b (g hkv) s dv")
end

-- Exact because positions count from the first past key.
function rule.kv_cache(q, k, v, past_k, past_v, mask, attrs)
  need(function(m) return m.past_k.is_input or not m.k.is_input end, "the cache comes last, and may be empty")
  local keys = Concat(past_k "b hkv p d", k "b hkv l d", {axis = 2})
  local values = Concat(past_v "b hkv p dv", v "b hkv l dv", {axis = 2})
  local y, z = fused.SDPA(q, keys, values, optional(mask), attrs), fused.SDPA(q, k, v, mask, past_k, past_v, attrs)
  return {y, y[2], keys, values}, {z, z[2], z[3], z[4]}
end
