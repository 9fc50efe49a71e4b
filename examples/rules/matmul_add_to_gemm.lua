-- A port of onnxscript's rule of this name: A B + C => Gemm, with either matrix transposed or not.
--
--   in onnxscript                          here
--   a class for each of the four cases     `|`, and a parameter that is nil on the branch not taken
--   pattern(), with the operands in order  the first result; + matches in either order
--   check(), on the ranks                  the shapes "m k" and "k n"
--   rewrite()                              the second result

function rule.matmul_add_to_gemm(a, a_flipped, b, b_flipped, c)
  need(function(m) return m.c.type:find "float" end, "runtimes have Gemm for floats only")
  local left = Transpose(a_flipped "k m", {perm = {1, 0}}) | a "m k"
  local right = Transpose(b_flipped "n k", {perm = {1, 0}}) | b "k n"
  -- Add would also stretch the product to fit C, and Gemm only C to fit the product.
  return MatMul(left, right) + c "m? n?", function(m)
    return Gemm(m.a or m.a_flipped, m.b or m.b_flipped, m.c, {transA = m.a and 0 or 1, transB = m.b and 0 or 1})
  end
end

example.matmul_add_to_gemm {
  name = "a linear layer",
  before = "g (float[N, 4] x, float[3, 4] w, float[3] c) => (y) { t = Transpose(w)  p = MatMul(x, t)  y = Add(c, p) }",
  after = "g (float[N, 4] x, float[3, 4] w, float[3] c) => (y) { y = Gemm <transB = 1> (x, w, c) }",
}

example.matmul_add_to_gemm {
  name = "a batch of matrices",
  before = "g (float[B, N, 4] x, float[4, 3] w, float[3] c) => (y) { p = MatMul(x, w)  y = Add(p, c) }",
}

example.matmul_add_to_gemm {
  name = "C has more rows than the product",
  before = "g (float[1, 4] x, float[4, 3] w, float[5, 3] c) => (y) { p = MatMul(x, w)  y = Add(p, c) }",
}
