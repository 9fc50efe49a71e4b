local function padded(keys, fill)
  return ([[g (float[2, 2, 3, 8] q, float[2, 2, 5, 8] x, float[2, 2, 5, 8] v, bool[2, 1, 1, 5] keep) => (y) {
    k = %s  y = fused.SDPA <mask_fill = %s> (q, k, v, keep)
  }]]):format(keys, fill)
end

local function zeroed(keys, fill)
  return ([[g (float[2, 2, 3, 8] q, float[2, 2, 5, 8] x, float[2, 2, 5, 8] v, bool[2, 1, 1, 5] keep) => (y)
    <int64[4] by_key = {2, 1, 5, 1}, float zero = {0}, float fill = {%s}> {
      k = %s  kept = Reshape(keep, by_key)  keys = Where(kept, k, zero)  bias = Where(keep, zero, fill)
      y = fused.SDPA(q, keys, v, bias)
    }]]):format(fill, keys)
end

example.sdpa_zero_masked_keys {
  name = "a key may be 0 / 0",
  before = padded("Div(x, v)", "-inf"),
  after = zeroed("Div(x, v)", "-inf"),
}
example.sdpa_zero_masked_keys {
  name = "a small fill",
  before = padded("Neg(x)", "-100.0"),
  after = zeroed("Neg(x)", "-100.0"),
}
example.sdpa_zero_masked_keys {name = "finite keys and -inf", before = padded("Neg(x)", "-inf")}

local HALF = "g (float16[B, 2, S, 8] q, bool[S, S] keep) => (y)"

example.sdpa_widened {
  name = "the fill is the lowest float16",
  before = HALF .. "{ y = fused.SDPA <mask_fill = -65504.0> (q, q, q, keep) }",
  after = HALF .. [[{
    queries = Cast <to = 1> (q)
    keys = Cast <to = 1> (q)
    values = Cast <to = 1> (q)
    z = fused.SDPA <mask_fill = -3.4028235e38> (queries, keys, values, keep)
    y = Cast <to = 10> (z)
  }]],
}

example.sdpa_widened {
  name = "a higher fill",
  before = HALF .. "{ y = fused.SDPA <mask_fill = -10000.0> (q, q, q, keep) }",
}

local ROWS = "g (float[N, 2, 3, 8] x, bool[N] wanted) => (y)"

example.sdpa_unless_empty {
  name = "a batch that the data selects",
  before = ROWS .. "{ q = Compress <axis = 0> (x, wanted)  y = fused.SDPA(q, q, q) }",
  after = ROWS .. [[<int64[1] nine = {9}, int64 none = {0}, float zero = {0}> {
    q = Compress <axis = 0> (x, wanted)
    batch = Shape <start = 0, end = 1> (q)  scores = Mul(batch, nine)  any = Greater(scores, none)
    sizes = Shape(q)
    y = If(any) <then_branch = a () => (z) { z = fused.SDPA(q, q, q) },
                 else_branch = b () => (z) { z = Expand(zero, sizes) }>
  }]],
}
example.sdpa_unless_empty {name = "the batch of an input", before = ROWS .. "{ y = fused.SDPA(x, x, x) }"}

local PAIR = "g (float[2, 2, 3, 8] q, float[2, 2, 5, 8] k, float[2, 2, 5, 8] v) => (y, total)"

example.sdpa_logsumexp_outside {
  name = "both results are read",
  before = PAIR .. "{ y, total = fused.SDPA <scale = 0.5> (q, k, v) }",
  after = PAIR .. [[<float half = {0.5}, int64[1] last = {-1}> {
    y, unread = fused.SDPA <scale = 0.5> (q, k, v)
    scaled = Mul(q, half)  kt = Transpose <perm = [0, 1, 3, 2]> (k)  scores = MatMul(scaled, kt)
    total = ReduceLogSumExp <keepdims = 0> (scores, last)
  }]],
}
