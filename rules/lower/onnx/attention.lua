local dead_rows = require "lower.dead_rows"
local masks = require "moonfuse.masks"
local need_kernel = require "lower.types"

stage "lower"
target "onnx"

-- SDPA => the standard Attention, with grouped heads, past and present.
function rule.sdpa_via_attention(q, k, v, mask, keep, fill, past_k, past_v, attrs)
  expect("SDPA", "attention goes back to plain ops, with its Softmax")
  local y = fused.SDPA(q "b h s d", k "b hkv l d", v, dead_rows.mask(mask, keep, fill),
                       optional(past_k "b hkv p d"), optional(past_v), attrs)
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention keeps its mask")
  need_kernel("q")
  need(function(m) return m.attrs.softcap == 0 or not m.mask and m.attrs.causal == 0 end,
       "runtimes disagree on a soft cap with a mask")
  return {y, y[3], y[4]}, function(m)
    local a, queries, scale = m.attrs, m.q, m.attrs.scale
    local is_causal = not m.mask and a.window == 0 and masks.is_lower_triangle(a, m.s, m.l, m.p)
    local bias, may_be_dead = false, false
    if not is_causal then bias, may_be_dead = dead_rows.bias(m) end
    if bias == nil then return nil, may_be_dead end
    -- The op takes only a positive scale.
    if scale and scale <= 0 then queries, scale = m.q * scale, 1 end
    local z = Attention(queries, m.k, m.v, bias, m.past_k, m.past_v,
                        {scale = scale, softcap = a.softcap, is_causal = is_causal})
    local out = a.dead_row == "zero" and masks.zero_nans(z) or may_be_dead and dead_rows.as_nan(z, bias) or z
    return {out, z[2], z[3]}
  end
end
