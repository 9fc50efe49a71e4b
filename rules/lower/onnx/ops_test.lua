local function graph(type, node)
  return ("g (%s[8, 8] h, %s[8] w) => (y) { x = MatMul(h, h)  y = %s }"):format(type, type, node)
end

local function lowers(rule_name, internal, standard)
  example[rule_name] {name = "float32", before = graph("float", internal), after = graph("float", standard)}
  example[rule_name] {name = "float64 has no kernel", before = graph("double", internal)}
end

lowers("rms_norm_onnx", "fused.RMSNorm <epsilon = 1e-3> (x, w)", "RMSNormalization <epsilon = 1e-3> (x, w)")
lowers("layer_norm_onnx", "fused.LayerNorm <epsilon = 1e-3> (x, w, w)", "LayerNormalization <epsilon = 1e-3> (x, w, w)")
lowers("gelu_onnx", 'fused.Gelu <approximate = "tanh"> (x)', 'Gelu <approximate = "tanh"> (x)')
