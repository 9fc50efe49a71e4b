local G = "g (float[B, S, 8] x, float[B, S, 8] skip, float[8] w, float[8, 8] m, double[S, 8] d, double[8] dw)"

example.skip_rms_norm_ort {
  name = "the sum goes on to the next layer",
  before = G .. " => (y, sum) { sum = Add(x, skip)  y = fused.RMSNorm <epsilon = 1e-3> (sum, w) }",
  after = G .. [[ => (y, sum) {
    y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 1e-3> (x, skip, w)
  }]],
}
example.skip_rms_norm_ort {
  name = "the sum broadcasts",
  before = G .. " => (y) { sum = Add(x, w)  y = fused.RMSNorm(sum, w) }",
}

local BLOCK = G .. " => (y) { n = LayerNormalization(skip, w)  p = MatMul(x, m)  "

example.skip_layer_norm_ort {
  name = "a projection and its bias, added to a normalized stream",
  before = BLOCK .. "a = Add(p, w)  sum = Add(a, n)  y = fused.LayerNorm <epsilon = 1e-3> (sum, w, w) }",
  after = BLOCK .. "y = com.microsoft.SkipLayerNormalization <epsilon = 1e-3> (p, n, w, w, w) }",
}
example.skip_layer_norm_ort {
  name = "the stream is not normalized",
  before = BLOCK .. "sum = Add(p, skip)  y = fused.LayerNorm(sum, w, w) }",
}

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
  name = "without a bias",
  before = one "fused.LayerNorm <epsilon = 1e-3> (x, w)",
  after = one "LayerNormalization <epsilon = 1e-3> (x, w)",
}
example.layer_norm_ort {name = "float64 has no kernel", before = one "fused.LayerNorm(d, dw)"}
