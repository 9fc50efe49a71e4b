local G = "g (float[A, B, 6] x) => (y) <int64[4] heads = {0, 0, 2, 3}>"

example.merge_views {
  name = "two Transposes are one",
  before = G .. "{ a = Transpose <perm = [1, 0, 2]> (x)  y = Transpose <perm = [0, 2, 1]> (a) }",
  after = G .. "{ y = Transpose <perm = [1, 2, 0]> (x) }",
}

example.merge_views {
  name = "splitting heads takes both nodes",
  before = G .. "{ a = Reshape(x, heads)  y = Transpose <perm = [0, 2, 1, 3]> (a) }",
}

example.merge_views {
  name = "before opset 14, one Reshape would misread a size of 0",
  before = '<ir_version: 8, opset_import: ["" : 13]>' .. G:gsub(">$", ", int64[1] front = {0}>")
      .. "{ a = Reshape(x, heads)  y = Unsqueeze(a, front) }",
}

example.merge_views {
  name = "sizes that go through a view whose axes are not known",
  before = "g (float[A, B] x, int64[1] axes) => (y) { n = Shape(x)  a = Flatten(n)  y = Squeeze(a, axes) }",
  after = "g (float[A, B] x, int64[1] axes) => (y) <int64[1] s = {-1}> { n = Shape(x)  y = Reshape(n, s) }",
}

example.transpose_as_reshape {
  name = "an axis of size 1",
  before = "g (float[1, 2, 3] x) => (y) { y = Transpose <perm = [1, 0, 2]> (x) }",
  after = "g (float[1, 2, 3] x) => (y) <int64[3] s = {2, 1, 3}> { y = Reshape(x, s) }",
}
example.transpose_as_reshape {name = "two others", before = "g (float[1, 2, 3] x) => (y) { y = Transpose(x) }"}
example.transpose_as_reshape {name = "an unknown rank", before = "g (float[] x) => (y) { y = Transpose(x) }"}
