local INPUTS = "g (float[B, 2, S, 8] q, float[B, 2, T, 8] k, float[B, 2, T, 8] v, float[B, 1, S, T] mask) => (y)"

local function transposed(softmax_axis)
  return INPUTS .. ([[{
    qt = Transpose <perm = [0, 1, 3, 2]> (q)
    kq = MatMul(k, qt)
    p = Softmax <axis = %d> (kq)
    pt = Transpose <perm = [0, 1, 3, 2]> (p)
    y = MatMul(pt, v)
  }]]):format(softmax_axis)
end

example.sdpa {
  name = "scores with keys down the rows",
  before = transposed(2),
  after = INPUTS .. [[{
    qt = Transpose <perm = [0, 1, 3, 2]> (q)
    queries = Transpose <perm = [0, 1, 3, 2]> (qt)
    kt = Transpose <perm = [0, 1, 3, 2]> (k)
    keys = Transpose <perm = [0, 1, 3, 2]> (kt)
    y = fused.SDPA <scale = 1.0> (queries, keys, v)
  }]],
}

example.sdpa {name = "transposed scores whose softmax runs over the queries", before = transposed(3)}

local function stepped(step)
  return "g (float[B, 2, S, 8] q, float[B, 2, 8, T] kt, float[B, 2, T, 8] v,"
      .. "float[2, 1, 1] by_head, float[T] by_key) => (y)"
      .. (step and "{ qk = MatMul(q, kt)  s = " .. step .. "  p = Softmax(s)  y = MatMul(p, v) }" or "")
end

example.sdpa {
  name = "a factor for each head goes on the queries",
  before = stepped "Mul(qk, by_head)",
  after = stepped() .. [[{
    queries = Mul(q, by_head)
    k = Transpose <perm = [0, 1, 3, 2]> (kt)
    y = fused.SDPA <scale = 1.0> (queries, k, v)
  }]],
}

example.sdpa {name = "a factor for each key", before = stepped "Mul(qk, by_key)"}

example.sdpa {
  name = "a mask that is subtracted",
  before = stepped "Sub(qk, by_key)",
  after = stepped() .. [[{
    k = Transpose <perm = [0, 1, 3, 2]> (kt)
    bias = Neg(by_key)
    y = fused.SDPA <scale = 1.0> (q, k, v, bias)
  }]],
}
