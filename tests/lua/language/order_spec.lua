-- Stages, targets, passes and the order of rules; and rules that never end.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"
local gives, leaves, raises = rewriting.gives, rewriting.leaves, support.raises

local RELU = "g (float[n] x) => (y) { y = Relu(x) }"

-- A rule that turns one op into another, which no check would pass.
local function turn(from, to, name)
  return ('function rule.%s(x) trust "a marker" return %s(x), %s(x) end\n'):format(name or from .. "_" .. to, from, to)
end

local function ends_as(rules, options)
  return support.ops((rewriting.rewrite(rules, RELU, options)))
end

describe("stages", function()
  local STAGES = { "cleanup", "raise", "absorb", "lower", "finish" }
  local function staged(stage, rule) return ('stage "%s" %s'):format(stage, rule) end

  it("run in their order, whatever the written one", function()
    for i = 2, #STAGES do
      assert.equal("Sin", ends_as(staged(STAGES[i], turn("Relu", "Cos")) .. staged(STAGES[i - 1], turn("Relu", "Sin"))))
    end
  end)

  it("do not come back, but for clean-up", function()
    assert.equal("Sin", ends_as(staged("raise", turn("Sin", "Cos")) .. staged("absorb", turn("Relu", "Sin"))))
    for i = 2, #STAGES do
      assert.equal("Cos", ends_as(staged("cleanup", turn("Sin", "Cos")) .. staged(STAGES[i], turn("Relu", "Sin"))))
    end
  end)

  it("have the rules without one before them, and again up to lowering", function()
    assert.equal("Sin", ends_as(turn("Relu", "Sin") .. staged("cleanup", turn("Relu", "Cos"))))
    for i, stage in ipairs(STAGES) do
      assert.equal(i <= 3 and "Cos" or "Sin", ends_as(turn("Sin", "Cos") .. staged(stage, turn("Relu", "Sin"))))
    end
  end)

  it("go by written order, and each runs to its end", function()
    assert.equal("Sin", ends_as(turn("Relu", "Sin") .. turn("Relu", "Cos")))
    assert.equal("Tan", ends_as(turn("Cos", "Tan") .. turn("Sin", "Cos") .. turn("Relu", "Sin") .. turn("Cos", "Abs")))
  end)

  it("meet the last node first, so the longest match wins", function()
    gives("Abs(x)", "function rule.r(x) return Relu(Abs(x)) | Abs(Abs(x)), Abs(x) end",
          "g (float[n] x) => (y) { a = Abs(x)  b = Abs(a)  c = Relu(b)  y = Abs(c) }")
  end)
end)

describe("users' rules", function()
  local IDENTITY = "g (float[n] x) => (y) { a = Identity(x)  y = Relu(a) }"

  it("come before the built-in ones of their stage", function()
    gives("Relu(Neg(Neg(x)))", 'stage "cleanup" function rule.r(x) return Identity(x), -(-x) end', IDENTITY,
          { builtin = true })
  end)

  it("replace a built-in one of their name", function()
    local graph = "g (float[n] x) => (y) <float one = {1}> { a = Mul(x, one)  y = Relu(a) }"
    gives("Relu(x)", "", graph, { builtin = true })
    local _, report = gives("Relu(Mul(x, 1))", turn("Sin", "Cos", "no_op_arithmetic"), graph, { builtin = true })
    assert.equal("mine.lua", report.rules.no_op_arithmetic.file)
  end)
end)

