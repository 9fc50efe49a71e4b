local HEADS_LAST = "g (float[B, S, 2, 8] q, float[B, T, 2, 8] k) => (y)"

example.einsum_to_matmul {
  name = "heads after the tokens",
  before = HEADS_LAST .. [[{
    s = Einsum <equation = "bqhd,bkhd->bhqk"> (q, k)
    y = Softmax(s)
  }]],
  after = HEADS_LAST .. [[{
    a = Transpose <perm = [0, 2, 1, 3]> (q)
    b = Transpose <perm = [0, 2, 3, 1]> (k)
    s = MatMul(a, b)
    y = Softmax(s)
  }]],
}

example.einsum_to_matmul {
  name = "no Softmax is next to it",
  before = HEADS_LAST .. [[{ y = Einsum <equation = "bqhd,bkhd->bhqk"> (q, k) }]],
}

example.einsum_to_matmul {
  name = "two axes are summed",
  before = HEADS_LAST .. [[{
    s = Einsum <equation = "bqhd,bkhd->bqk"> (q, k)
    y = Softmax(s)
  }]],
}

local MATRICES = [[<opset_import: ["" : 18, "com.microsoft" : 1]> g (float[B, S, 8] q, float[B, T, 8] k) => (y)]]

example.fused_matmul_to_matmul {
  name = "transposed keys and a scale",
  before = MATRICES .. [[{
    s = com.microsoft.FusedMatMul <transB = 1, alpha = 0.5> (q, k)
    y = Softmax(s)
  }]],
  after = MATRICES .. [[<float half = {0.5}> {
    kt = Transpose <perm = [0, 2, 1]> (k)
    qk = MatMul(q, kt)
    s = Mul(qk, half)
    y = Softmax(s)
  }]],
}

example.fused_matmul_to_matmul {
  name = "no Softmax is next to it",
  before = MATRICES .. "{ y = com.microsoft.FusedMatMul <transB = 1> (q, k) }",
}

local function by_exp(sum_axis)
  return ([[g (float[S, 8] q, float[8, S] kt) => (y) <int64[1] last = {-1}, int64[1] axis = {%d}> {
    s = MatMul(q, kt)
    top = ReduceMax(s, last)
    low = Sub(s, top)
    e = Exp(low)
    sum = ReduceSum(e, axis)
    y = Div(e, sum)
  }]]):format(sum_axis)
end

example.softmax_from_exp {
  name = "over the last axis",
  before = by_exp(1),
  after = "g (float[S, 8] q, float[8, S] kt) => (y) { s = MatMul(q, kt)  y = Softmax(s) }",
}

example.softmax_from_exp {name = "the sum is over another axis", before = by_exp(0)}

local function two_products(second)
  return ([[g (float[2, S, 8] q, float[2, 8, T] kt, float[2, T, 4] a, %s b) => (y, z) {
    s = MatMul(q, kt)
    w = Softmax(s)
    y = MatMul(w, a)
    z = MatMul(w, b)
  }]]):format(second)
end

example.join_values {
  name = "values of one shape",
  before = two_products "float[2, T, 4]",
  after = [[g (float[2, S, 8] q, float[2, 8, T] kt, float[2, T, 4] a, float[2, T, 4] b) => (y, z)
      <int64[1] first = {0}, int64[1] half = {4}, int64[1] whole = {8}, int64[1] last = {2}> {
    s = MatMul(q, kt)
    w = Softmax(s)
    both = Concat <axis = 2> (b, a)
    p = MatMul(w, both)
    y = Slice(p, half, whole, last)
    z = Slice(p, first, half, last)
  }]],
}

example.join_values {name = "one of them is broadcast", before = two_products "float[1, T, 4]"}
