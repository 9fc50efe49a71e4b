local function graph(opset, nodes)
  return ([[<ir_version: 10, opset_import: ["" : %d]>
    g (float[N, 3, 4] x, float[4] w) => (y, z) %s]]):format(opset, nodes:gsub("}$", " z = fused.RMSNorm(x, w) }"))
end

example.upgrade_opset {
  name = "axes become an input",
  target = "onnx",
  before = graph(13, "{ y = ReduceMean <axes = [1]> (x) }"),
  after = graph(23, "<int64[1] axes = {1}> { y = ReduceMean(x, axes) }"),
}

example.upgrade_opset {
  name = "Softmax used to flatten",
  target = "onnx",
  before = graph(11, "{ y = Softmax(x) }"),
  after = graph(23,
                "{ flat = Flatten(x)  p = Softmax(flat)  sizes = Shape(x)  y = Reshape <allowzero = 1> (p, sizes) }"),
}

example.upgrade_opset {
  name = "one node that cannot move keeps the model as it is",
  target = "onnx",
  before = graph(13, "{ a = RandomNormalLike(x)  y = ReduceMean <axes = [1]> (a) }"),
}
example.upgrade_opset {name = "Elu would leave the GPU", target = "onnx", before = graph(13, "{ y = Elu(x) }")}
example.upgrade_opset {name = "ort keeps the opset", before = graph(13, "{ y = ReduceMean <axes = [1]> (x) }")}

example.upgrade_opset {
  name = "nothing needs a newer opset",
  target = "onnx",
  before = '<ir_version: 10, opset_import: ["" : 13]> g (float[N] x) => (y) { y = ReduceMean <axes = [0]> (x) }',
}

example.report_foreign_ops {
  name = "the op stays",
  target = "onnx",
  before = "g (float[N] x) => (y) { y = com.microsoft.QuickGelu(x) }",
}
