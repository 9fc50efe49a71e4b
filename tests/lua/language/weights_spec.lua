-- Replacements that compute new weights.
local rewriting = require "rewriting"
local support = require "support"

describe("new weights", function()
  local conv_norm = support.read("docs/rules.md"):match "```lua\n(%-%- A norm with fixed statistics.-)```"

  for _, inputs in ipairs { "x, w", "x, w, b" } do
    it("fold a norm into Conv(" .. inputs .. "), as docs/rules.md says", function()
      local graph = ([[g (float[N, 2, 4, 4] x) => (y)
        <float[2, 2, 1, 1] w = {1, 2, 3, 4}, float[2] b = {1, -1}, float[2] s = {2, 3}, float[2] v = {4, 9}> {
        c = Conv <strides = [2, 2]> (%s)  y = BatchNormalization <momentum = 0.99> (c, s, b, s, v) }]]):format(inputs)
      local model, report = rewriting.rewrite(conv_norm, graph, { builtin = true })
      assert.equal(1, report.rules.conv_norm.applied)
      assert.equal(1, model.graph.node_count)
    end)
  end

  it("may come from arithmetic on tensors", function()
    rewriting.gives("Mul(x, Div(Neg({2, 4}), 2))",
      "function rule.r(x, w) return x * constant(w) / -2, function(m) return m.x * (-m.w.tensor / 2) end end",
      "g (float[2] x) => (y) <float[2] w = {2, 4}, float c = {-2}> { a = Mul(x, w)  y = Div(a, c) }")
  end)
end)
