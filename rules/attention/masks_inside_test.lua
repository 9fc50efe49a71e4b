local G = "g (float[2, 2, 6, 8] q, float[2, 2, 5, 8] k, float[2, 2, 5, 4] v, float[6, 1] row, float[5] column) => (y)"

example.sdpa_mask_inside {
  name = "a mask from rows and columns",
  target = "executor",
  before = G .. "{ mask = Less(row, column)  y = fused.SDPA <mask_fill = -3.0> (q, k, v, mask) }",
  after = G .. "{ y = fused.SDPA <mask_fill = -3.0, keep = keep () => (z) { z = Less(row, column) }> (q, k, v) }",
}

example.sdpa_mask_inside {
  name = "a bias from rows and columns",
  target = "executor",
  before = G .. "{ bias = Mul(row, column)  y = fused.SDPA(q, k, v, bias) }",
  after = G .. [[{
    y = fused.SDPA <score = score (float[2, 2, 6, 5] s) => (z) { bias = Mul(row, column)  z = Add(s, bias) }> (q, k, v)
  }]],
}

example.sdpa_mask_inside {
  name = "the bias is one row",
  target = "executor",
  before = G .. "{ bias = Neg(column)  y = fused.SDPA(q, k, v, bias) }",
}

example.sdpa_functions_outside {
  name = "a keep function becomes a mask",
  before = G .. [[{
    y = fused.SDPA <causal = 1, mask_fill = -3.0, keep = keep () => (z) { z = Less(row, column) }> (q, k, v)
  }]],
  after = G .. "{ mask = Less(row, column)  y = fused.SDPA <causal = 1, mask_fill = -3.0> (q, k, v, mask) }",
}
