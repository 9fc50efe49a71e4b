example.fold_constants {
  name = "a chain on constants",
  before = "g (float[2] x) => (y) <float[2] c = {4, 9}> { a = Sqrt(c)  b = Neg(a)  y = Add(x, b) }",
  after = "g (float[2] x) => (y) <float[2] b = {-2, -3}> { y = Add(x, b) }",
}

example.fold_constants {
  name = "an initializer that the caller may override",
  before = "g (float[2] x, float[2] c) => (y) <float[2] c = {4, 9}> { a = Sqrt(c)  y = Add(x, a) }",
}

example.fold_constants {
  name = "a random op",
  before = "g (float[2] x) => (y) <float[2] c = {4, 9}> { a = RandomUniformLike(c)  y = Add(x, a) }",
}

example.fold_constants {
  name = "Dropout in training",
  before = [[
    g (float[2] x) => (y) <float[2] c = {4, 9}, float ratio = {0.5}, bool training = {1}> {
      a = Dropout(c, ratio, training)  y = Add(x, a)
    }]],
}

example.fold_constants {
  name = "a large result",
  before = "g (float x) => (y) <float c = {4}, int64[2] size = {1000, 1000}> { a = Expand(c, size)  y = Add(x, a) }",
}

example.fold_constants {
  name = "a quantized weight",
  before = [[g (float[2] x) => (y) <int8[2] w = {4, 9}, float step = {0.5}> { a = DequantizeLinear(w, step)  y = Add(x,
    a) }]],
}

example.fold_constants {
  name = "a matrix of floats becomes integers",
  before = "g (int64[1, 2] x) => (y) <float[1, 2] c = {1.5, 2.5}> { n = Cast <to = 7> (c)  y = Add(x, n) }",
  after = "g (int64[1, 2] x) => (y) <int64[1, 2] n = {1, 2}> { y = Add(x, n) }",
}
