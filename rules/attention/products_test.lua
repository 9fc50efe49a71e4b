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
