local G = "g (float[1, 4, 3, 8] q, float[1, 2, 5, 8] k, float[1, 2, 5, 8] v) => (y)"

example.sdpa_via_mha {
  name = "two query heads of a group become twice the queries",
  before = G .. "{ y = fused.SDPA <scale = 0.5> (q, k, v) }",
  after = G .. [[
    <int64[4] split = {2, 2, 3, 8}, int64[3] flat = {1, 6, 16}, int64[3] rows = {6, 2, 8}, int64[4] heads = {1, 4, 3,
      8}> {
      a = Reshape(q, split)  b = Transpose <perm = [1, 2, 0, 3]> (a)  queries = Reshape(b, flat)
      z = com.microsoft.MultiHeadAttention <num_heads = 2, scale = 0.5> (queries, k, v)
      c = Reshape(z, rows)  d = Transpose <perm = [1, 0, 2]> (c)  y = Reshape(d, heads)
    }]],
}

example.sdpa_via_mha {name = "scale 0", before = G .. "{ y = fused.SDPA <scale = 0.0> (q, k, v) }"}
example.sdpa_via_mha {name = "a soft cap", before = G .. "{ y = fused.SDPA <scale = 0.5, softcap = 30.0> (q, k, v) }"}

example.mha_unless_empty {
  name = "a model's own",
  before = "g (float[B, S, 8] x) => (y) { y = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x) }",
}
