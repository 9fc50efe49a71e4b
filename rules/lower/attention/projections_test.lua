local G = [[g (float[B, S, 2] x, float[B, S, 2] other, float[B, 1, S, S] mask) => (y)
  <float[2, 2] u = {1, 2, 3, 4}, float[2, 2] w = {0, 1, 1, 0}, float[2] c = {1, 2},
   float[2] zeros = {0, 0}, float[2, 6] all = {1, 2, 0, 1, 1, 2, 3, 4, 1, 0, 3, 4},
   float[6] bias = {1, 2, 0, 0, 0, 0}>]]
local ATTEND = 'y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, v, "", "", mask) }'
local JOINED = "y = com.microsoft.Attention <num_heads = 2, qkv_hidden_sizes = [2, 2, 2]> "

example.join_projections {
  name = "the keys have no bias",
  before = G .. "{ a = MatMul(x, u)  q = Add(a, c)  k = MatMul(x, w)  b = MatMul(x, u)  v = Add(c, b)  " .. ATTEND,
  after = G .. [[{
    weights = Concat <axis = 1> (u, w, u)  biases = Concat <axis = 0> (c, zeros, c)
  ]] .. JOINED .. '(x, weights, biases, "", "", mask) }',
}
example.join_projections {
  name = "cross attention",
  before = G .. "{ q = MatMul(x, u)  k = MatMul(other, u)  v = MatMul(other, w)  " .. ATTEND,
}

example.packed_projection {
  name = "with a bias",
  before = G .. "{ a = MatMul(x, all)  b = Add(a, bias)  q, k, v = Split <axis = 2, num_outputs = 3> (b)  " .. ATTEND,
  after = G .. "{" .. JOINED .. '(x, all, bias, "", "", mask) }',
}
example.packed_projection {
  name = "the keys come first",
  before = G .. "{ a = MatMul(x, all)  k, q, v = Split <axis = 2, num_outputs = 3> (a)  " .. ATTEND,
}
