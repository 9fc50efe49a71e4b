local G = "g (float[N, 8] x, float[8] gain) => (y)"

local function norm(axis)
  return G .. ([[<int64[1] axis = {%d}, float two = {2}, float epsilon = {1e-6}> {
    square = Pow(x, two)  mean = ReduceMean(square, axis)  a = Add(mean, epsilon)
    root = Sqrt(a)  factor = Reciprocal(root)  b = Mul(x, factor)  y = Mul(gain, b)
  }]]):format(axis)
end

example.rms_norm {name = "Llama's", before = norm(-1), after = G .. "{ y = fused.RMSNorm <epsilon = 1e-6> (x, gain) }"}
example.rms_norm {name = "over another axis", before = norm(0)}
