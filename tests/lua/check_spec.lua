-- The checker's verdicts on right and wrong rules, which are in check/.
local mf = require "moonfuse"
local support = require "support"

for _, topic in ipairs { "numbers", "layouts", "attention", "lengths" } do
  describe("the checker, on " .. topic .. ",", function()
    for _, case in ipairs(require("check." .. topic)) do
      it(("has %s %s"):format(case.verdict, case.name), function()
        local options = { rules = { text = case.rule, name = "tried.lua" }, builtin = false, target = "moonfuse" }
        local outcome = mf.rewrite(mf.parse(case.graph), options).rules.tried
        local finding = outcome.rejections[1] or outcome.doubts[1]
        for _, verdict in ipairs { "applied", "rejected", "unchecked" } do
          assert.equal(verdict == case.verdict, outcome[verdict] > 0, finding and finding.text or verdict)
        end
        if case.says then assert.matches(case.says, finding.text) end
      end)
    end
  end)
end

describe("a remembered verdict", function()
  -- float16 holds no odd position past 2048.
  local rules = { name = "tried.lua", text = [[function rule.tried(n)
    local i = Range(0, n, 1)
    return Sin(Cast(-i, {to = 1})), Sin(-Cast(Cast(i, {to = "float16"}), {to = 1}))
  end]] }
  local graph = [[g (float[S] x) => (y, z) <int64 zero = {0}, int64 one = {1}, int64[1] most = {512}> {
    sizes = Shape(x) n = Gather(sizes, zero) i = Range(zero, n, one) p = Neg(i) a = Cast <to = 1> (p) y = Sin(a)
    %s }]]
  local bounded = graph:format "rest = Sub(most, sizes) z = ConstantOfShape(rest)"
  local unbounded = graph:format "z = Abs(x)"

  it("does not carry one model's bound on a length into the next model", function()
    local engine <close> = mf.engine { rules = rules, builtin = false }
    assert.equal(1, engine:rewrite(support.model(bounded)).rules.tried.applied)
    assert.equal(1, engine:rewrite(support.model(unbounded)).rules.tried.rejected)
  end)
end)

describe("docs/checks.md", function()
  it("shows a real counterexample", function()
    local model = support.model "g (float[B,S,12] x) => (y) { m = Mul(x, x) r = Sqrt(m) y = Tanh(r) }"
    local rules = { text = "function rule.tried(x) return Sqrt(x * x), x end", name = "tried.lua" }
    local outcome = mf.rewrite(model, { rules = rules, builtin = false }).rules.tried
    local page <close> = assert(io.open "docs/checks.md")
    assert.equal(outcome.rejections[1].text, (page:read("a"):match("```\n(.-)\n```"):gsub("\n", " ")))
  end)
end)
