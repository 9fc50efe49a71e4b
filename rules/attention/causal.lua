-- A mask that is proved to be causal, or a sliding window, becomes SDPA's attributes.
local attention = require "moonfuse.attention"
local finite = require "moonfuse.finite"
local masks = require "moonfuse.masks"
local padding = require "attention.padding"

stage "absorb"

local NOT_CAUSAL = "the ops that build the mask do not prove it causal"
local NO_WEIGHT = -1e30 -- a fill that no score makes up for

-- The attributes that hide the keys which `mask` hides. Where it is boolean, `fill` replaces their scores.
-- A finite fill counts only if it is `low` or less, and each query sees a key. `ones` is as in analysis.bands.
local function causality(m, mask, fill, low, ones)
  local keys = attention.key_count(m)
  local bands = analysis.bands(mask, m.s, keys, ones) -- from the oldest key on: perhaps hidden, then seen, then hidden
  if not bands or #bands < 2 or #bands > 3 then decline(NOT_CAUSAL) end
  local seen = #bands - 1
  local from_start = bands.edges[seen] - 1 -- the first query's last key
  local from_end = from_start - (keys - m.s)
  local window = seen == 2 and bands.edges[2] - bands.edges[1] or 0
  local all_see_a_key = 0 <= from_start and (window == 0 or from_end <= 0)
  local highest_fill = all_see_a_key and low or -math.huge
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

local function masked_attention(q, k, v, mask, past_k, past_v, attrs)
  attention.need_free_mask()
  need(function(m) return not attention.has_functions(m.attrs) end, "the flags would shift what its functions see")
  return attention.outputs(attention.pattern(q, k, v, mask, past_k, past_v, attrs{causal = 0}))
end

-- SDPA with a mask that its ops prove causal, or a sliding window => SDPA with those attributes.
function rule.sdpa_causal(q, k, v, mask, past_k, past_v, attrs)
  return masked_attention(q, k, v, mask, past_k, past_v, attrs), function(m)
    local flags = causality(m, m.mask, m.attrs.mask_fill, NO_WEIGHT)
    return attention.outputs(fused.SDPA(q, k, v, nil, past_k, past_v, attrs(flags)))
  end
end

-- With a finite fill, a row that the other mask leaves dead would weigh the keys that the causal one hides.
-- SDPA with such a mask and another, both of which hide with -inf => SDPA with the attributes and the other mask.
function rule.sdpa_causal_part(q, k, v, mask, part, other, lengths, fill, past_k, past_v, attrs)
  local both = And(part, other)
  both = Expand(both, lengths) | both
  local whole = named(mask, Where(both, 0, scalar(fill)) | both | part + other)
  return masked_attention(q, k, v, whole, past_k, past_v, attrs), function(m)
    local flags = causality(m, m.part, m.fill or m.attrs.mask_fill, -math.huge)
    local rest = m.fill and Where(other, constant(0, m.q.type), fill) or other
    return attention.outputs(fused.SDPA(q, k, v, rest, past_k, past_v, attrs(flags)))
  end
end

local function hides_nothing(m, ones)
  local bands = analysis.bands(m.mask, m.s, attention.key_count(m), ones)
  return bands and #bands == 1 and (bands[1] ~= 0) == (m.mask.type == "bool")
end

-- SDPA with a mask that is all zeros, or all true => SDPA without it.
function rule.sdpa_idle_mask(q, k, v, mask, past_k, past_v, attrs)
  need(function(m) return m.attrs.dead_row ~= "runtime" and hides_nothing(m) end, "the mask may change a score")
  local y = attention.pattern(q, k, v, mask, past_k, past_v, attrs)
  return attention.outputs(y), attention.outputs(fused.SDPA(q, k, v, nil, past_k, past_v, attrs))
end

-- With `--assume`: SDPA whose mask is causal, or hides nothing, once the padding is gone => SDPA without the mask.
-- Causality hides the padding on the right from every real token; only the padding's own results change.
function rule.sdpa_without_padding(q, k, v, mask, past_k, past_v, attrs)
  trust "the analysis of the mask has proved it, and no op ties a sample's width to the keys"
  need(function() return padding.is_assumed() or target.prefers.causal_flag end, "it needs --assume")
  local y = attention.pattern(q, k, v, mask, past_k, past_v, attrs)
  return attention.outputs(y), function(m)
    local real = padding.input_of(m.mask) or decline "the mask does not come from one input named attention_mask"
    local flags = {causal = m.attrs.causal, align = m.attrs.align, offset = m.attrs.offset, window = m.attrs.window}
    if not hides_nothing(m, real) then
      if flags.causal == 1 then decline "the mask hides more than the padding" end
      flags = causality(m, m.mask, m.attrs.mask_fill, masks.LOWEST.float16, real)
    end
    if flags.offset < 0 then decline "a query may see no key" end
    assume(flags.causal == 1 and flags.offset == 0 and "right-padding" or "no-padding", real, "ones")
    flags.dead_row = m.attrs.dead_row == "runtime" and "nan" or m.attrs.dead_row
    return attention.outputs(fused.SDPA(q, k, v, nil, past_k, past_v, attrs(flags)))
  end
end
