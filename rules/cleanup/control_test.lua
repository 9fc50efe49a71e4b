local function choosing(condition)
  return ([[g (float[N, 4] x, bool flag) => (y, z) <bool yes = {1}, bool no = {0}> {
    y, z = If(%s) <then_branch = t () => (a, b) <float c = {2}> { a = Mul(x, c)  b = Identity(x) },
                   else_branch = e () => (p, q) { p = Neg(x)  q = Abs(p) }> }]]):format(condition)
end

example.known_branch {
  name = "true",
  before = choosing "yes",
  after = "g (float[N, 4] x, bool flag) => (y, z) <float c = {2}> { y = Mul(x, c)  z = Identity(x) }",
}
example.known_branch {
  name = "false",
  before = choosing "no",
  after = "g (float[N, 4] x, bool flag) => (y, z) { y = Neg(x)  z = Abs(y) }",
}
example.known_branch {name = "an input", before = choosing "flag"}

local function looping(trips, start)
  return ([[g (float[2] x) => (y, all) <int64 n = {%d}, bool go = {1}, float[2] c = {1, 2}> {
    y, all = Loop(n, go, %s) <body = b (int64 i, bool was, float[2] v) => (bool more, float[2] w, float[2] each) {
      more = Identity(was)  w = Neg(v)  each = Abs(w) }> }]]):format(trips, start)
end

example.known_loop {
  name = "one turn",
  before = looping(1, "x"),
  after = "g (float[2] x) => (y, all) <int64[1] a = {0}> { y = Neg(x)  each = Abs(y)  all = Unsqueeze(each, a) }",
}
example.known_loop {
  name = "on constants",
  before = looping(2, "c"),
  after = [[g (float[2] x) => (y, all) <float[2] c = {1, 2}, int64[1] a = {0}> {
    w = Neg(c)  p = Abs(w)  first = Unsqueeze(p, a)  y = Neg(w)  q = Abs(y)  second = Unsqueeze(q, a)
    all = Concat <axis = 0> (first, second) }]],
}
example.known_loop {name = "several turns on an input", before = looping(3, "x")}
