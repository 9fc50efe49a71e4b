local function graph(nodes)
  return ([[g (float[N, 2] x, float[2, N] t, float[3, 4, 2] z) => (y) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, -1},
    int64[2] rows = {12, 2}, int64[3] back = {3, 4, 2}, int64[3] other = {4, 3, 2},
    int64[4] heads = {3, 4, 1, 2}, float[1, 2] by_head = {1, -1}> { %s }]]):format(nodes)
end

local function gives(rule_name, name, before, after)
  example[rule_name] {name = name, before = graph(before), after = after and graph(after)}
end

gives("linear_to_gemm", "matrices", "p = MatMul(x, w)  y = Add(b, p)", "y = Gemm(x, w, b)")
gives("linear_to_gemm", "a batch of them", "p = MatMul(z, w)  y = Add(p, b)")
gives("gemm_transpose", "on the left", "f = Transpose <perm = [1, 0]> (t)  y = Gemm(f, w, b)",
      "y = Gemm <transA = 1> (t, w, b)")
gives("gemm_of_rows", "there and back", "r = Reshape(z, rows)  p = Gemm(r, w, b)  y = Reshape(p, back)",
      "p = MatMul(z, w)  y = Add(p, b)")
gives("gemm_of_rows", "to another shape", "r = Reshape(z, rows)  p = Gemm(r, w, b)  y = Reshape(p, other)")
gives("gemm_of_rows", "transposed, into heads",
      "r = Reshape(z, rows)  p = Gemm <transB = 1, beta = 0.0> (r, w)  y = Reshape(p, heads)",
      "f = Transpose(w)  p = MatMul(z, f)  a = Constant <value_ints = [2]> ()  y = Unsqueeze(p, a)")
gives("bias_before_split", "one head", "p = MatMul(z, w)  r = Reshape(p, heads)  y = Add(r, by_head)",
      [[p = MatMul(z, w)  i = Constant <value_ints = [0]> ()  f = Squeeze(by_head, i)  s = Add(p, f)
        a = Constant <value_ints = [2]> ()  y = Unsqueeze(s, a)]])
gives("einsum_as_product", "by weights", 'y = Einsum <equation = "bij,jk->bik"> (z, w)', "y = MatMul(z, w)")
gives("einsum_as_product", "transposed", 'y = Einsum <equation = "bij,bkj->bik"> (z, z)',
      "f = Transpose <perm = [0, 2, 1]> (z)  y = MatMul(z, f)")
gives("einsum_as_product", "a transposed result", 'y = Einsum <equation = "ij,jk->ki"> (x, w)')
gives("einsum_as_product", "a diagonal", 'y = Einsum <equation = "ij,jj->ij"> (x, w)')
