-- Standard ops that fall back to their definitions at older opsets.
local rewriting = require "rewriting"

describe("a standard op that the opset lacks", function()
  local ERF = [[g (float[N,4] x) => (y) <float root = {1.41421356}, float one = {1}, float half = {0.5}> {
    a = Div(x, root)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  g = Mul(d, half)  y = Relu(g) }]]

  it("matches its spellings, and can be part of a new op", function()
    local rules = [[function op.Rectified(x) return Relu(Gelu(x)) end
                    function rule.r(x) return Relu(Gelu(x)), fused.Rectified(x) end]]
    rewriting.gives("Rectified(x)", rules, ERF, { opset = 14, builtin = true })
  end)

  it("is built as its definition", function()
    local rules, graph = "function rule.r(a, b) return GreaterOrEqual(a, b) | Not(Less(a, b)), LessOrEqual(b, a) end",
                         "g (int64[N] a, int64[N] b) => (y) { less = Less(a, b)  y = Not(less) }"
    rewriting.gives("Or(Less(b, a), Equal(b, a))", rules, graph, { opset = 11 })
    rewriting.gives("LessOrEqual(b, a)", rules, graph, { opset = 17 })
  end)

  it("keeps a norm's epsilon", function()
    local rules = [[function op.Norm(x, gain) return Relu(RMSNormalization(x, gain, {epsilon = 0.5})) end
                    function rule.r(x, g) return Relu(RMSNormalization(x, g, {epsilon = 0.5})), fused.Norm(x, g) end]]
    rewriting.gives("Norm(x, gain)", rules, [[g (float[N,4] x, float[4] gain) => (y) <float e = {0.5}> {
      s = Mul(x, x)  m = ReduceMean <axes = [-1]> (s)  a = Add(m, e)  r = Sqrt(a)  d = Div(x, r)  n = Mul(d, gain)
      y = Relu(n) }]], { opset = 14, builtin = true })
  end)
end)
