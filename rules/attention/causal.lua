-- A mask that is proved to be causal, or a sliding window, becomes SDPA's attributes.
local diagonals = require "attention.diagonals"

stage "absorb"

-- The causal attributes that hide what `mask` does, or nil. `fill` replaces the scores that a boolean mask drops.
-- A finite fill hides a key only where it is too low to count and, so that no row is dead, each query sees a key.
local function band(m, mask, fill, must_be_infinite)
  local keys = m.l + (m.p or 0)
  local stripes = diagonals.stripes(mask, m.s, keys)
  if not stripes or #stripes < 2 or #stripes > 3 then return nil end
  local last = stripes.edges[#stripes - 1] - 1
  local window = #stripes == 3 and last + 1 - stripes.edges[1] or 0
  local ends = last - (keys - m.s)
  local align, offset = "end", ends
  if ends ~= 0 and math.type(last) or not math.type(ends) then align, offset = "start", last end
  local may_be_finite = not must_be_infinite and 0 <= last and (window == 0 or ends <= 0)
  for k, number in ipairs(stripes) do
    if mask.type == "bool" then number = number == 0 and fill or 0 end
    local is_hidden = number == -math.huge or number <= -1e30 and may_be_finite
    if k == #stripes - 1 and number ~= 0 or k ~= #stripes - 1 and not is_hidden then return nil end
  end
  if not math.type(offset) or not math.type(window) then return nil end
  rely_on(mask)
  return {causal = 1, align = align, offset = offset, window = window}
end

local JOINS = {And = And, Add = Add}
local MOST_JOINS = 4

-- The band that hides with -inf as a part of `mask`, and the rest of the mask; or nil.
-- With a finite fill, a row that the rest leaves dead would weigh the keys that the band hides.
local function split(m, mask, fill, depth)
  local node = mask.producer
  if not node or depth > MOST_JOINS then return nil end
  local inputs = node.inputs
  if node.op == "Where" and mask.type ~= "bool" and inputs[2].number == 0 and inputs[3].number then
    local flags, rest = split(m, inputs[1], inputs[3].number, depth + 1)
    return flags, flags and Where(rest, inputs[2], inputs[3])
  end
  if node.op == "Expand" then return split(m, inputs[1], fill, depth + 1) end
  for k, part in ipairs(JOINS[node.op] and inputs or {}) do
    local flags, other = band(m, part, fill, true), inputs[3 - k]
    if flags then return flags, other end
    local inner, rest = split(m, part, fill, depth + 1)
    if inner then return inner, JOINS[node.op](rest, other) end
  end
end

-- SDPA with a mask that its ops prove causal or a sliding window => SDPA with those attributes and any other mask.
function rule.sdpa_causal(q, k, v, mask, past_k, past_v, attrs)
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention keeps its mask")
  local y = fused.SDPA(q "b h s d", k "b hkv l d", v, mask, optional(past_k "b hkv p d"), optional(past_v), attrs{causal = 0})
  return {y, y[3], y[4]}, function(m)
    local flags, rest = band(m, m.mask, m.attrs.mask_fill), nil
    if not flags then flags, rest = split(m, m.mask, m.attrs.mask_fill, 1) end
    if not flags then return nil, "the ops that build the mask do not prove it causal" end
    rely_on(m.mask)
    local z = fused.SDPA(q, k, v, rest, past_k, past_v, attrs(flags))
    return {z, z[3], z[4]}
  end
end
