local G = "g (float[N, N] x, float[N, N] z) => (y)"

example.common_subexpression {
  name = "the same sum in another order",
  before = G .. "{ a = Add(x, z)  b = Add(z, x)  y = Mul(a, b) }",
  after = G .. "{ a = Add(x, z)  y = Mul(a, a) }",
}

example.common_subexpression {
  name = "differences in two orders",
  before = G .. "{ a = Sub(x, z)  b = Sub(z, x)  y = Mul(a, b) }",
}

example.common_subexpression {
  name = "another attribute",
  before = G .. "{ a = Softmax <axis = 0> (x)  b = Softmax <axis = 1> (x)  y = Mul(a, b) }",
}

example.common_subexpression {
  name = "0 and -0",
  before = G .. "<float zero = {0}, float minus = {-0.0}> { a = Div(x, zero)  b = Div(x, minus)  y = Max(a, b) }",
}

example.common_subexpression {
  name = "Splits into different numbers of parts",
  before = [[<ir_version: 8, opset_import: ["" : 13]>
    g (float[6] x) => (y) { a, b = Split(x)  c, d, e = Split(x)  y = Concat <axis = 0> (a, c) }]],
}

example.common_subexpression {
  name = "random ops",
  before = G .. "{ a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b) }",
}

example.common_subexpression {
  name = "Dropout in training",
  before = G .. "<float p = {0.5}, bool on = {1}> { a = Dropout(x, p, on)  b = Dropout(x, p, on)  y = Sub(a, b) }",
}

example.common_subexpression {
  name = "calls of a random function",
  before = G .. [[{ a = local.Noise(x)  b = local.Noise(x)  y = Sub(a, b) }
    <domain: "local"> Noise (a) => (b) { b = RandomNormalLike(a) }]],
}

example.common_subexpression {
  name = "unknown ops",
  before = G .. "{ a = acme.Next(x)  b = acme.Next(x)  y = Sub(a, b) }",
}
