-- A save refuses what edits have made invalid, and lets through what the file already had.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"

local function refusal(model)
  local ok, why = pcall(model.bytes, model)
  assert.is_false(ok)
  return why
end

describe("saving", function()
  it("refuses an op that the opset lacks", function()
    local model <close> = support.model("g (float[2] x) => (y) { y = Gelu(x) }", 20)
    model:set_opset("", 17)
    assert.matches('Gelu "y": opset 17 of "" has no such op', refusal(model))
  end)

  it("refuses an op that only onnxruntime has at that opset", function()
    local model <close> = support.model("g (float[2] x) => (y) { y = LayerNormalization(x, x) }", 17)
    model:set_opset("", 14)
    assert.matches("opset 14 .* no such op", refusal(model))
  end)

  it("refuses a node in the spelling of another opset", function()
    local model <close> = support.model("g (float[2] x) => (y) { y = ReduceMax <axes = [0]> (x) }", 17)
    model:set_opset("", 18)
    assert.matches('has no attribute "axes"', refusal(model))
  end)

  it("refuses an internal op that a rule has left, unless the target runs it", function()
    local rules = [[
      function rule.expand_sdpa(x) return Celu(x), x end
      function rule.r(q, k, v) trust "a test" return Sum(q, k, v), fused.SDPA(q, k, v) end]]
    local graph = "g (float[1, 1, 2, 2] q) => (y) { y = Sum(q, q, q) }"
    assert.matches("rule r: SDPA .* internal op", refusal((rewriting.rewrite(rules, graph, { target = "onnx" }))))
    assert.equal(1, mf.decode(rewriting.rewrite(rules, graph, { target = "moonfuse" }):bytes()).node_count)
  end)

  it("keeps an op that was not valid in the file", function()
    local model <close> = support.model("g (float[2] x) => (y) { t = Identity(x)  y = Gelu(t) }", 17)
    mf.rewrite(model)
    assert.equal("Gelu(x)", rewriting.formula(mf.decode(model:bytes()).graph))
  end)
end)

describe("a replacement", function()
  it("has the outputs that its op requires, read or not", function()
    local rules = [[function rule.r(x, n)
      trust "a test"
      return Mul(x, n), ms.RemovePadding(x, n)
    end]]
    local model = rewriting.rewrite(rules, "g (float[1, 2, 2] x, float[1] n) => (y) { y = Mul(x, n) }")
    local outputs = rewriting.last(mf.decode(model:bytes())).outputs
    assert(#outputs == 4 and outputs[2] and outputs[3] and outputs[4])
  end)

  it("keeps all the outputs of an op that only the model knows", function()
    local rules = [[function rule.r(x)
      trust "a test"
      local acme = domain "com.acme"
      return acme.Pair(Identity(x)), acme.Pair(x)
    end]]
    local model = rewriting.rewrite(rules, "g (float[2] x) => (y) { t = Identity(x)  y, unread = com.acme.Pair(t) }")
    assert.equal("Pair(x)", rewriting.formula(model.graph))
    assert.equal(2, #rewriting.last(model).outputs)
  end)

  it("keeps the statistics of a BatchNormalization in training", function()
    local rules = [[function rule.r(x, s, attrs)
      trust "a test"
      return BatchNormalization(Identity(x), s, s, s, s, attrs), BatchNormalization(x, s, s, s, s, attrs)
    end]]
    local model = rewriting.rewrite(rules, [[g (float[3, 2] x, float[2] s) => (y) {
      t = Identity(x)  y, mean, variance = BatchNormalization <training_mode = 1> (t, s, s, s, s) }]])
    assert.equal("BatchNormalization(x, s, s, s, s)", rewriting.formula(model.graph))
    assert.equal(3, #rewriting.last(model).outputs)
  end)
end)
