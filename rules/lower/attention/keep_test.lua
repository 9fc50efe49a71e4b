local G = "g (float[B, 4, S, 8] q, float[B, 2, T, 8] k, float[B, 1, S, T] mask) => (y)"

example.keep_attention {
  name = "grouped heads and the same mask",
  before = G .. '{ y = fused.SDPA <scale = 0.5, dead_row = "runtime"> (q, k, k, mask) }',
  after = G .. "{ y = Attention <scale = 0.5> (q, k, k, mask) }",
}

example.keep_attention {
  name = "attention from plain ops",
  before = G .. "{ y = fused.SDPA <scale = 0.5> (q, k, k, mask) }",
}
