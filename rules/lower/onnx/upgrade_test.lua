local function graph(opset, nodes)
  return ('<ir_version: 10, opset_import: ["" : %d]> g (float[N, 3, 4] x) => (y) %s'):format(opset, nodes)
end

example.upgrade_opset {
  name = "axes become an input",
  before = graph(13, "{ y = ReduceMean <axes = [1]> (x) }"),
  after = graph(23, "<int64[1] axes = {1}> { y = ReduceMean(x, axes) }"),
}

example.upgrade_opset {
  name = "Softmax used to flatten",
  before = graph(11, "{ y = Softmax(x) }"),
  after = graph(23,
                "{ flat = Flatten(x)  p = Softmax(flat)  sizes = Shape(x)  y = Reshape <allowzero = 1> (p, sizes) }"),
}

example.upgrade_opset {
  name = "one node that cannot move keeps the model as it is",
  before = graph(13, "{ a = RandomNormalLike(x)  y = ReduceMean <axes = [1]> (a) }"),
}
