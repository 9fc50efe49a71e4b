-- Latent attention with its weights absorbed, as in DeepSeek's decoders. Keys and values are both projections of one
-- small cache. Projecting the few queries and results instead leaves attention on the cache itself, as one key head.
-- To time it:
--   moonfuse rewrite examples/attention/latent.onnxtxt --target executor -o fused.onnx \
--     --rules examples/rules/latent_attention.lua
--   moonfuse bench examples/attention/latent.onnxtxt fused.onnx
stage "absorb"

function rule.latent_attention(q, cache, to_keys, to_values, mask, c, attrs)
  need(function(m) return m.s <= 16 end, "it pays only for a few queries")
  local k = view(MatMul(cache "b t r", to_keys), "b t (h d) -> b h t d")
  local v = view(MatMul(cache, to_values), "b t (h dv) -> b h t dv")
  local shared = view(cache, "b t r -> b 1 t r")
  local queries = MatMul(q, view(to_keys, "r (h d) -> h d r"))
  return fused.SDPA(q "b h s d", k, v, optional(mask), attrs{scale = c}),
         MatMul(fused.SDPA(queries, shared, shared, mask, attrs{scale = c}), view(to_values, "r (h dv) -> h r dv"))
end

local G = [[g (float[2, 3, 1, 4] q, float[2, 7, 5] cache, float[5, 12] w, float[5, 12] u) => (y)
            <int64[4] heads = {2, 7, 3, 4}, int64[3] split = {5, 3, 4}, int64[1] one_head = {1}>]]

example.latent_attention {
  before = G .. [[{
    a = MatMul(cache, w)  b = Reshape(a, heads)  k = Transpose <perm = [0, 2, 1, 3]> (b)
    c = MatMul(cache, u)  d = Reshape(c, heads)  v = Transpose <perm = [0, 2, 1, 3]> (d)
    y = fused.SDPA <scale = 0.5> (q, k, v)
  }]],
  after = G .. [[{
    a = Reshape(w, split)  b = Transpose <perm = [1, 2, 0]> (a)  queries = MatMul(q, b)
    shared = Unsqueeze(cache, one_head)  z = fused.SDPA <scale = 0.5> (queries, shared, shared)
    c = Reshape(u, split)  d = Transpose <perm = [1, 0, 2]> (c)  y = MatMul(z, d)
  }]],
}
