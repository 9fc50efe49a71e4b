local G = "g (float[B, S, 8] x, float[B, S, 8] skip, float[8] w, double[S, 8] d, double[8] dw)"

local function one(node, opset)
  return ('<ir_version: 10, opset_import: ["" : %d]> %s => (y) { y = %s }'):format(opset or 23, G, node)
end

example.rms_norm_ort {
  name = "before opset 23",
  before = one("fused.RMSNorm <epsilon = 1e-3> (x, w)", 18),
  after = one("SimplifiedLayerNormalization <epsilon = 1e-3> (x, w)", 18),
}
example.rms_norm_ort {name = "float64 has no kernel", before = one "fused.RMSNorm(d, dw)"}

example.layer_norm_ort {
  name = "an input may have any mean",
  before = one "fused.LayerNorm <epsilon = 1e-3> (x, w)",
  after = G .. [[=> (y) <int64[1] last = {-1}> {
    mean = ReduceMean(x, last)  centred = Sub(x, mean)  y = LayerNormalization <epsilon = 1e-3> (centred, w)
  }]],
}
example.layer_norm_ort {
  name = "after a projection",
  before = "g (float[S, 8] x, float[8, 8] p, float[8] w) => (y) { h = MatMul(x, p)  y = fused.LayerNorm(h, w) }",
  after = "g (float[S, 8] x, float[8, 8] p, float[8] w) => (y) { h = MatMul(x, p)  y = LayerNormalization(h, w) }",
}
example.layer_norm_ort {name = "float64 has no kernel", before = one "fused.LayerNorm(d, dw)"}

example.residual_sum_ort {
  name = "only the norm reads the sum",
  before = G .. " => (y) { sum = Add(x, skip)  y = LayerNormalization(sum, w) }",
  after = G .. " => (y) { sum = Sum(x, skip)  y = LayerNormalization(sum, w) }",
}
example.residual_sum_ort {
  name = "the sum goes on to the next layer",
  before = G .. " => (y, sum) { sum = Add(x, skip)  y = LayerNormalization(sum, w) }",
}
