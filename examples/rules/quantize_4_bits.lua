-- Each MatMul becomes onnxruntime's MatMulNBits, with 4-bit weights and one scale for each block of a column.
stage "lower" -- after attention is fused, which looks for the plain weights
target{except = "onnx"}

local BLOCK = 32

function rule.quantize_4_bits(x, w)
  tolerance(0.25)
  need(function(m) return m.w.type == "float32" or m.w.type == "float16" end, "MatMulNBits lacks the type")
  need(function(m) return m.k % BLOCK == 0 end, "a column is no whole number of blocks")
  return MatMul(x, constant(w) "k n"), function(m)
    local blocks = reshape(Transpose(w), {m.n, m.k // BLOCK, BLOCK})
    local scale = Max(ReduceMax(Abs(blocks), {-1}) / 7, 2 ^ -14) -- a block of zeros needs one too
    local steps = Round(blocks / scale) + 8
    local function every_other(first) return Slice(steps, {first}, {BLOCK}, {2}, {2}) end
    local packed = Cast(every_other(0) + every_other(1) * 16, {to = "uint8"})
    local scales = reshape(scale, {m.n, m.k // BLOCK})
    return ms.MatMulNBits(x, packed, scales, {K = m.k, N = m.n, bits = 4, block_size = BLOCK})
  end
end

local WEIGHTS = "float[32, 1] w = {" .. ("1, -2, 3, 7, "):rep(7) .. "0, 0, 0, 0}"

example.quantize_4_bits {
  name = "one block",
  before = "g (float[N, 32] x) => (y) <" .. WEIGHTS .. "> { y = MatMul(x, w) }",
  after = "g (float[N, 32] x) => (y) <" .. WEIGHTS .. [[, float seven = {7}, float least = {6.103515625e-5},
    float eight = {8}, float sixteen = {16}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2},
    int64[1] last = {-1}, int64[1] end = {32}> {
      t = Transpose(w)  blocks = Unsqueeze(t, one)  size = Abs(blocks)  largest = ReduceMax(size, last)
      step = Div(largest, seven)  scale = Max(step, least)  exact = Div(blocks, scale)  rounded = Round(exact)
      steps = Add(rounded, eight)  low = Slice(steps, zero, end, two, two)  odd = Slice(steps, one, end, two, two)
      high = Mul(odd, sixteen)  both = Add(low, high)  packed = Cast <to = 2> (both)  scales = Squeeze(scale, two)
      y = com.microsoft.MatMulNBits <K = 32, N = 1, bits = 4, block_size = 32> (x, packed, scales)
    }]],
}

example.quantize_4_bits {
  name = "a short column",
  before = "g (float[N, 2] x) => (y) <float[2, 1] w = {1, 2}> { y = MatMul(x, w) }",
}
