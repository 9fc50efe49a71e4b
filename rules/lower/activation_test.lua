local G = "g (float[N, 8] x, float[8] bias, double[N] d) => (y) <float c = {1.702}>"

example.gelu_ort {
  name = "with the bias before it",
  before = G .. "{ a = Add(bias, x)  y = fused.Gelu(a) }",
  after = G .. "{ y = com.microsoft.BiasGelu(x, bias) }",
}
example.gelu_ort {
  name = "the tanh form",
  before = G .. '{ y = fused.Gelu <approximate = "tanh"> (x) }',
  after = G .. "{ y = com.microsoft.FastGelu(x) }",
}
example.gelu_ort {name = "float64 has no kernel", before = G .. "{ y = fused.Gelu(d) }"}

example.silu_ort {
  name = "CLIP's quick GELU",
  before = G .. "{ a = Mul(x, c)  gate = Sigmoid(a)  y = Mul(x, gate) }",
  after = G .. "{ y = com.microsoft.QuickGelu <alpha = 1.702> (x) }",
}
example.silu_ort {name = "another value is gated", before = G .. "{ gate = Sigmoid(bias)  y = Mul(x, gate) }"}

example.gelu_ort {
  name = "the tanh form of a scalar",
  before = 'g (float x) => (y) { y = fused.Gelu <approximate = "tanh"> (x) }',
}

example.gelu_onnx {
  name = "the tanh form",
  before = G .. '{ y = fused.Gelu <approximate = "tanh"> (x) }',
  after = G .. '{ y = Gelu <approximate = "tanh"> (x) }',
}
example.gelu_onnx {name = "float64 has no kernel", before = G .. "{ y = fused.Gelu(d) }"}

local function after_integers(gelu)
  return ([[g (uint8[N, 8] a, uint8[8, 8] w, float unit, float[8] bias) => (y) {
    sums = MatMulInteger(a, w)  f = Cast <to = 1> (sums)  x = Mul(f, unit)  b = Add(x, bias)  y = %s(b)
  }]]):format(gelu)
end

example.gelu_ort {
  name = "a quantized product keeps its bias",
  before = after_integers "fused.Gelu",
  after = after_integers "com.microsoft.Gelu",
}
