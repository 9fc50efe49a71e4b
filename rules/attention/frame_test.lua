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
    y = fused.SDPA <scale = 1.0> (queries, k, v)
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

local function masked(steps)
  return [[g (float[2, S, 8] q, float[2, 8, T] kt, float[2, T, 8] v, float[S, T] bias, bool[S, T] keep) => (y)
    <float zero = {0}, float low = {-10000}, float lowest = {-3.4028235e38}, int64[1] last = {-1}> {
      qk = MatMul(q, kt) ]] .. steps .. " y = MatMul(w, v) }"
end

example.sdpa {
  name = "zeroed weights that may count, since the bias can be as low as the fill",
  before = masked "x = Add(qk, bias)  s = Where(keep, x, lowest)  p = Softmax(s)  w = Where(keep, p, zero)",
}

example.sdpa {
  name = "the kept weights are zeroed",
  before = masked "s = Where(keep, qk, lowest)  p = Softmax(s)  w = Where(keep, zero, p)",
}

example.sdpa {
  name = "a fill that counts from the maximum",
  before = masked "top = ReduceMax(qk, last)  x = Sub(qk, top)  s = Where(keep, x, low)  w = Softmax(s)",
}
