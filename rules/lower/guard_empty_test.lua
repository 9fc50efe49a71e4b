example.keep_empty_guards {
  name = "a Reshape of the model's own",
  before = [[g (float[N, 2] x, int64[1] i) => (y) <int64[1] zero = {0}, int64[2] twice = {0, 0}> {
    a = Gather(zero, i)  sizes = Gather(a, twice)  y = Reshape(x, sizes)
  }]],
}
