-- What the rules that match fused.SDPA have in common. The sizes are named as in docs/attention.md.
local attention = {}

attention.KERNEL_TYPES = {float32 = true, float16 = true, bfloat16 = true}

---The pattern of an SDPA with or without a past.
function attention.pattern(q, k, v, mask, past_k, past_v, attrs)
  return fused.SDPA(q "b h s d", k "b hkv l d", v, mask, optional(past_k "b hkv p d"), optional(past_v), attrs)
end

---All four outputs of an SDPA.
function attention.outputs(y) return {y, y[2], y[3], y[4]} end

---How many keys the match has, with those of its past.
function attention.key_count(m) return m.l + (m.p or 0) end

---The keys or the values, with their past if there is one.
function attention.joined(past, new) return past and Concat(past, new, {axis = 2}) or new end

---The position of the first query among the keys.
function attention.first_position(attrs, queries, keys)
  return attrs.offset + (attrs.align == "end" and keys - queries or 0)
end

---Whether SDPA's attributes hold a function, other than the one called `but`.
function attention.has_functions(attrs, but)
  for _, name in ipairs{"score", "keep", "weights", "sinks"} do
    if attrs[name] and name ~= but then return true end
  end
  return false
end

---Releases of onnxruntime differ on what Attention gives for a row that sees no key, so its mask must stay as it is.
function attention.need_free_mask()
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention keeps its mask")
end

return attention
