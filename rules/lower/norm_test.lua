local G = "g (float[B, S, 8] x, float[B, S, 8] skip, float[8] w, double[S, 8] d, double[8] dw)"

local function one(node, opset)
  return ('<ir_version: 10, opset_import: ["" : %d]> %s => (y) { y = %s }'):format(opset or 23, G, node)
end

example.rms_norm_onnx {
  name = "from opset 23",
  before = one "fused.RMSNorm <epsilon = 1e-3> (x, w)",
  after = one "RMSNormalization <epsilon = 1e-3> (x, w)",
}
example.rms_norm_onnx {name = "before opset 23", before = one("fused.RMSNorm(x, w)", 18)}
example.rms_norm_onnx {name = "float64 has no kernel", before = one "fused.RMSNorm(d, dw)"}

local CENTRED = G .. [[=> (y) <int64[1] last = {-1}> {
  mean = ReduceMean(x, last)  centred = Sub(x, mean)  y = fused.LayerNorm <epsilon = 1e-3> (centred, w, w)
}]]

example.centre_layer_norm {
  name = "any mean",
  before = one "fused.LayerNorm <epsilon = 1e-3> (x, w, w)",
  after = CENTRED,
}
example.centre_layer_norm {name = "only once", before = CENTRED}

example.layer_norm_onnx {
  name = "from opset 17",
  before = one "fused.LayerNorm <epsilon = 1e-3> (x, w, w)",
  after = one "LayerNormalization <epsilon = 1e-3> (x, w, w)",
}
example.layer_norm_onnx {
  name = "the gain may be wider than x",
  before = "g (float[2, D] x, float[8] w) => (y) { y = fused.LayerNorm(x, w) }",
}
example.layer_norm_onnx {name = "before opset 17", before = one("fused.LayerNorm(x, w)", 16)}
example.layer_norm_onnx {name = "float64 has no kernel", before = one "fused.LayerNorm(d, dw)"}

example.residual_sum_ort {
  name = "only the norm reads the sum",
  before = G .. " => (y) { sum = Add(x, skip)  y = LayerNormalization(sum, w) }",
  after = G .. " => (y) { sum = Sum(x, skip)  y = LayerNormalization(sum, w) }",
}
example.residual_sum_ort {
  name = "the sum goes on to the next layer",
  before = G .. " => (y, sum) { sum = Add(x, skip)  y = LayerNormalization(sum, w) }",
}

example.skip_rms_norm {
  name = "the sum goes on to the next layer",
  before = G .. " => (y, sum) { sum = Add(x, skip)  y = fused.RMSNorm <epsilon = 1e-3> (sum, w) }",
  after = G .. [[ => (y, sum) {
    y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 1e-3> (x, skip, w)
  }]],
}
example.skip_rms_norm {
  name = "the sum broadcasts",
  before = G .. " => (y) { sum = Add(x, w)  y = fused.RMSNorm(sum, w) }",
}

example.skip_layer_norm {
  name = "only the norm reads the sum",
  before = G .. " => (y) { sum = Add(x, skip)  y = LayerNormalization <epsilon = 1e-3> (sum, w, w) }",
  after = G .. " => (y) { y = com.microsoft.SkipLayerNormalization <epsilon = 1e-3> (x, skip, w, w) }",
}
example.skip_layer_norm {
  name = "the sum broadcasts",
  before = G .. " => (y) { sum = Add(x, w)  y = fused.LayerNorm(sum, w) }",
}
example.skip_layer_norm {
  name = "a shared sum in float32",
  before = G .. " => (y, sum) { sum = Add(x, skip)  y = LayerNormalization(sum, w) }",
}
