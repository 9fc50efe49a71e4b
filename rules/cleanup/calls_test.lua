local function calling(op)
  return ([[
    g (float[N, 4] x) => (y) { y = local.Outer(x) }
    <domain: "local"> Outer (a) => (c) { b = Neg(a)  c = local.Inner(b) }
    <domain: "local"> Inner (a) => (b) { b = %s(a) }]]):format(op)
end

example.inline_attention {
  name = "a Softmax two calls down",
  before = calling "Softmax",
  after = "g (float[N, 4] x) => (y) { b = Neg(x)  y = Softmax(b) }",
}
example.inline_attention {name = "other functions stay", before = calling "Relu"}

example.inline_norms {
  name = "a function that holds a raised norm",
  before = [[
    g (float[N, 8] x, float[8] gain) => (y) { y = local.Norm(x, gain) }
    <domain: "local"> Norm (a, b) => (c) { c = fused.RMSNorm(a, b) }]],
  after = "g (float[N, 8] x, float[8] gain) => (y) { y = fused.RMSNorm(x, gain) }",
}
