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

local function attention(q, k, v, mask, past_k, past_v, attrs)
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention keeps its mask")
  local y = fused.SDPA(q "b h s d", k "b hkv l d", v, mask, optional(past_k "b hkv p d"),
                       optional(past_v), attrs{causal = 0})
  return {y, y[3], y[4]}
end

local function flagged(m, mask, attrs, flags)
  if not flags then return nil, "the ops that build the mask do not prove it causal" end
  local y = fused.SDPA(m.q, m.k, m.v, mask, m.past_k, m.past_v, attrs(flags))
  return {y, y[3], y[4]}
end

-- SDPA with a mask that its ops prove causal, or a sliding window => SDPA with those attributes.
function rule.sdpa_causal(q, k, v, mask, past_k, past_v, attrs)
  return attention(q, k, v, mask, past_k, past_v, attrs),
         function(m) return flagged(m, nil, attrs, band(m, m.mask, m.attrs.mask_fill)) end
end

-- SDPA with such a mask and another, both of which hide with -inf => SDPA with the attributes and the other mask.
function rule.sdpa_causal_part(q, k, v, part, other, lengths, fill, past_k, past_v, attrs)
  local both = And(part, other)
  both = Expand(both, lengths) | both
  return attention(q, k, v, Where(both, 0, scalar(fill)) | both | part + other, past_k, past_v, attrs), function(m)
    -- With a finite fill, a row that the other mask leaves dead would weigh the keys that this part hides.
    local flags = band(m, m.part, m.fill or m.attrs.mask_fill, true)
    return flagged(m, m.fill and Where(other, constant(0, m.q.type), fill) or other, attrs, flags)
  end
end
