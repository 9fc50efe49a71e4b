-- GroupQueryAttention skips the keys that causality hides and has a soft cap, but decodes at half the speed of
-- MultiHeadAttention. So it takes long prompts of grouped heads, and what MultiHeadAttention cannot compute.
local dead_rows = require "lower.dead_rows"
local masks = require "moonfuse.masks"
local need_kernel = require "lower.types"

stage "lower"
target "ort"

local SHORT_PROMPT = 256

-- Causal SDPA with a soft cap, or with grouped heads and no cache => com.microsoft GroupQueryAttention.
function rule.sdpa_via_group_query(q, k, v, mask, keep, fill, past_k, past_v, attrs)
  local y = fused.SDPA(q "b h s d", k "b hkv l d", v "b hkv l d", dead_rows.mask(mask, keep, fill),
                       optional(past_k "b hkv p d"), optional(past_v), attrs)
  need(function(m) return masks.is_lower_triangle(m.attrs, m.s, m.l, m.p) end, "it is not proved causal")
  need(function(m)
    local is_short = m.s <= SHORT_PROMPT
    return m.attrs.softcap ~= 0 or not m.past_k and m.h ~= m.hkv and not is_short
  end, "MultiHeadAttention is faster")
  need(function(m) return not m.past_k or m.b == 1 or m.s == 1 end, "a past needs one sequence or one new token")
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention stays Attention")
  need(function(m) return m.attrs.scale ~= 0 end, "GroupQueryAttention reads scale 0 as its default")
  need(function(m) return math.type(m.h) and math.type(m.hkv) and math.type(m.d) and m.d % 8 == 0 end,
       "the heads must be fixed, and their size a multiple of 8")
  need_kernel("q")
  return {y, y[3], y[4]}, function(m)
    local a, bias, may_be_dead = m.attrs, false, false
    if m.mask then bias, may_be_dead = dead_rows.bias(m) end
    if bias == nil then return nil, may_be_dead end
    local function flat(x, heads) return view(x, ("b %s s d -> b s (%s d)"):format(heads, heads)) end
    -- Every sequence counts all keys, so that padding on either side is left to the bias.
    local total = Cast(shape{m.s + (m.p or 0)}, {to = "int32"})
    local z = ms.GroupQueryAttention(flat(m.q, "h"), flat(m.k, "hkv"), flat(m.v, "hkv"), m.past_k, m.past_v,
      Expand(total - 1, shape{m.b}), total, nil, nil, nil, bias,
      {num_heads = m.h, kv_num_heads = m.hkv, scale = a.scale, softcap = a.softcap,
       local_window_size = a.window > 0 and a.window or -1})
    local out = view(a.dead_row == "zero" and masks.zero_nans(z) or z, "b s (h d) -> b h s d")
    return {a.dead_row == "nan" and may_be_dead and dead_rows.as_nan(out, bias) or out, z[2], z[3]}
  end
end
