-- A new attention variant. In forgetting attention, a score falls by the decay that has built up between the key and
-- the query. As functions of SDPA, neither that bias nor the mask is ever stored, and hidden tiles are skipped.
-- To time it:
--   moonfuse rewrite examples/attention/forgetting.onnxtxt --target executor -o fused.onnx \
--     --rules examples/rules/forgetting_attention.lua
--   moonfuse bench examples/attention/forgetting.onnxtxt fused.onnx --size S=1024

function rule.forgetting_attention(q, k, v, c, decay, key, query, hidden)
  local at_key = view(decay, "b h s 1 -> b h 1 s")
  local scores = MatMul(q "b h s d", view(k, "b h s d -> b h d s")) * scalar(c) + (decay - at_key)
  return MatMul(Softmax(Where(LessOrEqual(key "s", query "s 1"), scores, scalar(hidden)), {axis = -1}), v "b h s dv"),
         fused.SDPA(q, k, v, {
           scale = c, mask_fill = hidden,
           score = function(x) return x + Cast(decay - at_key, {to = "float32"}) end,
           keep = function() return LessOrEqual(key, query) end,
         })
end

local G = [[g (float[2, 2, 5, 4] q, float[2, 2, 5, 4] k, float[2, 2, 5, 4] v, float[2, 2, 5, 1] d, float[5] j,
               float[5, 1] i) => (y) <float c = {0.5}, float low = {-9}>]]

example.forgetting_attention {
  target = "executor",
  before = G .. [[{
    kt = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul(q, kt)  s = Mul(p, c)
    dt = Transpose <perm = [0, 1, 3, 2]> (d)  bias = Sub(d, dt)  x = Add(s, bias)
    past = LessOrEqual(j, i)  masked = Where(past, x, low)  w = Softmax(masked)  y = MatMul(w, v)
  }]],
  after = G .. [[{
    dt = Transpose <perm = [0, 1, 3, 2]> (d)
    y = fused.SDPA <scale = 0.5, mask_fill = -9.0,
      score = score (float[2, 2, 5, 5] s) => (z) { bias = Sub(d, dt)  wide = Cast <to = 1> (bias)
                                                   z = Add(s, wide) },
      keep = keep () => (past) { past = LessOrEqual(j, i) }> (q, k, v)
  }]],
}
