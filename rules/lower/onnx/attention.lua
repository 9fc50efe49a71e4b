local masks = require "moonfuse.masks"
local need_kernel = require "lower.types"

stage "lower"
target "onnx"

local ABOVE_LOWEST = {float32 = -0x1.fffffcp127, float16 = -65472}

-- Runtimes disagree on a row that sees no key: some give NaN and some zeros, and some of those count the lowest
-- float as -inf. So that float is moved up a step, and what a row of -inf gives is settled outside the op.
local function additive_mask(m, keys)
  local type = m.q.type
  local function raised(x) return x == masks.LOWEST[type] and ABOVE_LOWEST[type] or x end
  if m.keep then
    local bias = Where(m.keep, constant(0, type), raised(m.fill))
    return masks.bias(m.mask, m.attrs, type, m.s, keys, bias), m.fill == -math.huge or m.attrs.causal == 1
  end
  local bias, why = masks.bias(m.mask, m.attrs, type, m.s, keys)
  if not bias or not m.mask or m.mask.type == "bool" and m.attrs.mask_fill == -math.huge then return bias, true, why end
  return Where(Equal(bias, masks.LOWEST[type]), ABOVE_LOWEST[type], bias), true
end

-- SDPA => the standard Attention, with grouped heads, past and present.
function rule.sdpa_via_attention(q, k, v, mask, keep, fill, past_k, past_v, attrs)
  expect("SDPA", "attention goes back to plain ops, with its Softmax")
  local y = fused.SDPA(q "b h s d", k "b hkv l d", v, optional(named(mask, Where(keep, 0, scalar(fill))) | mask),
                       optional(past_k "b hkv p d"), optional(past_v), attrs)
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention keeps its mask")
  need_kernel("q")
  need(function(m) return m.attrs.softcap == 0 or not m.mask and m.attrs.causal == 0 end,
       "runtimes disagree on a soft cap with a mask")
  return {y, y[3], y[4]}, function(m)
    local a, keys = m.attrs, m.l + (m.p or 0)
    local is_causal = not m.mask and masks.is_lower_triangle(a, m.s, m.l, m.p)
    local bias, may_be_dead, why
    if not is_causal then bias, may_be_dead, why = additive_mask(m, keys) end
    if why then return nil, why end
    -- The op takes only a positive scale.
    local queries = a.scale > 0 and m.q or m.q * (a.scale < 0 and -1 or 0)
    local z = Attention(queries, m.k, m.v, bias, m.past_k, m.past_v,
                        {scale = a.scale == 0 and 1 or math.abs(a.scale), softcap = a.softcap, is_causal = is_causal})
    local out = a.dead_row == "zero" and Where(IsNaN(z), 0, z) or z
    if a.dead_row == "nan" and bias and may_be_dead then out = z + ReduceMax(bias, {-1}) * 0 end
    return {out, z[2], z[3]}
  end
end
