-- What a match does to the graph, and when there is none.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"
local gives, leaves, last, formula = rewriting.gives, rewriting.leaves, rewriting.last, rewriting.formula

local TWICE = "function rule.twice(x) return -(-x), x end"
local DOUBLE = "function rule.double(x) return x + x, x * 2 end"

describe("conditions and replacement functions", function()
  local GRAPH = "g (float[n, 4] x) => (y) { y = Add(x, x) }"

  it("run in order, and all must hold", function()
    local rule = [[function rule.r(x)
      need(function(m) return m.d == %d end, "first")
      need(function(m) assert(m.d == 4) return m.x.type == "%s" end, "second")
      return x "b d" + x, x * 2 end]]
    gives("Mul(x, 2)", rule:format(4, "float32"), GRAPH)
    leaves(rule:format(5, "float32"), GRAPH)
    leaves(rule:format(4, "float16"), GRAPH)
  end)

  it("build from values, numbers, sizes and tensors, or decline", function()
    local rule = 'local mf = require "moonfuse"  function rule.r(x) return x "b d" + x, function(m) return %s end end'
    gives("Mul(x, 2)", rule:format "m.x * (m.d / 2)", GRAPH)
    gives("Mul(x, {2, 2, 2, 2})", rule:format "x * mf.tensor {2.0, 2, 2, 2}", GRAPH)
    gives("Mul({2, 2, 2, 2}, x)", rule:format "mf.tensor {2.0, 2, 2, 2} * m.x", GRAPH)
    gives("Mul(Cast(Squeeze(Add(Shape(x), {2}))), x)", rule:format "(m.b + 2) * m.x", GRAPH,
          { check = false, runs = false })
    gives("Mul(x, {2, 2, 2, 2})", rule:format "m.x * {2, 2, 2, 2}", GRAPH)
    leaves(rule:format 'nil, "not today"', GRAPH)
    leaves(rule:format "false", GRAPH)
  end)

  it("know the type and shape of what they build", function()
    local model = gives("Squeeze(Mul(Unsqueeze(x, {0}), 2), {0})", [[function rule.r(x)
      return x "b d" + x, function(m)
        local row = Unsqueeze(x, {0})
        assert(row.rank == 3 and row.shape[2] == m.b and ms.Gelu(row).type == "float32" and Swish(x).rank == nil)
        return Squeeze(row * (row.shape[3] // 2), {0})
      end
    end]], GRAPH, { opset = 13 })
    assert.is_nil(model.graph:opset "com.microsoft")
    support.raises("mine.lua:1", rewriting.rewrite,
                   "function rule.r(x) return x + x, function() while (-x).rank do end end end", GRAPH)
  end)

  it("name their file and line when they fail", function()
    local rule = "function rule.r(x)\n  return x + x, function(m)\n    return %s\n  end\nend"
    for body, message in pairs { ["m.z"] = "mine.lua:3: the pattern of rule r binds no z",
                                 ['error "boom"'] = "mine.lua:3: boom",
                                 ["Rellu(m.x)"] = "mine.lua:3: there is no op Rellu",
                                 ['"text"'] = "mine.lua:1: the replacement of rule r is a string",
                                 ["Relu(m.x, m.x)"] = "mine.lua:3: Relu takes at most 1",
                                 ["need(print)"] = "mine.lua:3: need belongs in the body" } do
      support.raises(message, rewriting.rewrite, rule:format(body), GRAPH)
    end
  end)
end)

describe("the check", function()
  local TANH = "g (float[n] x) => (y) { y = Tanh(x) }"

  it("allows a stated tolerance, and no more", function()
    local rule = "function rule.r(x) %s return Tanh(x), (Sigmoid(x * 2) * 2 - 1) * 1.001 end"
    for said, applied in pairs { [""] = 0, ["tolerance(1e-5)"] = 0, ["tolerance(1e-2)"] = 1,
                                 ['trust "it is close"'] = 1 } do
      local outcome = select(2, rewriting.rewrite(rule:format(said), TANH)).rules.r
      assert.same({ applied, 1 - applied }, { outcome.applied, outcome.rejected })
    end
  end)

  it("holds even a trusted rule to the old type and shape", function()
    for _, wrong in ipairs { 'Cast(x, {to = "int32"})', "Unsqueeze(x, {0})", "MatMul(x, 1)" } do
      local model, report = rewriting.rewrite(('function rule.r(x) trust "me" return Tanh(x), %s end'):format(wrong),
                                              TANH)
      assert.same({ "Tanh", 1 }, { support.ops(model), report.rules.r.rejected })
    end
  end)

  it("leaves a note on each expected op that is left", function()
    local _, report = rewriting.rewrite('function rule.r(x) expect("Tanh", "Tanh stays") return Tanh(-x), -Tanh(x) end',
                                        "g (float[n] x) => (y) { r = Relu(x)  y = Tanh(r) }")
    assert.matches("Tanh stays.*expected Neg.*found Relu", mf.inspect(report.notes))
  end)
end)

describe("there is no match", function()
  it("where the replacement is what it matched", function()
    local graph = "g (float[n] x, float[n] z) => (y) <float c = {2}> { a = Add(x, z)  y = Mul(a, c) }"
    leaves("function rule.r(a, b) return a + b, a + b end", graph)
    leaves("function rule.r(a, b) return a + b, b + a end", graph)
    leaves("function rule.r(a) return a * 2, function(m) return m.a * 2 end end", graph)
    leaves('function rule.r(a) return view(a, "n -> n") * 2, a * 2 end', graph)
  end)

  it("where the graph would get a cycle", function()
    local rule = [[function rule.r(x, a, b) local parts = Split(Concat(a, b, {axis = 0}) * Concat(x, x, {axis = 0}), {2,
      2})
      return {x * Relu(a), x * Tanh(b)}, {parts, parts[2]} end]]
    local graph =
      [[g (float[2] x, float[2] z) => (y) { r = Relu(z)  p = Mul(x, r)  s = Sin(%s)  t = Tanh(s)  q = Mul(x, t)
        y = Add(p, q) }]]
    leaves(rule, graph:format "p", { check = false })
    assert.matches("Split", support.ops((rewriting.rewrite(rule, graph:format "z", { check = false }))))
  end)

  local GEMM = 'function rule.r(a, b, c) return MatMul(a "m k", b "k n") + c, Gemm(a, b, c) end'
  local PRODUCT = "g (float[n, 4] a, float[4, 3] b, float[3] c) => (y, z) { p = MatMul(a, b)  y = Add(p, c)  z = %s }"

  it("where heavy work would be done twice", function()
    leaves(GEMM, PRODUCT:format "Relu(p)")
    leaves(GEMM, (PRODUCT:format "Relu(c)":gsub("%(y, z%)", "(y, p)")))
    leaves("function rule.r(x) return Log(Softmax(x)), LogSoftmax(x) end",
           "g (float[n, 4] x) => (y, z) { p = Softmax(x)  y = Log(p)  z = Relu(p) }")
    leaves("function op.Dense(a, b, c) return MatMul(a, b) + c end "
           .. "function rule.r(a, b, c) return MatMul(a, b) + c, fused.Dense(a, b, c) end", PRODUCT:format "Relu(p)")
  end)

  it("but Shape nodes are no readers", function()
    for _, opset in ipairs { 11, 18 } do
      for _, reader in ipairs { "Shape(p)", "Size(p)" } do
        local model = rewriting.rewrite(GEMM, PRODUCT:format(reader), { opset = opset })
        assert.same({ "Gemm", "" }, { support.ops(model, "Gemm"), support.ops(model, "MatMul") })
        assert.same(reader == "Size(p)" and 15 or { 5, 3 }, model:run(model:sample { sizes = { n = 5 } }).z:totable())
      end
    end
  end)

  it("and light values, or heavy ones that the replacement reads, just stay", function()
    gives("x; Relu(Neg(x))", TWICE, "g (float[n] x) => (x, z) { a = Neg(x)  b = Neg(a)  z = Relu(a) }")
    gives("Abs(x); Relu(Neg(x))", TWICE, "g (float[n] x) => (y, z) { a = Neg(x)  b = Neg(a)  y = Abs(b)  z = Relu(a) }")
    gives("Sub(MatMul(a, b), Neg(c)); Relu(MatMul(a, b))",
          "function rule.r(a, b, c) local p = MatMul(a, b)  return p + c, p - -c end", PRODUCT:format "Relu(p)")
    gives("Sub(MatMul(a, b), Neg(c)); Relu(MatMul(a, b))",
          "function rule.r(a, b, c) return MatMul(a, b) + c, MatMul(a, b) - -c end", PRODUCT:format "Relu(p)")
  end)
end)

describe("an edit", function()
  it("keeps the names of the graph's outputs", function()
    local function interface(model)
      local names = {}
      for _, value in ipairs(mf.decode(model:bytes()).graph.outputs) do names[#names + 1] = value.name end
      return table.concat(names, " ")
    end
    assert.equal("y", interface((gives("Mul(x, 2)", DOUBLE, "g (float[n] x) => (y) { y = Add(x, x) }"))))
    assert.equal("y", interface((gives("Identity(x)", TWICE, "g (float[n] x) => (y) { a = Neg(x)  y = Neg(a) }"))))
    assert.equal("y",
                 interface((gives("Relu(x)", TWICE, "g (float[n] x) => (y) { r = Relu(x)  a = Neg(r)  y = Neg(a) }"))))
    assert.equal("r y y", interface((gives("Relu(x); Identity(Relu(x)); Identity(Relu(x))", TWICE,
                                           "g (float[n] x) => (r, y, y) { r = Relu(x)  a = Neg(r)  y = Neg(a) }"))))
  end)

  it("removes what it leaves unread, but no input", function()
    local model = gives("Mul(x, 0)", "function rule.r(x, z) return x * Tanh(z) * 0, x * 0 end", [[
      g (float[4] x, float[4] z) => (y) <float c = {3}, float zero = {0}>
      { s = Mul(z, c)  t = Tanh(s)  p = Mul(x, t)  y = Mul(p, zero) }]], { check = false })
    assert.same({ 1, 1, 2 }, { model.node_count, #model.graph.initializers, #model.graph.inputs })
  end)

  it("shares a node that the graph already has", function()
    local model = gives("Mul(Reciprocal(z), x); Mul(Reciprocal(z), w)",
                        "function rule.r(x, z) return x / z, Reciprocal(z) * x end",
                        "g (float[4] x, float[4] w, float[4] z) => (a, b) { a = Div(x, z)  b = Div(w, z) }")
    assert.equal("Reciprocal Mul Mul", support.ops(model))
  end)

  it("names new nodes after the rule, apart from all others", function()
    local model = gives("Mul(Mul(double_Mul, 2), 2)", DOUBLE,
                        [[g (float[n] double_Mul) => (y) { [double] double = Add(double_Mul, double_Mul)
                          y = Add(double, double) }]])
    local first, second = last(model).inputs[1].producer, last(model)
    assert.matches("double", first.name)
    assert.matches("double", second.name)
    assert.not_equal(first.name, second.name)
  end)

  it("records the rule, in the saved file too", function()
    local model = gives("Mul(x, 2)", DOUBLE, "g (float[n] x) => (y) { y = Add(x, x) }")
    assert.equal("double", last(model).made_by)
    assert.equal("double", last(mf.decode(model:bytes())).metadata["moonfuse.rule"])
  end)

  it("gives the same bytes each time, from one engine or another", function()
    local function rewritten(engine, target)
      local model = mf.load "tests/cases/exports/llama-dynamo18/model.onnx"
      engine:rewrite(model, { target = target })
      return model:bytes()
    end
    local engine <close> = mf.engine {}
    for _, target in ipairs { "ort", "onnx", "moonfuse" } do
      local first = rewritten(engine, target)
      assert.is_true(first == rewritten(engine, target))
      assert.is_true(first == rewritten(mf.engine {}, target))
    end
  end)
end)

describe("rules go", function()
  local function branches(yes, no)
    return ([[g (float[n] x, bool flag) => (y) <float two = {2}> { outer = Neg(x)
      y = If(flag) <then_branch = yes () => (a) { %s }, else_branch = no () => (b) { %s }> }]]):format(yes, no)
  end
  local function bodies(model)
    local texts = {}
    for i, body in ipairs(last(model).subgraphs) do texts[i] = formula(body) end
    table.sort(texts)
    return texts
  end

  it("into the branches of If, which see the outer values, constants and sizes", function()
    local model = gives("If(flag)", 'function rule.r(x) return x "n" * 2, x + Expand(x, shape{n}) end',
                        branches("a = Mul(x, two)", "r = Relu(outer)  b = Mul(r, two)"))
    assert.same({ "Add(Relu(Neg(x)), Expand(Relu(Neg(x)), Shape(x)))", "Add(x, Expand(x, Shape(x)))" }, bodies(model))
  end)

  it("into a branch whose output becomes an outer value", function()
    local model = gives("If(flag)", TWICE, branches("t = Neg(x)  a = Neg(t)", "b = Relu(outer)"))
    assert.same({ "Identity(x)", "Relu(Neg(x))" }, bodies(model))
  end)

  it("not across a subgraph's border", function()
    leaves(TWICE, branches("a = Neg(outer)", "b = Relu(x)"))
  end)

  it("to an outer value that a subgraph reads", function()
    local model = gives("If(flag)", "function rule.r(x) return -x, x * -1 end",
                        branches("a = Abs(outer)", "b = Relu(outer)"))
    assert.same({ "Abs(Mul(x, -1))", "Relu(Mul(x, -1))" }, bodies(model))
  end)

  it("into Loop and Scan", function()
    local model = gives("Loop(3, _, x)", DOUBLE, [[g (float[4] x) => (y) <int64 trips = {3}> {
      y = Loop(trips, "", x) <body = step (int64 i, bool on, float[4] s) => (go, next) { go = Identity(on)
        next = Add(s, s) }> }]])
    assert.same({ "Identity(on); Mul(s, 2)" }, bodies(model))
    model = gives("Scan(x)", DOUBLE, [[g (float[n, 4] x) => (y) {
      y = Scan(x) <num_scan_inputs = 1, body = step (float[4] row) => (out) { out = Add(row, row) }> }]])
    assert.same({ "Mul(row, 2)" }, bodies(model))
  end)

  local FUNCTION = '<domain: "local"> F %s (a) => (b) { %s }'

  it("into local functions, and import there", function()
    local graph = "g (float[n] x) => (y) { y = local.F(x) }"
      .. FUNCTION:format("", "s = Sigmoid(a)  t = Mul(a, s)  b = Add(t, t)")
    local model = gives("F(x)", DOUBLE .. " function rule.r(x) return x * Sigmoid(x), ms.QuickGelu(x, {alpha = 1}) end",
                        graph)
    local body = mf.decode(model:bytes()).functions[1].body
    assert.same({ "Mul(QuickGelu(a), 2)", 1 }, { formula(body), body:opset "com.microsoft" })
  end)

  it("into a function only as far as holds for all its calls", function()
    local graph = "g (float[2] x, %s z) => (y, w) { y = local.F(x)  w = local.F(z) }"
      .. FUNCTION:format("", "b = Add(a, a)")
    assert.equal(0, select(2, rewriting.rewrite(DOUBLE, graph:format "int32[2]")).rules.double.applied)
    gives("F(x); F(z)", DOUBLE, graph:format "int32[2]", { check = false })
    local sized = 'function rule.r(x) return x "2" + x, x * 2 end'
    leaves(sized, graph:format "float[3]")
    assert.equal("Mul", support.ops(gives("F(x); F(z)", sized, graph:format "float[2]").functions[1].body))
    leaves("function rule.r(x) trust 'me' return LeakyRelu(x), Relu(x) end",
           "g (float[2] x) => (y) { y = local.F <by = 0.5> (x) }"
             .. FUNCTION:format("<by>", "b = LeakyRelu <alpha: float = @by> (a)"))
  end)
end)
