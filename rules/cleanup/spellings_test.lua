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
