local G = [[
  g (float[2, 2, 6, 8] q, float[2, 2, 8, 5] kt, float[2, 2, 5, 4] v, float[2, 1, 1] gain, float[2, 2, 6, 1] sink) => (y)
  <float half = {0.5}, int64[1] first = {0}, int64[1] last = {-1}>]]
local KEYS = "keys = Transpose <perm = [0, 1, 3, 2]> (kt)"

-- `steps` lead from the scaled scores x to the weights w.
local function attention(steps)
  return G .. "{ p = MatMul(q, kt)  x = Mul(p, half)  " .. steps .. "  y = MatMul(w, v) }"
end

local function fused_with(functions)
  return G .. ("{ %s  y = fused.SDPA <scale = 0.5, %s> (q, keys, v) }"):format(KEYS, functions)
end

example.sdpa_score {
  name = "a gain for each head, after a Tanh",
  target = "executor",
  before = attention "a = Tanh(x)  b = Mul(a, gain)  w = Softmax(b)",
  after = fused_with "score = score (float[2, 2, 6, 5] s) => (z) { a = Tanh(s)  z = Mul(a, gain) }",
}

example.sdpa_score {
  name = "the Softmax is over the queries",
  target = "executor",
  before = attention "a = Tanh(x)  w = Softmax <axis = 2> (a)",
}

example.sdpa_sinks {
  name = "one more score for each row",
  target = "executor",
  before = attention [[a = Tanh(x)  all = Concat <axis = -1> (a, sink)  b = Softmax(all)
                       w = Slice(b, first, last, last)]],
  after = fused_with [[score = score (float[2, 2, 6, 5] s) => (z) { z = Tanh(s) },
                       sinks = sinks () => (z) { z = Identity(sink) }]],
}

example.sdpa_weights {
  name = "a Sigmoid in place of the Softmax",
  target = "executor",
  before = attention "w = Sigmoid(x)",
  after = fused_with "weights = weights (float[2, 2, 6, 5] s) => (z) { z = Sigmoid(s) }",
}

example.sdpa_weights {
  name = "each weight depends on its whole row",
  target = "executor",
  before = attention "total = ReduceSum(x, last)  w = Div(x, total)",
}
