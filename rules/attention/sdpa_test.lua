local G = [[
  g (float[B, 2, S, 8] q, float[B, 2, T, 8] k, float[B, 2, T, 6] v, float[B, 1, S, T] bias, bool[S, T] keep) => (y)
  <float c = {4}, float fill = {-10000}, float zero = {0}>]]

-- `steps` lead from the scores x to the weights w.
local function attention(steps)
  return G .. "{ kt = Transpose <perm = [0, 1, 3, 2]> (k)  x = MatMul(q, kt)  " .. steps .. "  y = MatMul(w, v) }"
end

-- Clean-up later takes the two Transposes away.
local function fused_as(call)
  return G .. "{ kt = Transpose <perm = [0, 1, 3, 2]> (k)  keys = Transpose <perm = [0, 1, 3, 2]> (kt)  y = " .. call
    .. " }"
end

example.sdpa {
  name = "a scale and an added mask",
  before = attention "a = Div(x, c)  b = Add(a, bias)  w = Softmax(b)",
  after = fused_as "fused.SDPA <scale = 0.25> (q, keys, v, bias)",
}

example.sdpa {
  name = "a soft cap, a selecting mask and the NaN guard",
  before = attention [[a = Div(x, c)  b = Tanh(a)  d = Mul(b, c)  e = Where(keep, d, fill)  p = Softmax(e)
                       dead = IsNaN(p)  w = Where(dead, zero, p)]],
  after = fused_as [[fused.SDPA <scale = 1.0, softcap = 4.0, mask_fill = -10000.0, dead_row = "zero">
                     (q, keys, v, keep)]],
}

example.sdpa {name = "the Softmax is over the queries", before = attention "w = Softmax <axis = 2> (x)"}
example.sdpa {name = "the cap comes after the mask", before = attention "a = Add(x, bias)  b = Tanh(a)  w = Softmax(b)"}
example.sdpa {name = "the weights are scaled", before = attention "p = Softmax(x)  w = Mul(p, bias)"}
example.sdpa {name = "the weights are an output too", before = (attention "w = Softmax(x)":gsub("%(y%)", "(y, w)"))}

example.sdpa {
  name = "an added mask may outweigh the fill of a selection",
  before = attention [[low = Constant <value_float = -1e9> ()
                       a = Where(keep, x, low)  b = Add(a, bias)  w = Softmax(b)]],
}

example.sdpa {
  name = "subtracting the maximum undoes a mask that hides a whole row, before another is added",
  before = attention [[a = Add(x, bias)  last = Constant <value_ints = [-1]> ()  top = ReduceMax(a, last)
                       b = Sub(a, top)  low = Constant <value_float = -inf> ()  more = Where(keep, zero, low)
                       d = Add(b, more)  w = Softmax(d)]],
}

example.sdpa {
  name = "a cap bounds the scores even where their divisor is 0",
  before = attention "by = ReduceMax(bias)  a = Div(x, by)  b = Tanh(a)  w = Softmax(b)",
}

example.sdpa {
  name = "quantized weights",
  before = [[g (float[B, 2, S, 4] q, float[B, 2, 4, S] kt) => (y) <float unit = {0.004}> {
    s = MatMul(q, kt)  p = Softmax(s)  codes = QuantizeLinear(p, unit)  w = DequantizeLinear(codes, unit)
    y = MatMul(w, q)
  }]],
}
