local function graph(nodes)
  return ([[g (float[N, 2, 4, 4] x, float[N, 2] v) => (y)
    <float[2, 2, 1, 1] w = {1, 2, 3, 4}, float[2, 2] m = {1, 2, 3, 4}, float[2] b = {1, -1}, float[2] s = {2, 3},
     float[2] var = {4, 9}, float[2] none = {0, 0}, float[2, 1, 1] each = {2, 3}, float[4] columns = {1, 2, 3, 4},
     float two = {2}, float epsilon = {1e-5}, int64[3] inner = {1, 2, 3}, int64[2] last = {1, 2},
     int64[8] around = {0, 0, 1, 0, 0, 0, 1, 1}, int64[8] channels = {0, 1, 0, 0, 0, 0, 0, 0}> { %s }]]):format(nodes)
end

local function gives(rule_name, name, before, after)
  example[rule_name] {name = name, before = graph(before), after = after and graph(after)}
end

local FACTOR = "e = Add(var, epsilon)  r = Sqrt(e)  f = Div(s, r)  "

gives("layer_batch_norm", "Conv", "c = Conv(x, w)  y = BatchNormalization(c, s, b, s, var)", FACTOR ..
      "u = Unsqueeze(f, inner)  k = Mul(w, u)  d = Sub(none, s)  p = Mul(d, f)  q = Add(p, b)  y = Conv(x, k, q)")
gives("layer_batch_norm", "MatMul", "c = MatMul(v, m)  y = BatchNormalization(c, s, b, s, var)", FACTOR ..
      "a = Constant <value_ints = [0]> ()  u = Unsqueeze(f, a)  k = Mul(m, u)  d = Sub(none, s)  p = Mul(d, f)" ..
      "  q = Add(p, b)  y = Gemm(v, k, q)")
gives("layer_batch_norm", "in training",
      "c = Conv(x, w)  y, p, q = BatchNormalization <training_mode = 1> (c, s, b, s, var)")
gives("layer_batch_norm", "shared weights", "t = Conv(x, w)  c = Conv(t, w)  y = BatchNormalization(c, s, b, s, var)")

gives("layer_scale", "by channel", "c = Conv(x, w, b)  y = Mul(c, each)",
      "f = Squeeze(each, last)  u = Unsqueeze(f, inner)  k = Mul(w, u)  q = Mul(b, f)  y = Conv(x, k, q)")
gives("layer_scale", "by column", "c = Conv(x, w, b)  y = Mul(c, columns)")

gives("layer_shift", "by channel", "c = ConvTranspose(x, w, b)  y = Sub(c, each)",
      "f = Squeeze(each, last)  q = Sub(b, f)  y = ConvTranspose(x, w, q)")
gives("layer_shift", "by column", "c = Conv(x, w)  y = Add(c, columns)")

gives("pad_conv", "on top of its own", "p = Pad(x, around)  y = Conv <pads = [1, 1, 0, 0]> (p, w)",
      "y = Conv <pads = [2, 1, 1, 1]> (x, w)")
gives("pad_conv", "with twos", "p = Pad(x, around, two)  y = Conv(p, w)")
gives("pad_conv", "a reflection", 'p = Pad <mode = "reflect"> (x, around)  y = Conv(p, w)')
gives("pad_conv", "automatic padding", 'p = Pad(x, around)  y = Conv <auto_pad = "SAME_UPPER"> (p, w)')

gives("pad_average_pool", "zeros", "p = Pad(x, around)  y = AveragePool <kernel_shape = [2, 2]> (p)",
      "y = AveragePool <kernel_shape = [2, 2], pads = [1, 0, 1, 1], count_include_pad = 1> (x)")
gives("pad_average_pool", "more channels", "p = Pad(x, channels)  y = AveragePool <kernel_shape = [2, 2]> (p)")

gives("conv_input", "a scale and a shift", "p = Mul(x, each)  t = Add(p, two)  y = Conv(t, w, b)",
      "d = Mul(w, two)  r = ReduceSum <keepdims = 0> (d, inner)  q = Add(b, r)  k = Mul(w, each)  y = Conv(x, k, q)")
gives("conv_input", "a shift before padding", "t = Add(x, two)  y = Conv <pads = [1, 1, 1, 1]> (t, w, b)")
