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

local CHANNELS = "g (float[N, 8] x, float[8] gain, float[8] bias) => (y)"

example.layer_norm {
  name = "the variance from the mean square, and the mean folded into the bias",
  before = CHANNELS .. [[<int64[1] last = {-1}, float epsilon = {0.001}> {
    mean = ReduceMean(x, last)
    squares = Mul(x, x)
    mean_square = ReduceMean(squares, last)
    square_mean = Mul(mean, mean)
    variance = Sub(mean_square, square_mean)
    padded = Add(variance, epsilon)
    root = Sqrt(padded)
    inverse = Reciprocal(root)
    factor = Mul(inverse, gain)
    scaled = Mul(x, factor)
    shift = Mul(mean, factor)
    offset = Sub(bias, shift)
    y = Add(scaled, offset)
  }]],
  after = CHANNELS .. "{ y = fused.LayerNorm <epsilon = 0.001> (x, gain, bias) }",
}

local function pooled(sizes)
  return ([[g (float[%s] x, float[8] gain) => (y) <float epsilon = {1e-3}, float zero = {0}> {
    mean = GlobalAveragePool(x)  centred = Sub(x, mean)  square = Mul(centred, centred)
    second = GlobalAveragePool(square)  first = GlobalAveragePool(centred)  a = Mul(first, first)  b = Sub(second, a)
    variance = Max(b, zero)  c = Add(variance, epsilon)  root = Sqrt(c)  d = Div(centred, root)  y = Mul(d, gain)
  }]]):format(sizes)
end

example.layer_norm {
  name = "moments about the mean, by pooling",
  before = pooled "B, S, 8",
  after = "g (float[B, S, 8] x, float[8] gain) => (y) { y = fused.LayerNorm <epsilon = 1e-3> (x, gain) }",
}
example.layer_norm {name = "a pool over two axes", before = pooled "B, C, S, 8"}

example.layer_norm {
  name = "a sum of squares, and a flag that the axes make idle",
  before = G .. [[<int64[1] last = {-1}, float epsilon = {1e-3}, float count = {8}> {
    mean = ReduceMean <noop_with_empty_axes = 1> (x, last)  centred = Sub(x, mean)
    sum = ReduceSumSquare <keepdims = 0> (centred, last)  column = Unsqueeze(sum, last)  variance = Div(column, count)
    a = Add(variance, epsilon)  root = Sqrt(a)  b = Div(centred, root)  c = Mul(b, gain)  y = Add(c, bias)
  }]],
  after = G .. "{ y = fused.LayerNorm <epsilon = 1e-3> (x, gain, bias) }",
}