describe("a target", function()
  it("runs its parent's rules, and inherits its ops, types and preferences", function()
    local rules = [[
      target.npu = {parent = "onnx", ops = {Sin = true, Cos = {"float16"}}, prefers = {tile = 8}}
      target.small = {parent = "npu", types = {"int8"}}
      target.smallest = {parent = "small", ops = {Sin = false}}
      target{has = "Sin"}
      function pass.ask()
        assert(target.prefers.tile == 8 and target.allows("Cos", "float16") and not target.allows("Cos", "float32"))
        assert(target.allows("Sin", "float32") == (target.name == "npu") and not target.allows "Tan")
      end
    ]] .. turn("Relu", "Sin") .. ' target "small" ' .. turn("Sin", "Cos") .. ' target{except = "npu"} '
       .. turn("Relu", "Tan", "other")
    for target, op in pairs { npu = "Sin", small = "Cos", smallest = "Relu", onnx = "Tan" } do
      assert.equal(op, ends_as(rules, { target = target }))
    end
  end)

  it("is refused where its record is wrong", function()
    raises('there is no target "ortt"; did you mean', ends_as, 'target.npu = {parent = "ortt"}')
    raises("a target has no field op", ends_as, "target.npu = {op = {}}")
    raises("true, false or a list of types", ends_as, 'target.npu = {ops = {"Gelu"}}')
    raises("its own ancestor", ends_as, 'target.npu = {parent = "ort"} target.ort = {parent = "npu"}')
    raises("known only in a condition", ends_as, "print(target.name)")
  end)

  it("governs the rest of its file", function()
    local rules = turn("Relu", "Sin") .. 'target("ort", "npu") ' .. turn("Sin", "Cos") .. 'target{except = "ort"} '
      .. turn("Sin", "Tan")
    for target, op in pairs { ort = "Cos", npu = "Cos", onnx = "Tan", moonfuse = "Tan" } do
      assert.equal(op, ends_as(rules, { target = target }))
    end
    assert.equal("Cos", ends_as(rules))
    raises('there is no target "npv"', ends_as, rules, { target = "npv" })
  end)

  it("and a stage end with the file", function()
    local model = support.model(RELU)
    mf.rewrite(model, { builtin = false, rules = {
      { text = 'stage "raise" ' .. turn("Relu", "Cos") .. ' target "onnx"' }, { text = turn("Relu", "Sin") } } })
    assert.equal("Sin", support.ops(model))
  end)
end)

describe("a pass", function()
  it("runs once, at its place, and rules then see what it made", function()
    local pass = [[function pass.swap(model)
      for node in model:nodes() do
        note("saw " .. node.op, node)
        node.outputs[1]:replace_with(node.graph:add("Cos", node.inputs))
      end
    end ]]
    local model, report = rewriting.rewrite(turn("Relu", "Sin") .. pass .. turn("Cos", "Tan") .. 'stage "raise" '
      .. turn("Tan", "Abs"), RELU)
    assert.same({ "Abs", 1, "saw Sin" }, { support.ops(model), #report.notes, report.notes[1].text })
    assert.is_true(report.rules.swap.applied > 0)
  end)

  it("can often be a pattern of any op", function()
    local graph = [[g (float[n] x) => (y) <float c = {2}>
      { s = Shape(x)  k = Neg(c)  a = Mul(x, k)  b = Mul(k, x)  y = Add(a, b) }]]
    local function found(pattern, shown) return rewriting.matches("y" .. (shown and ", first" or ""), pattern,
                                                                  shown or "m.y.name", graph) end
    assert.same({ "k", "s" }, { found "foldable(y)", found "unread(y)" })
    assert.equal("b a", found("duplicate(y, first)", "m.y.name, m.first.name"))
    assert.equal("s", rewriting.matches("y", "sizes(y)", "m.y.name", "g (float[n] x) => (s) { s = Shape(x) }"))
    leaves("function rule.r(y) return unread(y), false end", RELU)
  end)
end)

describe("rules that never end", function()
  local function stops(rules, graph, ...)
    local _, why = pcall(rewriting.rewrite, rules, graph or RELU)
    for _, part in ipairs { ... } do assert.matches(part, why, 1, true) end
    return why
  end

  it("are named if they undo each other", function()
    local why = stops(turn("Abs", "Abs", "idle") .. "function rule.there(x) return Relu(x), Max(x, 0) end\n"
                      .. "function rule.back(x) return Max(x, 0), Relu(x) end",
                      nil, "there (mine.lua:2)", "back (mine.lua:3)")
    assert.is_nil(why:find "idle")
  end)

  it("are named if they grow the graph", function()
    stops("function rule.deeper(x) return Relu(x), Relu(Abs(Relu(x))) end", nil, "deeper (mine.lua:1)")
    stops("function rule.wider(x) return Relu(x), Max(Relu(x * 2) / 2, Relu(x * 4) / 4) end", nil, "wider (mine.lua:1)")
    stops("function rule.longer(xs) return Max(many(xs)), function(m) return Max(m.xs[1], table.unpack(m.xs)) end end",
          "g (float[n] x) => (y) { y = Max(x, x) }", "mine.lua:1")
  end)

  it("are named if each rewrite needs a new check", function()
    stops("function rule.drift(x, c) return x + scalar(c) - c, function(m) return m.x + (m.c + 1) - (m.c + 1) end end",
          "g (int64[n] x) => (y) <int64 c = {1}> { a = Add(x, c)  y = Sub(a, c) }", "drift (mine.lua:1)")
  end)

  it("are named if a pattern has too many ways to match", function()
    stops([[function rule.maze(x) local p = x  for _ = 1, 40 do p = p | p "..." end
            need(function() end) return Relu(p), x end]], nil, "mine.lua:1: rule maze has too many ways to match")
  end)
end)
