local function exact(root)
  return ([[
    g (float[N, 8] x) => (y) <float root = {%s}, float one = {1}, float half = {0.5}> {
      a = Div(x, root)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)
    }]]):format(root)
end

example.gelu {
  name = "as PyTorch exports it",
  before = exact "1.4142135",
  after = "g (float[N, 8] x) => (y) { y = fused.Gelu(x) }",
}
example.gelu {name = "a constant that is only near sqrt(2)", before = exact "1.414"}

local function cubic(power)
  return ([[
    g (float[N, 8] x) => (y)
    <float power = {%s}, float inner = {0.044715}, float outer = {0.7978845608}, float one = {1}, float half = {0.5}> {
      a = Pow(x, power)  b = Mul(a, inner)  c = Add(x, b)  d = Mul(c, outer)  e = Tanh(d)
      gate = Add(e, one)  halved = Mul(x, half)  y = Mul(halved, gate)
    }]]):format(power)
end

example.gelu_tanh {
  name = "GPT-2's",
  before = cubic "3",
  after = 'g (float[N, 8] x) => (y) { y = fused.Gelu <approximate = "tanh"> (x) }',
}
example.gelu_tanh {name = "a square in place of the cube", before = cubic "2"}
