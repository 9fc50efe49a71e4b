stage "raise"

-- The standard Attention op => SDPA, which remembers that its dead rows are the runtime's to decide.
function rule.sdpa_from_attention(q, k, v, mask, past_k, past_v, scale, softcap, causal, heads, kv_heads, precision)
  local y = Attention(q "b ... s _", k "b ... l _", v, optional(mask), optional(past_k "b _ p _"), optional(past_v), {
    scale = scale, softcap = softcap, is_causal = causal, q_num_heads = heads, kv_num_heads = kv_heads,
    softmax_precision = precision})
  need(function(m) return m.q.type ~= "float64" and (m.precision or 1) == 1 end, "SDPA computes its softmax in float32")
  need(function(m) return m.softcap == 0 or not m.mask and m.causal == 0 end, "runtimes disagree on a cap with a mask")
  need(function(m) return m.causal == 0 or m.l == m.s end, "runtimes disagree on causality with more keys than queries")
  need(function(m)
    if not m.mask then return true end
    local is_padded = m.q.graph:opset() > 23 and (m.mask.shape or {})[m.mask.rank] ~= m.l + (m.p or 0)
    return m.mask.rank and not is_padded and (m.mask.type == "bool" or m.mask.type == m.q.type)
  end, "the mask may be shorter than the keys, or is of another type")
  return {y, y[2], y[3]}, function(m)
    local is_flat, size = m.q.rank == 3, m.q.shape[m.q.rank]
    local function split(x, h) return is_flat and view(x, "b t (h e) -> b h t e", {h = h}) or x end
    if not m.scale and not math.type(size) then return nil, "the default scale needs a fixed head size" end
    local z = fused.SDPA(split(m.q, m.heads), split(m.k, m.kv_heads), split(m.v, m.kv_heads),
                         m.mask, m.past_k, m.past_v, {
      scale = m.scale or (size / (is_flat and m.heads or 1)) ^ -0.5, softcap = m.softcap, causal = m.causal,
      align = m.causal == 1 and "end" or nil, dead_row = "runtime"})
    return {is_flat and view(z, "b h s e -> b s (h e)") or z, z[3], z[4]}
  end
end
