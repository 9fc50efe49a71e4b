-- RoPE => RotaryEmbedding: the standard op from opset 23, and before that com.microsoft's.
local empty = require "lower.empty"
local need_legal = require "lower.legal"

stage "lower"

local function batch_of(t) return t.shape[t.rank - 3] or 1 end

-- Both ops take x as [batch, heads, tokens, size] or as [batch, tokens, heads * size].
-- `build(m, x, whole, attrs)` makes the node, where `whole(t, batch)` gives a table as [batch, tokens, n].
local function lowering(op, least_opset, build)
  return function(x, cos, sin, interleaved, heads_first)
    local function rope(axes, table_axes)
      return fused.RoPE(x(axes), cos(table_axes), sin(table_axes), {interleaved = interleaved})
    end
    need(function(m) return m.x.graph:opset() >= least_opset end, "the model's opset lacks the op")
    need_legal(op, "x")
    need(function(m) return math.type(m.h) and math.type(m.d) end, "the number and size of the heads are not fixed")
    return named(heads_first, rope("b h s d", "b? 1? s? n")) | rope("b s h d", "b? s? 1? n"), function(m)
      local function whole(t, batch)
        local tokens = t.shape[t.rank - (m.heads_first and 1 or 2)] or 1
        local given = reshape(t, {batch_of(t), tokens, m.n})
        return batch_of(t) == batch and tokens == m.s and given or Expand(given, shape{batch, m.s, 1})
      end
      local turned = 2 * m.n == m.d and 0 or 2 * m.n
      local attrs = {interleaved = m.interleaved, num_heads = m.h, rotary_embedding_dim = turned}
      -- Going back before the Transpose that split the heads lets it cancel against the one that joins them.
      if m.heads_first and m.x.op ~= "Transpose" then return build(m, m.x, whole, attrs) end
      local axes = m.heads_first and "b h s d" or "b s h d"
      return view(build(m, view(m.x, axes .. " -> b s (h d)"), whole, attrs), "b s (h d) -> " .. axes)
    end
  end
end

target{has = "RotaryEmbedding"}

-- RoPE => RotaryEmbedding.
rule.rope_standard = lowering("RotaryEmbedding", 23, function(m, x, whole, attrs)
  return RotaryEmbedding(x, whole(m.cos, m.b), whole(m.sin, m.b), attrs)
end)

target{has = "ms.RotaryEmbedding"}

-- RoPE => com.microsoft RotaryEmbedding, which looks its tables up by position: here each token has a row.
rule.rope_ort = lowering("ms.RotaryEmbedding", 1, function(m, x, whole, attrs)
  if empty.may_arise(m.x.graph, {m.b}) then decline "the op refuses an empty batch" end
  local batch = batch_of(m.cos) == 1 and batch_of(m.sin) == 1 and 1 or m.b
  local function rows(t) return reshape(whole(t, batch), {batch * m.s, m.n}) end
  local positions = reshape(Range(0, batch * m.s, 1), {batch, m.s})
  if batch ~= m.b then positions = Expand(positions, shape{m.b, 1}) end
  return ms.RotaryEmbedding(x, positions, rows(m.cos), rows(m.sin), attrs)
end)
