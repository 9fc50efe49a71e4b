-- The standard Attention op.
local attention = require "moonfuse.attention"
local masks = require "moonfuse.masks"

stage "raise"

-- The pattern of the forms that SDPA can take.
local function standard(q, k, v, mask, past_k, past_v, scale, softcap, causal, heads, kv_heads, precision)
  local y = Attention(q "b ... s _", k "b ... l _", v, optional(mask), optional(past_k "b _ p _"), optional(past_v), {
    scale = scale, softcap = softcap, is_causal = causal, q_num_heads = heads, kv_num_heads = kv_heads,
    softmax_precision = precision})
  need(function(m) return m.q.type ~= "float64" and (m.precision or 1) == 1 end, "SDPA computes its softmax in float32")
  need(function(m) return m.softcap >= 0 end, "runtimes disagree on a negative cap")
  need(function(m) return m.softcap == 0 or not m.mask and m.causal == 0 end, "runtimes disagree on a cap with a mask")
  need(function(m) return m.causal == 0 or m.l == m.s end, "runtimes disagree on causality with more keys than queries")
  need(function(m)
    if not m.mask then return true end
    local is_padded = m.q.graph:opset() > 23 and (m.mask.shape or {})[m.mask.rank] ~= attention.key_count(m)
    return m.mask.rank and not is_padded and (m.mask.type == "bool" or m.mask.type == m.q.type)
  end, "the mask may be shorter than the keys, or is of another type")
  return {y, y[2], y[3]}
end

-- The match as an SDPA with that mask and those further attributes.
local function as_sdpa(m, mask, attrs)
  local is_flat, size = m.q.rank == 3, m.q.shape[m.q.rank]
  local function split(x, h) return is_flat and view(x, "b t (h e) -> b h t e", {h = h}) or x end
  if not m.scale and not math.type(size) then decline "the default scale needs a fixed head size" end
  attrs.scale, attrs.softcap = m.scale or (size / (is_flat and m.heads or 1)) ^ -0.5, m.softcap
  local z = fused.SDPA(split(m.q, m.heads), split(m.k, m.kv_heads), split(m.v, m.kv_heads),
                       mask, m.past_k, m.past_v, attrs)
  return {is_flat and view(z, "b h s e -> b s (h e)") or z, z[3], z[4]}
end

local function as_specified(m, mask)
  return as_sdpa(m, mask, {causal = m.causal, align = m.causal == 1 and "end" or nil, dead_row = "runtime"})
end

-- Attention => SDPA, which remembers that its dead rows are the runtime's to decide.
function rule.sdpa_from_attention(q, k, v, mask, past_k, past_v, scale, softcap, causal, heads, kv_heads, precision)
  need(function(m) return not (m.mask and target.prefers.lowest_float) end, "the runtime treats masks in its own way")
  return standard(q, k, v, mask, past_k, past_v, scale, softcap, causal, heads, kv_heads, precision), function(m)
    return as_specified(m, m.mask)
  end
end

target "provider"

-- Masked Attention => the SDPA that onnxruntime computes. Before 1.28 it hides keys by the lowest float, and has no
-- dead rows. Since then a row of the lowest float is dead.
function rule.sdpa_as_the_runtime(q, k, v, mask, past_k, past_v, scale, softcap, causal, heads, kv_heads, precision)
  trust "dead rows are meant to differ from the specification, which a check follows"
  need(function(m) return m.mask ~= nil end, "it has no mask")
  return standard(q, k, v, mask, past_k, past_v, scale, softcap, causal, heads, kv_heads, precision), function(m)
    local lowest, is_choice = constant(masks.LOWEST[m.q.type], m.q.type), m.mask.type == "bool"
    if target.prefers.lowest_float == "is_dead" then
      return as_specified(m, is_choice and m.mask or Where(Equal(m.mask, lowest), -math.huge, m.mask))
    end
    if m.q.type ~= "float32" then decline "its sums with the lowest float depend on the runtime's rounding" end
    local added = is_choice and Where(m.mask, 0, lowest) or m.mask
    local flags = {causal = m.causal, align = "end", offset = 0, window = 0}
    local visible = masks.visible(flags, m.s, attention.key_count(m))
    return as_sdpa(m, visible and Where(visible, added, lowest) or added, {})
  end
end
