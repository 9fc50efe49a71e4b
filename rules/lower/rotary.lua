-- RoPE => RotaryEmbedding: the standard op from opset 23, and before that com.microsoft's.
local need_kernel = require "lower.types"

stage "lower"

-- Both ops take x as [batch, heads, tokens, size] or as [batch, tokens, heads * size], and a whole table of
-- [batch, tokens, n]. `build(x, cos, sin, attrs, batch, tokens, n)` makes the node.
local function lowering(build)
  return function(x, cos, sin, interleaved)
    local heads_first = fused.RoPE(x "b h s d", cos "b? 1? s? n", sin "b? 1? s? n", {interleaved = interleaved})
    local heads_last = fused.RoPE(x "b s h d", cos "b? s? 1? n", sin "b? s? 1? n", {interleaved = interleaved})
    need_kernel("x")
    need(function(m) return math.type(m.h) and math.type(m.d) end, "the number and size of the heads are not fixed")
    return heads_first | heads_last, function(m)
      local is_heads_first = m.x.shape[2] == m.h and m.x.shape[3] == m.s and (m.cos.shape[m.cos.rank - 2] or 1) == 1
          and (m.sin.shape[m.sin.rank - 2] or 1) == 1
      local function whole(t)
        local sizes = t.shape
        local batch, tokens = sizes[t.rank - 3] or 1, sizes[t.rank - (is_heads_first and 1 or 2)] or 1
        t = reshape(t, {batch, tokens, m.n})
        return batch == m.b and tokens == m.s and t or Expand(t, shape{m.b, m.s, 1})
      end
      local attrs = {interleaved = m.interleaved, num_heads = m.h, rotary_embedding_dim = 2 * m.n == m.d and 0 or 2 * m.n}
      -- Going back before the Transpose that split the heads lets it cancel against the one that joins them.
      local axes = is_heads_first and "b h s d" or "b s h d"
      local is_flat = not is_heads_first or m.x.producer and m.x.producer.op == "Transpose"
      local y = build(is_flat and view(m.x, axes .. " -> b s (h d)") or m.x, whole(m.cos), whole(m.sin), attrs, m.b, m.s, m.n)
      return is_flat and view(y, "b s (h d) -> " .. axes) or y
    end
  end
end

-- RoPE => RotaryEmbedding.
rule.rope_standard = lowering(function(x, cos, sin, attrs) return RotaryEmbedding(x, cos, sin, attrs) end)

target("ort", "moonfuse")

-- RoPE => com.microsoft RotaryEmbedding, which looks its tables up by position: here each token has a row.
rule.rope_ort = lowering(function(x, cos, sin, attrs, batch, tokens, n)
  local rows = reshape(Range(0, batch * tokens, 1), {batch, tokens})
  return ms.RotaryEmbedding(x, rows, reshape(cos, {batch * tokens, n}), reshape(sin, {batch * tokens, n}), attrs)
end)
