local G = "g (float[B, 4, S, 8] q, float[B, 2, S, 8] k, float[B, 2, P, 8] past, bool[S, S] keep)"

example.sdpa_via_attention {
  target = "onnx",
  name = "causal, with grouped heads and a cache",
  before = G .. [[ => (y, keys, values) {
    y, "", keys, values = fused.SDPA <scale = 0.5, causal = 1, align = "end"> (q, k, k, "", past, past)
  }]],
  after = G .. [[ => (y, keys, values) {
    y, keys, values = Attention <scale = 0.5, is_causal = 1> (q, k, k, "", past, past)
  }]],
}

example.sdpa_via_attention {
  target = "onnx",
  name = "a cap with a mask",
  before = G .. " => (y) { y = fused.SDPA <scale = 0.5, softcap = 30.0> (q, k, k, keep) }",
}

example.sdpa_via_attention {
  target = "onnx",
  name = "a small fill cannot be added",
  before = G .. " => (y) { y = fused.SDPA <scale = 0.5, mask_fill = -100.0> (q, k, k, keep) }",
}
