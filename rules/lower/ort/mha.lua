-- MultiHeadAttention has no grouped heads: the g query heads that share a key head become g times as many queries,
-- so keys and values are read once and never repeated.
local masks = require "moonfuse.masks"
local need_kernel = require "lower.types"

stage "lower"
target "ort"

-- Undoing a Transpose makes it vanish.
local function is_transposed(x) return x.producer and x.producer.op == "Transpose" end

-- SDPA => com.microsoft MultiHeadAttention, with its mask as a bias and its cache as the past.
function rule.sdpa_via_mha(q, k, v, mask, past_k, past_v, attrs)
  expect("SDPA", "attention goes back to plain ops, with its Softmax")
  local y = fused.SDPA(q "b (hkv g) s d", k "b hkv l d", v "b hkv l dv", optional(mask),
                       optional(past_k "b hkv p d"), optional(past_v), attrs)
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention stays Attention")
  need(function(m) return m.attrs.scale ~= 0 end, "MultiHeadAttention reads scale 0 as its default")
  need(function(m) return m.attrs.softcap == 0 end, "MultiHeadAttention has no soft cap")
  need_kernel("q")
  need(function(m) return math.type(m.hkv) end, "MultiHeadAttention needs a fixed number of heads")
  return {y, y[3], y[4]}, function(m)
    local bias, why = masks.bias(m.mask, m.attrs, m.q.type, m.s, m.l + (m.p or 0))
    if why then return nil, why end
    local folded = masks.heads(m.mask) == 1 and "n 1 s t -> n 1 (g s) t" or "n (hkv g) s t -> n hkv (g s) t"
    bias = bias and view(bias, folded)
    -- Values wider than keys work only without a past, and only with the heads side by side.
    local joins, keys, values = m.past_k and m.dv ~= m.d, m.k, m.v
    if joins then keys, values = Concat(m.past_k, keys, {axis = 2}), Concat(m.past_v, values, {axis = 2}) end
    local is_flat = m.dv ~= m.d or is_transposed(m.k) and is_transposed(m.v)
    local function given(x) return is_flat and view(x, "b hkv t e -> b t (hkv e)") or x end
    local z = ms.MultiHeadAttention(view(m.q, "b (hkv g) s d -> b (g s) (hkv d)"), given(keys), given(values), nil, nil,
      bias, not joins and m.past_k, not joins and m.past_v, {num_heads = m.hkv, scale = m.attrs.scale})
    local out = view(m.attrs.dead_row == "zero" and masks.zero_nans(z) or z, "b (g s) (hkv dv) -> b (hkv g) s dv")
    return joins and {out, keys, values} or {out, z[2], z[3]}
  end
end
