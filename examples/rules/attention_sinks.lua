-- Attention with sinks, as in gpt-oss: each row's softmax has one more score, whose weight is dropped.
-- The built-in rule sdpa_sinks does this for more spellings. To time it:
--   moonfuse rewrite examples/attention/sinks.onnxtxt --target executor -o fused.onnx \
--     --rules examples/rules/attention_sinks.lua
--   moonfuse bench examples/attention/sinks.onnxtxt fused.onnx

function rule.attention_sinks(q, k, v, c, sinks)
  local scores = MatMul(q "b h s d", view(k, "b h t d -> b h d t")) * scalar(c)
  local weights = Softmax(Concat(scores, sinks "b h s 1", {axis = -1}), {axis = -1})
  return MatMul(view(weights, "b h s (t + u) -> b h s t"), v "b h t dv"),
         fused.SDPA(q, k, v, {scale = c, sinks = function() return sinks end})
end

local G = [[g (float[2, 2, 3, 4] q, float[2, 2, 5, 4] k, float[2, 2, 5, 4] v, float[2, 2, 3, 1] sink) => (y)
            <float c = {0.5}, int64[1] first = {0}, int64[1] last = {-1}>]]

example.attention_sinks {
  target = "executor",
  before = G .. [[{
    kt = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul(q, kt)  s = Mul(p, c)  all = Concat <axis = -1> (s, sink)
    shares = Softmax(all)  w = Slice(shares, first, last, last)  y = MatMul(w, v)
  }]],
  after = G .. "{ y = fused.SDPA <scale = 0.5, sinks = sinks () => (z) { z = Identity(sink) }> (q, k, v) }",
}
