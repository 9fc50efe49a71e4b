local G = "g (float[B, 2, S, 8] q, float[B, 2, S, 8] k, float[B, 2, P, 8] past) => (y) <float half = {0.5}>"

example.sdpa_scale {
  name = "a factor on each side",
  before = G .. "{ a = Mul(q, half)  b = Mul(k, half)  y = fused.SDPA <scale = 2.0> (a, b, k) }",
  after = G .. "{ y = fused.SDPA <scale = 0.5> (q, k, k) }",
}

example.sdpa_scale {
  name = "the past keys lack the factor",
  before = G .. '{ b = Mul(k, half)  y = fused.SDPA <scale = 2.0> (q, b, k, "", past, past) }',
}

local MASKED = "g (float[B, 2, 3, 8] q, float[B, 2, 5, 8] k, float[B, 1, 1, 5] mask) => (y)"

example.sdpa_mask_view {
  name = "a mask of keys, repeated for heads and queries",
  before = MASKED .. "<int64[4] all = {1, 2, 3, 5}> { whole = Expand(mask, all)  y = fused.SDPA(q, k, k, whole) }",
  after = MASKED .. "{ y = fused.SDPA(q, k, k, mask) }",
}

example.sdpa_mask_view {
  name = "a model's own Attention keeps its mask",
  before = MASKED .. [[<int64[4] all = {1, 2, 3, 5}> {
    whole = Expand(mask, all)
    y = fused.SDPA <dead_row = "runtime"> (q, k, k, whole)
  }]],
}

local TOKENS_FIRST = "g (float[B, S, 2, 8] x, float[B, 2, T, 8] k) => (y)"

example.sdpa_scale {
  name = "a factor before the heads are moved",
  before = TOKENS_FIRST .. [[<float four = {4}> {
    small = Div(x, four)
    q = Transpose <perm = [0, 2, 1, 3]> (small)
    y = fused.SDPA <scale = 1.0> (q, k, k)
  }]],
  after = TOKENS_FIRST .. "{ q = Transpose <perm = [0, 2, 1, 3]> (x)  y = fused.SDPA <scale = 0.25> (q, k, k) }",
}
