-- A model's own Attention comes back as Attention with the same mask, since releases of onnxruntime differ on
-- what it gives for a row that sees no key. Heads stay grouped, and the cache absorbed.
local attention = require "moonfuse.attention"
local forms = require "lower.attention.forms"

stage "lower"
target{except = "moonfuse"}

-- SDPA that came from Attention => Attention.
function rule.keep_attention(q, k, v, mask, past_k, past_v, scale, softcap, causal, align)
  local y = attention.pattern(q, k, v, optional(mask), past_k, past_v, {
    scale = scale, softcap = softcap, causal = causal, align = align, dead_row = "runtime"})
  need(function(m) return m.causal == 0 or m.align == "end" and (m.l == m.s or attention.key_count(m) == m.s) end,
       "Attention has no such diagonal")
  need(function(m) return (m.scale or 1) >= 0 end, "Attention takes the root of its scale")
  return {y, y[3], y[4]}, function(m)
    local seen, t = m.mask, attention.key_count(m)
    -- onnxruntime broadcasts a mask over batch and heads only.
    if seen and (seen.shape[seen.rank - 1] ~= m.s or seen.shape[seen.rank] ~= t) then
      seen = Expand(seen, shape{m.s, t})
    end
    local attrs = {scale = m.scale, softcap = m.softcap, is_causal = m.causal}
    -- Attention's diagonal starts after the past, and SDPA's ends at the last key.
    if m.causal == 1 and m.l ~= m.s and m.past_k then
      local all_k, all_v = attention.joined(m.past_k, m.k), attention.joined(m.past_v, m.v)
      return {Attention(m.q, all_k, all_v, seen, attrs), all_k, all_v}
    end
    return forms.standard(m, m.q, seen, attrs)
  end
end
