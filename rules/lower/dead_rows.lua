-- A module, for ops on whose dead rows runtimes disagree: a row that sees no key gives NaN in some and zeros in others,
-- and some of those count the lowest float as -inf. So that float is moved up a step, and what a row of -inf gives is
-- settled outside the op.
local masks = require "moonfuse.masks"

local dead_rows = {}

local ABOVE_LOWEST = {float32 = -0x1.fffffcp127, float16 = -65472}

-- The pattern of SDPA's optional mask. Where it is a choice between 0 and a fill, the fill is moved up at no cost.
function dead_rows.mask(mask, keep, fill)
  return optional(named(mask, Where(keep, 0, scalar(fill))) | mask)
end

-- The match's mask and flags as one bias, and whether a row of it may be all -inf; or nil and the reason.
function dead_rows.bias(m)
  local type, keys = m.q.type, m.l + (m.p or 0)
  local lowest, raised = masks.LOWEST[type], ABOVE_LOWEST[type]
  if m.keep then
    local values = Where(m.keep, constant(0, type), m.fill == lowest and raised or m.fill)
    return masks.bias(m.mask, m.attrs, type, m.s, keys, values), m.fill == -math.huge or m.attrs.causal == 1
  end
  local bias, why = masks.bias(m.mask, m.attrs, type, m.s, keys)
  if not bias then return bias, why end
  local is_infinite = not m.mask or m.mask.type == "bool" and m.attrs.mask_fill == -math.huge
  return is_infinite and bias or Where(Equal(bias, lowest), raised, bias), true
end

-- `y`, of [batch, heads, queries, size], with NaN in the rows where `bias` is all -inf.
function dead_rows.as_nan(y, bias)
  return y + ReduceMax(bias, {-1}) * 0
end

return dead_rows
