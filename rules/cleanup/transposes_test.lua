local function graph(nodes)
  return "g (float[N, 2, 3] x, float[N, 3, 2] z) => (y) <float two = {2}> {" .. nodes .. "}"
end
local function flip(to, from) return ("%s = Transpose <perm = [0, 2, 1]> (%s)  "):format(to, from) end

example.cancel_transposes {
  name = "the pair is left for no_op_view",
  before = graph(flip("t", "x") .. "r = Relu(t)  p = Mul(r, two)  " .. flip("y", "p")),
  after = graph("r = Relu(x)  p = Mul(r, two)  " .. flip("t", "p") .. flip("y", "t")),
}
example.cancel_transposes {name = "it would only move", before = graph("r = Relu(z)  " .. flip("y", "r"))}

example.cancel_new_transposes {
  name = "the pair is left for no_op_view",
  before = graph(flip("t", "x") .. "p = Mul(t, two)  " .. flip("y", "p")),
  after = graph("p = Mul(x, two)  " .. flip("t", "p") .. flip("y", "t")),
}
