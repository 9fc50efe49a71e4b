local function chosen(x_shape)
  return ([[g (bool[N] keep, float[%s] x, float[M, N] like) => (y) {
    sizes = Shape(like)
    fill = ConstantOfShape <value = float[1] {-9}> (sizes)
    y = Where(keep, x, fill)
  }]]):format(x_shape)
end

example.where_spread_number {
  name = "the other choice has the whole shape",
  before = chosen "M, N",
  after = "g (bool[N] keep, float[M, N] x, float[M, N] like) => (y) <float fill = {-9}> { y = Where(keep, x, fill) }",
}

example.where_spread_number {name = "only the number has the whole shape", before = chosen "N"}

local function spread(sizes, rest)
  return ("g (float[3] x, float[2, 3] z, bool[3] c) => (y) <int64[3] s = {%s}> { %s }"):format(sizes, rest)
end

example.needless_expand {
  name = "the other operand has the shape",
  before = "g (float[3] x, float[N, 3] z) => (y) { s = Shape(z)  e = Expand(x, s)  y = Sub(z, e) }",
  after = "g (float[3] x, float[N, 3] z) => (y) { y = Sub(z, x) }",
}
example.needless_expand {name = "it adds an axis", before = spread("4, 2, 3", "e = Expand(x, s)  y = Sub(z, e)")}

example.negated_choice {
  name = "one reader",
  before = spread("1, 1, 1", "n = Not(c)  y = Where(n, x, z)"),
  after = spread("1, 1, 1", "y = Where(c, z, x)"),
}

local function indexed(indices, nodes)
  return ("g (float[2, 2, 3] x, float[2, 2, 3] z) => (y) <%s> { %s  y = Abs(r) }"):format(indices, nodes)
end

example.gather_everything {
  name = "in order",
  before = indexed("int64[4, 2] i = {0, 0, 0, 1, 1, 0, 1, 1}", "r = GatherND(x, i)"),
  after = indexed("int64[2] s = {4, 3}", "r = Reshape(x, s)"),
}
example.gather_everything {
  name = "in another order",
  before = indexed("int64[4, 2] i = {0, 0, 1, 0, 0, 1, 1, 1}", "r = GatherND(x, i)"),
}

example.scatter_everything {
  name = "stored positions",
  before = indexed("int64[2, 1] i = {0, 1}", "r = ScatterND(x, i, z)"),
  after = "g (float[2, 2, 3] x, float[2, 2, 3] z) => (y) { y = Abs(z) }",
}
example.scatter_everything {name = "reversed", before = indexed("int64[2, 1] i = {1, 0}", "r = ScatterND(x, i, z)")}

local function overwritten(length)
  return ([[g (float[N, 3] x, float[M, 3] other) => (y) <int64 zero = {0}, int64 one = {1}, int64[1] last = {-1}> {
    z = Neg(%s)  s = Shape(z)  n = Gather(s, zero)  c = Range(zero, n, one)  i = Unsqueeze(c, last)
    r = ScatterND(x, i, z)  y = Abs(r)
  }]]):format(length)
end

example.scatter_everything {
  name = "counted positions",
  before = overwritten "x",
  after = "g (float[N, 3] x, float[M, 3] other) => (y) { z = Neg(x)  y = Abs(z) }",
}
example.scatter_everything {name = "perhaps only the first rows", before = overwritten "other"}
