-- A low-rank adapter (LoRA) goes into the weights that it adapts: x W + c (x A) B = x (W + c A B).
-- The rule only writes the arithmetic. It is folded, and the new weights are computed as the model is saved.

function rule.merge_adapter(x, w, bias, a, b, c)
  local product, adapted = MatMul(x, constant(w) "k n"), MatMul(MatMul(x, constant(a) "k r"), constant(b) "r n")
  return (product + constant(bias) | product) + (adapted * scalar(c) | adapted), function(m)
    local merged = MatMul(x, w + MatMul(a, m.c and b * c or b))
    return m.bias and merged + bias or merged
  end
end

local function graph(body)
  return [[g (float[N, 2] x, float[N, 2] z) => (y) <float[2, 2] w = {1, 2, 3, 4}, float[2] bias = {1, -1},
    float[2, 1] a = {5, 6}, float[1, 2] b = {7, 8}, float c = {0.5}> {]] .. body .. "}"
end

example.merge_adapter {
  name = "a layer with a bias",
  before = graph [[p = MatMul(x, w)  h = Add(p, bias)  t = MatMul(x, a)  u = MatMul(t, b)  d = Mul(u, c)
                   y = Add(h, d)]],
  after = graph "s = Mul(b, c)  d = MatMul(a, s)  merged = Add(w, d)  p = MatMul(x, merged)  y = Add(p, bias)",
}

example.merge_adapter {
  name = "an adapter on another input",
  before = graph "h = MatMul(x, w)  t = MatMul(z, a)  u = MatMul(t, b)  y = Add(h, u)",
}
