-- A mask that is proved to be causal, or a sliding window, becomes SDPA's attributes.
local finite = require "moonfuse.finite"
local plain = require "moonfuse.plain"

stage "absorb"

local NOT_CAUSAL = "the ops that build the mask do not prove it causal"

-- The attributes that hide the keys which `mask` hides. Where it is boolean, `fill` replaces their scores.
-- A finite fill counts only if `may_be_finite`, it is too low to get any weight, and each query sees a key.
local function causality(m, mask, fill, may_be_finite)
  local keys = m.l + (m.p or 0)
  local bands = analysis.bands(mask, m.s, keys) -- from the oldest key on: perhaps hidden, then seen, then hidden
  if not bands or #bands < 2 or #bands > 3 then decline(NOT_CAUSAL) end
  local seen = #bands - 1
  local from_start = bands.edges[seen] - 1 -- the first query's last key
  local from_end = from_start - (keys - m.s)
  local window = seen == 2 and bands.edges[2] - bands.edges[1] or 0
  local all_see_a_key = 0 <= from_start and (window == 0 or from_end <= 0)
  local highest_fill = may_be_finite and all_see_a_key and -1e30 or -math.huge
  for band, added in ipairs(bands) do
    if mask.type == "bool" then added = added == 0 and fill or 0 end
    if band == seen and added ~= 0 or band ~= seen and added > highest_fill then decline(NOT_CAUSAL) end
  end
  local counts_from_end = from_end == 0 or not math.type(from_start)
  local offset = counts_from_end and from_end or from_start
  if not math.type(offset) or not math.type(window) then decline(NOT_CAUSAL) end
  if m.mask.type ~= "bool" and not finite.scores(m.q, m.k, m.v) then
    decline "a score may be NaN, which an added mask shows and the causal flag would hide"
  end
  return {causal = 1, align = counts_from_end and "end" or "start", offset = offset, window = window}
end

local function all_outputs(y) return {y, y[2], y[3], y[4]} end

local function masked_attention(q, k, v, mask, past_k, past_v, attrs)
  need(function(m) return m.attrs.dead_row ~= "runtime" end, "a model's own Attention keeps its mask")
  need(function(m) return not plain.has_functions(m.attrs) end, "the flags would move the positions of its functions")
  return all_outputs(fused.SDPA(q "b h s d", k "b hkv l d", v, mask, optional(past_k "b hkv p d"), optional(past_v),
                                  attrs{causal = 0}))
end

-- SDPA with a mask that its ops prove causal, or a sliding window => SDPA with those attributes.
function rule.sdpa_causal(q, k, v, mask, past_k, past_v, attrs)
  return masked_attention(q, k, v, mask, past_k, past_v, attrs), function(m)
    return all_outputs(fused.SDPA(q, k, v, nil, past_k, past_v, attrs(causality(m, m.mask, m.attrs.mask_fill, true))))
  end
end

-- With a finite fill, a row that the other mask leaves dead would weigh the keys that the causal one hides.
-- SDPA with such a mask and another, both of which hide with -inf => SDPA with the attributes and the other mask.
function rule.sdpa_causal_part(q, k, v, mask, part, other, lengths, fill, past_k, past_v, attrs)
  local both = And(part, other)
  both = Expand(both, lengths) | both
  local whole = named(mask, Where(both, 0, scalar(fill)) | both | part + other)
  return masked_attention(q, k, v, whole, past_k, past_v, attrs), function(m)
    local flags = causality(m, m.part, m.fill or m.attrs.mask_fill, false)
    local rest = m.fill and Where(other, constant(0, m.q.type), fill) or other
    return all_outputs(fused.SDPA(q, k, v, rest, past_k, past_v, attrs(flags)))
  end
end
