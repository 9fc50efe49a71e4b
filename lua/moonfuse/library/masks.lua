-- The masks of fused.SDPA as tensors, for the rules that raise and lower it.
local attention = require "moonfuse.attention"

local masks = {}

masks.LOWEST = {float16 = -65504, bfloat16 = -0x1.fep127, float32 = -0x1.fffffep127, float64 = -0x1.fffffffffffffp1023}

---The number to add in place of replacing a score by `fill`; or nil and the reason, where adding will not do.
---Adding is replacing only if the sum forgets the score, as -inf does, and the lowest float32.
---From -1e9 down, a score low enough to tell the fill from the lowest float32 is itself rounded to a multiple of 64.
---@param fill number
---@param type string the scores' element type
---@return number?, string?
function masks.addend(fill, type)
  if fill == -math.huge then return fill end
  if fill <= -1e9 and type ~= "float16" then return fill < -1e30 and fill or masks.LOWEST[type] end
  return nil, ("replacing a %s score by %g is not the same as adding to it"):format(type, fill)
end

---Which keys each query may see by the causal flag and the window, as bool[queries, keys]; nil without the flag.
---@param attrs table SDPA's attributes
function masks.visible(attrs, queries, keys)
  if attrs.causal == 0 then return nil end
  local first = attention.first_position(attrs, queries, keys)
  local position = Unsqueeze(Range(first, first + queries, 1), {1})
  local seen = Less(Range(0, keys, 1), position + 1) -- opset 11 has no LessOrEqual
  return attrs.window > 0 and And(seen, Greater(Range(0, keys, 1), position - attrs.window)) or seen
end

---Whether the flags are the causality that other ops have: each new token sees the past, itself and those before it,
---as far as any window reaches.
function masks.is_lower_triangle(attrs, queries, new_keys, past_keys)
  return attrs.causal == 1 and attrs.offset == 0 and queries == new_keys and (attrs.align == "end" or not past_keys)
end

---Whether the causal flag and the window may hide every key from some query.
function masks.may_hide_all(attrs, queries, keys)
  if attrs.causal == 0 then return false end
  local first = attention.first_position(attrs, queries, keys)
  return not (0 <= first and (attrs.window == 0 or first + queries < keys + attrs.window)) -- luacheck: ignore 581
end

---All that SDPA does to its scores after the cap, as one tensor to add, of rank 4 and with whole rows and columns.
---False if there is nothing to add; nil and the reason if adding will not do.
---@param mask moonfuse.Value?
---@param values? any a term of the mask's shape to use in its place
function masks.bias(mask, attrs, type, queries, keys, values)
  local bias, sizes = values or mask, mask and mask.shape or {}
  if mask and mask.type == "bool" and not values then
    local addend, why = masks.addend(attrs.mask_fill, type)
    if not addend then return nil, why end
    bias = Where(mask, constant(0, type), addend)
  end
  local visible = masks.visible(attrs, queries, keys)
  if visible then bias = Where(visible, bias or constant(0, type), -math.huge) end
  local is_whole = #sizes == 4 and (visible or sizes[3] == queries and sizes[4] == keys)
  return bias and (is_whole and bias or Expand(bias, shape{1, 1, queries, keys})) or false
end

---The size of a mask's batch axis.
function masks.batch(mask)
  return mask and mask.shape[mask.rank - 3] or 1
end

---The size of a mask's head axis.
function masks.heads(mask)
  return mask and mask.shape[mask.rank - 2] or 1
end

return masks
