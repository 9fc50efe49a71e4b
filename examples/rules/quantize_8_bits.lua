-- The weights of each MatMul are stored in 8 bits, with one scale for each column. It takes opset 13 or later.
stage "lower" -- after attention is fused, which looks for the plain weights

local function as(element_type, x) return x.type == element_type and x or Cast(x, {to = element_type}) end

function rule.quantize_8_bits(x, w)
  tolerance(0.03)
  need(function(m) return m.w.type:find "float" end, "the weights are not floats")
  return MatMul(x, constant(w) "k n"), function(m)
    local wide = as("float32", m.w)
    local scale = Max(ReduceMax(Abs(wide), {0}, {keepdims = 0}) / 127, 1e-30) -- a column of zeros needs one too
    local steps = Cast(Round(wide / scale), {to = "int8"})
    return MatMul(x, as(m.w.type, DequantizeLinear(steps, scale, {axis = 1})))
  end
end

example.quantize_8_bits {
  name = "two columns",
  before = "g (float[N, 2] x) => (y) <float[2, 2] w = {1, 20, 3, -40}> { y = MatMul(x, w) }",
  after = [[
    g (float[N, 2] x) => (y)
    <float[2, 2] w = {1, 20, 3, -40}, int64[1] rows = {0}, float most = {127}, float least = {1e-30}> {
      size = Abs(w)  largest = ReduceMax <keepdims = 0> (size, rows)  step = Div(largest, most)  scale = Max(step, least)
      exact = Div(w, scale)  rounded = Round(exact)  steps = Cast <to = 3> (rounded)
      weights = DequantizeLinear <axis = 1> (steps, scale)  y = MatMul(x, weights)
    }]],
}

example.quantize_8_bits {name = "no weights", before = "g (float[N, 2] x, float[2, 2] w) => (y) { y = MatMul(x, w) }"}
