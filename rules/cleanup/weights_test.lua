example.share_constants {
  name = "a Constant node and an equal initializer",
  before = "g (float[2] x) => (y) <float[2] w = {1, 2}> { c = Constant <value_floats = [1.0, 2.0]> ()  a = Add(x, w)"
    .. "  y = Mul(a, c) }",
  after = "g (float[2] x) => (y) <float[2] w = {1, 2}> { a = Add(x, w)  y = Mul(a, w) }",
}
