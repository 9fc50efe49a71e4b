-- Functions as attributes, calls of subgraphs, replay and decline.
local rewriting = require "rewriting"
local support = require "support"
local gives, leaves, last, formula = rewriting.gives, rewriting.leaves, rewriting.last, rewriting.formula

local function example(comment) return support.read("docs/rules.md"):match("```lua\n(%-%- " .. comment .. ".-)```") end

describe("a function as an attribute", function()
  local SUM = "g (float[n] x) => (y) { y = ReduceSumSquare <keepdims = 0> (x) }"

  it("becomes a subgraph, as docs/rules.md says", function()
    local branches = last(gives("If(Equal(Size(x), 0))", example "Sum only where", SUM)).attrs
    assert.equal("Identity(0)", formula(branches.then_branch))
    assert.equal("ReduceSum(Mul(x, x))", formula(branches.else_branch))
  end)

  it("reads what is built outside it, which the graph may have already", function()
    local model = gives("If(Equal(Size(x), 0)); Abs(x)", [[function rule.r(x)
      local size = Abs(x)
      return ReduceSumSquare(x "n", {keepdims = 0}), If(Equal(Size(x), 0), {
        then_branch = function() return ReduceSum(size, {keepdims = 0}) end,
        else_branch = function() return ReduceSum(reshape(size * size, {1, n}), {keepdims = 0}) end})
    end]], "g (float[n] x) => (y, z) { y = ReduceSumSquare <keepdims = 0> (x)  z = Abs(x) }")
    assert.equal(1, last(model).attrs.then_branch.node_count)
    assert.equal(model.graph.outputs[2], last(model).attrs.then_branch.outputs[1].producer.inputs[1])
  end)

  it("has typed parameters and several results, and may hold another", function()
    gives("Loop(3, _, x, x)[2]", [[function rule.r(x)
      return x "n" * 4, Loop(constant(3, "int64"), nil, x, x, {body = function(turn, goes_on, one, sum)
        return goes_on, one, If(Less(turn, 5), {then_branch = function() return sum + one * 1 end,
                                                else_branch = function() return sum end})
      end})[2]
    end]], "g (float[n] x) => (y) <float four = {4}> { y = Mul(x, four) }")
  end)

  it("leaves no reader behind if the rewrite is rejected", function()
    local model, report = rewriting.rewrite([[function rule.r(x)
      return ReduceSumSquare(x, {keepdims = 0}), If(Equal(Size(x), 0), {
        then_branch = function() return 0 end, else_branch = function() return ReduceSum(x, {keepdims = 0}) end})
    end]], SUM)
    assert.same({1, 1, 1}, {report.rules.r.rejected, model.node_count, #model.graph.inputs[1].readers})
  end)

  it("must return something, and has no place in a pattern", function()
    support.raises("mine.lua:1: the function then_branch returns nothing", rewriting.engine,
                   "function rule.r(x) return -x, If(x, {then_branch = function() end}) end")
    support.raises("an attribute is a literal or a parameter", rewriting.engine,
                   "function rule.r(x, a) return If(x, {then_branch = function() return x end, else_branch = a}),x end")
  end)
end)

describe("a matched subgraph", function()
  local IF = [[g (bool c, float[n] x) => (y) { d = Not(c)
    y = If(d) <then_branch = t () => (a) <float two = {2}> { a = Mul(x, two) },
               else_branch = e () => (b) { b = Neg(x) }> }]]

  it("is passed on", function()
    local model = gives("If(c)", [[function rule.r(c, yes, no)
      return If(Not(c), {then_branch = yes, else_branch = no}), If(c, {then_branch = no, else_branch = yes}) end]], IF)
    assert.equal("Mul(x, 2)", formula(last(model).attrs.else_branch))
  end)

  it("can be called", function()
    gives("Where(Not(c), Mul(x, 2), Neg(x))", [[function rule.r(c, attrs)
      return If(c, attrs), function(m) return Where(c, m.attrs.then_branch(), m.attrs.else_branch()) end end]], IF)
  end)
end)

describe("replay", function()
  it("does the matched ops again, as docs/rules.md says", function()
    gives("Neg(Unsqueeze(Transpose(x), {0}))", example "Negate after the views",
          "g (float[n, 4] x) => (y) <int64[1] a = {0}> { m = Neg(x)  t = Transpose(m)  y = Unsqueeze(t, a) }")
  end)
end)

describe("decline", function()
  local GRAPH = "g (float[n] x) => (y) { y = Add(x, x) }"

  it("gives up the match from a helper, and explain names its line", function()
    local rule = [[local function size(x)
      return math.type(x.shape[1]) and x.shape[1] or decline "the size varies"
    end
    function rule.r(x) return x + x, function(m) return x * (2 * size(m.x) / size(m.x)) end end]]
    leaves(rule, GRAPH)
    gives("Mul(x, 2)", rule, (GRAPH:gsub("%[n%]", "[3]")))
    local miss = rewriting.engine(rule):rewrite(support.model(GRAPH), {explain = "r"}).rules.r.misses[1]
    assert.same({"the size varies", 2}, {miss.text, miss.line})
  end)

  it("is an error where there is no match", function()
    support.raises("mine.lua:1: decline belongs", rewriting.engine, "function rule.r(x) decline 'no' end")
    support.raises("there is no match to decline: no", rewriting.rewrite, "function pass.p() decline 'no' end", GRAPH)
  end)
end)
