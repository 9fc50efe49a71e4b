example.simplify_sizes {
  name = "a fixed size is a constant",
  before = [[
    g (float[N, 6] x, int64 i) => (y) <int64 last = {1}> { s = Shape(x)  size = Gather(s, last)  y = Add(i, size) }]],
  after = "g (float[N, 6] x, int64 i) => (y) <int64 size = {6}> { y = Add(i, size) }",
}

example.simplify_sizes {
  name = "a shape comes from its earliest source",
  before = "g (float[N, M] x) => (y) { a = Relu(x)  y = Shape(a) }",
  after = "g (float[N, M] x) => (y) { y = Shape(x) }",
}

example.simplify_sizes {
  name = "a size that is added to data",
  before = "g (float[N] x, int64[1] i) => (y) { s = Shape(x)  y = Add(s, i) }",
}

example.simplify_sizes {
  name = "an input's default is no constant",
  before = "g (int64[1] n, int64[1] i) => (y) <int64[1] n = {3}> { twice = Add(n, n)  y = Add(i, twice) }",
}

example.simplify_sizes {
  name = "a whole shape that the inputs do not give is not taken apart",
  before = [[g (float[N, 2, H, W] x) => (y) {
    pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    y = Shape(pooled)
  }]],
}
