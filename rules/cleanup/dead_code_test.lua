example.dead_code {
  name = "a chain that nothing reads",
  before = "g (float[N] x) => (y) { a = Neg(x)  b = Exp(a)  y = Relu(x) }",
  after = "g (float[N] x) => (y) { y = Relu(x) }",
}

example.dead_code {
  name = "one of two outputs is read",
  before = "g (float[4] x) => (y) { a, y = Split <num_outputs = 2> (x) }",
}

example.dead_code {
  name = "only a subgraph reads it",
  before = [[
    g (float[N] x, bool flag) => (y) {
      a = Neg(x)
      y = If(flag) <then_branch = yes () => (b) { b = Relu(a) }, else_branch = no () => (c) { c = Relu(x) }>
    }]],
}

example.dead_code {
  name = "an unknown op may have effects",
  before = "g (float[N] x) => (y) { a = acme.Print(x)  y = Relu(x) }",
}
