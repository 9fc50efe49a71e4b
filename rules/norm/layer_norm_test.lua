local G = "g (float[N, 8] x, float[8] gain, float[8] bias) => (y)"

local function norm(squared)
  return G .. ([[<int64[1] last = {-1}, float epsilon = {1e-3}> {
    mean = ReduceMean(x, last)  centred = Sub(x, mean)
    square = Mul(%s, %s)  variance = ReduceMean(square, last)  a = Add(variance, epsilon)  root = Sqrt(a)
    b = Div(centred, root)  c = Mul(b, gain)  y = Add(c, bias)
  }]]):format(squared, squared)
end

example.layer_norm {
  name = "BERT's",
  before = norm "centred",
  after = G .. "{ y = fused.LayerNorm <epsilon = 1e-3> (x, gain, bias) }",
}
example.layer_norm {name = "the variance is not taken about the mean", before = norm "x"}
