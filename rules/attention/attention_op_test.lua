local G = "g (float[B, 4, S, 16] q, float[B, 2, T, 16] k, float[B, 2, T, 16] v, float[B, 1, S, T] mask) => (y)"

example.sdpa_from_attention {
  name = "grouped heads, a mask and the default scale",
  before = G .. "{ y = Attention(q, k, v, mask) }",
  after = G .. '{ y = fused.SDPA <scale = 0.25, dead_row = "runtime"> (q, k, v, mask) }',
}

example.sdpa_from_attention {
  name = "a cap with a mask",
  before = G .. "{ y = Attention <softcap = 30.0> (q, k, v, mask) }",
}

example.sdpa_from_attention {
  name = "causal, with more keys than queries",
  before = G .. "{ y = Attention <is_causal = 1> (q, k, v) }",
}

example.sdpa_from_attention {name = "a negative cap", before = G .. "{ y = Attention <softcap = -2.0> (q, k, v) }"}

example.sdpa_as_the_runtime {
  name = "a mask that is added",
  target = "provider_before_1_28",
  before = G .. "{ y = Attention(q, k, v, mask) }",
  after = G .. "{ y = fused.SDPA <scale = 0.25> (q, k, v, mask) }",
}
