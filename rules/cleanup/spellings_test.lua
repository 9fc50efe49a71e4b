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
