-- New ops, defined by what they compute.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"
local gives, leaves, last, formula = rewriting.gives, rewriting.leaves, rewriting.last, rewriting.formula

local SWISH = [[
function op.Swish(x, attrs) return x * Sigmoid(x * attrs{beta = 1.0}.beta) end
function rule.swish(x, c) return x * Sigmoid(x * scalar(c)), fused.Swish(x, {beta = c}) end
]]

local function swish(x, y, c)
  return (("@a = Mul(%s, %s)  @s = Sigmoid(@a)  @ = Mul(%s, @s)\n"):format(x, c, x):gsub("@", y))
end
local GRAPH = "g (float[n, 4] x) => (y) <float c = {2}> {" .. swish("x", "y", "c") .. "}"

describe("a defined op", function()
  it("is saved as a local function of its name", function()
    for _, opset in ipairs { 11, 18, 24 } do
      local model = mf.decode(gives("Swish(x)", SWISH, GRAPH, { opset = opset }):bytes())
      local callee = last(model).callee
      assert.same({ "Swish", "moonfuse", 2 }, { callee.name, callee.domain, last(model).attrs.beta })
      assert.same({ opset, 4 }, { callee.body:opset(), model.graph.outputs[1].shape[2] })
    end
  end)

  it("is the reference for the check", function()
    local _, report = rewriting.rewrite(SWISH:gsub("{beta = c}", "{beta = -c}"), GRAPH)
    assert.equal(1, report.rules.swish.rejected)
  end)

  it("has instances of different attributes, types and shapes in one model", function()
    local graph = [[g (float[n, 4] x, float[3] z, double[n, 4] d) => (a, b, e, f, h)
      <float two = {2}, float three = {3}, double wide = {2}> {]] .. swish("x", "a", "two") .. swish("x", "b", "three")
      .. swish("z", "e", "two") .. swish("d", "f", "wide") .. swish("a", "h", "two") .. "}"
    local model = gives("Swish(x); Swish(x); Swish(z); Swish(d); Swish(Swish(x))", SWISH, graph)
    assert.equal("Swish Swish_2 Swish Swish_3 Swish", support.ops(mf.decode(model:bytes()).graph))
  end)

  it("takes its attributes' defaults, of any kind", function()
    local model = gives("Total(x)", [[
      function op.Total(x, attrs)
        local a = attrs{axes = {0}, how = "sum", keep = 1, by = 1.0}
        return (a.how == "sum" and ReduceSum or ReduceMax)(x, a.axes, {keepdims = a.keep}) * a.by
      end
      function rule.r(x) return ReduceMax(x, {axes = {1}}), fused.Total(x, {axes = {1}, how = "max", by = 1}) end]],
      "g (float[n, 4] x) => (y) { y = ReduceMax <axes = [1]> (x) }", { opset = 13 })
    assert.same({ axes = { 1 }, how = "max", keep = 1, by = 1 }, last(model).attrs)
  end)

  it("may read attributes that it does not declare", function()
    gives("Leaky(x)", [[function op.Leaky(x, attrs) return Max(x, x * attrs.slope) end
      function rule.r(x, a) return LeakyRelu(x, {alpha = a}), fused.Leaky(x, {slope = a}) end]],
      "g (float[n] x) => (y) { y = LeakyRelu <alpha = 0.25> (x) }")
  end)

  it("may pass its attributes on", function()
    gives("Soft(x)", [[function op.Soft(x, attrs) return Softmax(x, attrs) end
      function rule.r(x, attrs) return Exp(LogSoftmax(x, attrs)), fused.Soft(x, attrs) end]],
      "g (float[n, 3] x) => (y) { l = LogSoftmax <axis = 0> (x)  y = Exp(l) }")
  end)

  it("has several outputs, as a list or as several returns", function()
    for _, results in ipairs { "{Sin(x), Cos(x)}", "Sin(x), Cos(x)" } do
      local op = ("function op.Both(x) return %s end "):format(results)
      gives("Both(x)[2]; Both(x)",
            op .. "function rule.r(x) local y = fused.Both(x)  return {Sin(x), Cos(x)}, {y, y[2]} end",
            "g (float[n] x) => (c, s) { c = Cos(x)  s = Sin(x) }")
      gives("Both(x)[2]", op .. "function rule.r(x) return Cos(x), fused.Both(x)[2] end",
            "g (float[n] x) => (c) { c = Cos(x) }")
      gives("Both(x)", op .. "function rule.r(x) return Sin(x), fused.Both(x) end",
            "g (float[n] x) => (s) { s = Sin(x) }")
    end
  end)

  it("has optional inputs", function()
    local rules = [[
      function op.Affine(x, gain, bias) local y = gain and x * gain or x  return Relu(bias and y + bias or y) end
      function rule.r(x, gain, bias) return Relu(x * gain + bias | x * gain | x + bias), fused.Affine(x, gain,
        bias) end]]
    gives("Affine(x, w, b); Affine(x, b); Affine(x, _, w)", rules,
          [[g (float[n] x, float[n] w, float[n] b) => (p, q, r) {
      p1 = Mul(x, w)  p2 = Add(p1, b)  p = Relu(p2)  q1 = Mul(x, b)  q = Relu(q1)  r1 = Add(x, w)  r = Relu(r1) }]])
  end)

  it("sees its inputs' types and sizes", function()
    local rules = [[function op.Mean(x) return ReduceSum(x, {x.rank - 1}) / x.shape[x.rank] end
      function rule.r(x) return ReduceMean(x, {-1}), fused.Mean(x) end]]
    gives("Mean(x); Mean(z); Mean(w)", rules, [[g (float[n, 4] x, float[n, 2, 3] z, float[2, k] w) => (a, b, c)
      <int64[1] last = {-1}> { a = ReduceMean(x, last)  b = ReduceMean(z, last)  c = ReduceMean(w, last) }]])
  end)

  it("sees those of what it builds, from other defined ops too", function()
    gives("Mean(x)", [[function op.Flat(x) return Flatten(x, {axis = 0}) end
      function op.Mean(x) local flat = fused.Flat(x)  return ReduceSum(flat) / flat.shape[2] end
      function rule.r(x) return ReduceMean(x), fused.Mean(x) end]], "g (float[n, 4] x) => (y) { y = ReduceMean(x) }")
    support.raises("mine.lua:1", rewriting.rewrite, "function op.F(x) return x * (x.rank and fused.F(x).rank) end "
                   .. "function rule.r(x) return Sigmoid(x), fused.F(x) end", GRAPH)
  end)

  it("may use views and shapes", function()
    gives("Heads(Max(x, 0))", [[
      function op.Heads(x) return view(x "b s e", "b s (h d) -> b h s d", {h = 2}) end
      function rule.r(x) return Relu(view(x, "b s (2 d) -> b 2 s d")), fused.Heads(Max(x, 0)) end]],
      [[g (float[n, k, 6] x) => (y) <int64[4] to = {0, 0, 2, 3}> { r = Reshape(x, to)  t = Transpose <perm = [0, 2, 1,
        3]> (r)  y = Relu(t) }]])
  end)

  it("may stand on other defined ops, in any order, and on com.microsoft's", function()
    local rules = [[
      function rule.r(gate, up) return gate * Sigmoid(gate) * up, fused.Gated(gate, up) end
      function op.Gated(gate, up) return fused.SiLU(gate) * up end
      function op.SiLU(x) return ms.QuickGelu(x, {alpha = 1}) end]]
    local model = gives("Gated(x, z)", rules,
                        "g (float[n] x, float[n] z) => (y) { s = Sigmoid(x)  p = Mul(x, s)  y = Mul(p, z) }")
    assert.equal(2, #mf.decode(model:bytes()).functions)
  end)

  it("is not fused again inside its own body", function()
    local rules =
      "function op.SiLU(x) return x * Sigmoid(x) end function rule.r(x) return x * Sigmoid(x), fused.SiLU(x) end"
    local model = gives("SiLU(x)", rules, "g (float[n] x) => (y) { s = Sigmoid(x)  y = Mul(x, s) }", { builtin = true })
    assert.equal("Mul(input_1, Sigmoid(input_1))", formula(model.functions[1].body))
    local again = mf.decode(model:bytes())
    assert.equal(0, rewriting.engine(rules):rewrite(again).rules.r.applied)
    assert.equal(1, #mf.decode(again:bytes()).functions)
  end)

  it("is matched by later rules, and then leaves no function behind", function()
    local lower =
      'stage "lower" function rule.down(x, b) return fused.Swish(x, {beta = b}), ms.QuickGelu(x, {alpha = b}) end'
    assert.same({}, mf.decode(gives("QuickGelu(x)", SWISH .. lower, GRAPH):bytes()).functions)
    gives("Swish(x)", SWISH .. "function rule.down(x) return fused.Swish(x), x end", GRAPH)
    local saved = mf.decode(gives("Swish(x)", SWISH, GRAPH):bytes())
    rewriting.engine(SWISH .. lower):rewrite(saved)
    assert.equal("QuickGelu", support.ops(saved))
  end)

  it("joins those that a saved model has", function()
    local model = mf.decode(gives("Swish(x)", SWISH, GRAPH):bytes())
    local graph = model.graph
    local x = graph.inputs[1]
    graph:add_output(graph:add("Mul", { x, graph:add("Sigmoid", { graph:add("Mul", { x, graph:constant(3.0) }) }) }))
    local feeds = model:sample()
    local expected = model:run(feeds)
    assert.equal(1, rewriting.engine(SWISH):rewrite(model).rules.swish.applied)
    for name, found in pairs(mf.decode(model:bytes()):run(feeds)) do assert(mf.compare(expected[name], found)) end
  end)

  it("works in subgraphs and functions, and for every target", function()
    local graph = [[g (float[n] x, bool flag) => (y, z) <float c = {2}> { z = local.F(x)
      y = If(flag) <then_branch = yes () => (p) {]] .. swish("x", "p", "c")
        .. [[}, else_branch = no () => (q) { q = Neg(x) }> }
      <domain: "local"> F (v) => (w) { k = Constant <value_float = 3.0> () ]] .. swish("v", "w", "k") .. "}"
    for _, target in ipairs { "ort", "onnx", "moonfuse" } do
      local model = gives("If(flag); F(x)", SWISH, graph, { builtin = true, target = target, opset = 13 })
      assert.equal("Swish Swish", support.ops(model, "Swish"))
    end
  end)

  it("is no match where the model's opset lacks its body", function()
    leaves("function op.M(x) return domain('').Mish(x) end\n"
           .. "function rule.r(x) return x * Tanh(Softplus(x)), fused.M(x) end",
           "g (float[n] x) => (y) { s = Softplus(x)  t = Tanh(s)  y = Mul(x, t) }", { opset = 13 })
  end)

  it("may have an internal op's name, and then hides it", function()
    local model = gives("RMSNorm(x)",
                        "function op.RMSNorm(x) return x + x end function rule.r(x) return x * 2, fused.RMSNorm(x) end",
                        "g (float[n] x) => (y) <float c = {2}> { y = Mul(x, c) }", { builtin = true })
    assert.equal(1, #model.functions)
  end)

  it("may stand on internal ops, which go back to plain ops", function()
    local model = gives("Act(x)", [[function op.Act(x) return -fused.Gelu(x) end
      function rule.r(x) return -Gelu(x),
        fused.Act(x) end]], "g (float[n, k, 8] x) => (y) { e = Gelu(x)  y = Neg(e) }", { opset = 20 })
    assert.equal(1, #mf.decode(model:bytes()).functions)
    model = gives("Attend(q)", [[function op.Attend(q) return fused.SDPA(q, q, q, {scale = 1}) end
      function rule.r(q) return MatMul(Softmax(MatMul(q, view(q, "b h s d -> b h d s"))), q), fused.Attend(q) end]],
      [[g (float[n, 2, s, 4] q) => (y) { t = Transpose <perm = [0, 1, 3, 2]> (q)  x = MatMul(q, t)  p = Softmax(x)
        y = MatMul(p, q) }]])
    assert.equal("", support.ops(model, "SDPA"))
  end)

  it("cannot stand on itself", function()
    local rules = "function op.Loop(x) return fused.Loop(x) end function rule.r(x) return Sigmoid(x), fused.Loop(x) end"
    support.raises("op Loop is defined by way of itself", rewriting.rewrite, rules, GRAPH)
  end)
end)

describe("an internal op", function()
  it("goes back to plain ops where nothing lowers it", function()
    local model = rewriting.rewrite("function rule.r(x) return Gelu(x), fused.Gelu(x) end",
                                    "g (float[n, k, 8] x) => (y) { y = Gelu(x) }",
                                    { opset = 20 })
    assert.same({ "Erf", 0 }, { support.ops(model, "Erf"), #mf.decode(model:bytes()).functions })
  end)
end)
