-- Ops, constants and attributes, in patterns and in replacements.
local rewriting = require "rewriting"
local support = require "support"
local gives, leaves, matches, last = rewriting.gives, rewriting.leaves, rewriting.matches, rewriting.last

local function on_x(nodes, constants, type)
  return ("g (%s[n, 3, 4] x) => (y) %s { %s }"):format(type or "float", constants and "<" .. constants .. ">" or "",
                                                       nodes)
end

describe("an op's attributes", function()
  local LOG = "function rule.r(x) return Log(Softmax(x, {axis = -1})), LogSoftmax(x, {axis = -1}) end"

  it("equal their defaults when absent, and count axes from either end", function()
    for _, attr in ipairs { "", "<axis = -1>", "<axis = 2>" } do
      gives("LogSoftmax(x)", LOG, on_x("p = Softmax " .. attr .. " (x)  y = Log(p)"))
    end
    leaves(LOG, on_x "p = Softmax <axis = 1> (x)  y = Log(p)")
    assert.equal("x", matches("x", "Softmax(x, {axis = 2})", "m.x.name", on_x "y = Softmax(x)"))
    assert.equal("x", matches("x", "Transpose(x, {perm = {2, 1, 0}})", "m.x.name", on_x "y = Transpose(x)"))
  end)

  it("mean what they do today, whatever the model's opset", function()
    leaves(LOG, on_x "p = Softmax(x)  y = Log(p)", { opset = 11 })
    local model = gives("LogSoftmax(x)", LOG, on_x "p = Softmax <axis = 2> (x)  y = Log(p)", { opset = 11 })
    assert.equal(-1, last(model).attrs.axis)
    local rule = "function rule.r(x) return Exp(x) / ReduceSum(Exp(x), {%d}), Softmax(x, {axis = %d}) end"
    local graph = "e = Exp(x)  s = ReduceSum <axes = [%d]> (e)  y = Div(e, s)"
    gives("Softmax(x)", rule:format(2, 2), on_x(graph:format(2)), { opset = 11 })
    leaves(rule:format(1, 1), on_x(graph:format(1)), { opset = 11 })
  end)

  it("must be at their defaults unless named", function()
    assert.equal("x", matches("x", "LeakyRelu(x)", "m.x.name", on_x "y = LeakyRelu <alpha = 0.01> (x)"))
    assert.equal("", matches("x", "LeakyRelu(x)", "m.x.name", on_x "y = LeakyRelu <alpha = 0.02> (x)"))
    assert.equal("", matches("x", "Transpose(x)", "m.x.name", on_x "y = Transpose <perm = [1, 0, 2]> (x)"))
  end)

  it("bind parameters, one value for each", function()
    local rule = "function rule.r(x, a) return LeakyRelu(x, {alpha = a}), Where(Less(x, 0), x * a, x) end"
    gives("Where(Less(x, 0), Mul(x, 0.25), x)", rule, on_x "y = LeakyRelu <alpha = 0.25> (x)")
    gives("Where(Less(x, 0), Mul(x, 0.01), x)", rule, on_x "y = LeakyRelu(x)")
    local twice = "Softmax(Softmax(x, {axis = a}), {axis = a})"
    assert.equal("2", matches("x, a", twice, "m.a", on_x "p = Softmax(x)  y = Softmax <axis = 2> (p)"))
    assert.equal("", matches("x, a", twice, "m.a", on_x "p = Softmax(x)  y = Softmax <axis = 1> (p)"))
  end)

  it("may be strings, lists and types", function()
    local graph = on_x 'y = Gelu <approximate = "tanh"> (x)'
    assert.equal("tanh", matches("x, a", "Gelu(x, {approximate = a})", "m.a", graph, 20))
    assert.equal("", matches("x", 'Gelu(x, {approximate = "none"})', "1", graph, 20))
    assert.equal("2", matches("x, p", "Transpose(x, {perm = p})", "m.p[1]", on_x "y = Transpose(x)"))
    local rule = [[function rule.r(x)
      return Cast(Cast(x, {to = "float64"}), {to = "float16"}), Cast(x, {to = "float16"}) end]]
    assert.equal(10, last((gives("Cast(x)", rule, on_x "d = Cast <to = 11> (x)  y = Cast <to = 10> (d)"))).attrs.to)
  end)

  it("go into attrs, which passes them on and can be overridden", function()
    local graph = "g (float[4, 3] a, float[5, 4] b) => (y) <float c = {2}> "
      .. "{ p = Gemm <transA = 1, transB = 1> (a, b)  y = Mul(p, c) }"
    local model = gives("Gemm(a, b)", [[function rule.r(a, b, c, attrs)
      return Gemm(a, b, attrs{alpha = 1}) * scalar(c), Gemm(a, b, attrs{alpha = c}) end]], graph)
    assert.same({ alpha = 2, beta = 1, transA = 1, transB = 1 }, last(model).attrs)
    assert.equal("1 1.0", matches("a, b, attrs", "Gemm(a, b, attrs)", "m.attrs.transA, m.attrs.beta", graph))
    gives("Gemm(a, b)", [[function rule.r(a, b, c, attrs)
      return Gemm(a, b, attrs) * scalar(c), function(m) return Gemm(m.a, m.b, attrs{alpha = m.c * m.attrs.alpha}) end
    end]], graph)
  end)

  it("can be passed on from m.attrs", function()
    local graph = on_x "a = Neg(x)  b = Neg(a)  y = ReduceMax <axes = [1], keepdims = 0> (b)"
    local rule = [[function rule.r(x, attrs)
      return ReduceMax(-(-x), attrs), function(m) return ReduceMax(m.x, m.attrs) end end]]
    gives("ReduceMax(x)", rule, graph, { opset = 13 })
  end)

  it("are the same in two ops that share attrs", function()
    local graph = "p = Softmax <axis = 1> (x)  y = Softmax <axis = %d> (p)"
    assert.equal("1", matches("x, attrs", "Softmax(Softmax(x, attrs), attrs)", "1", on_x(graph:format(1))))
    assert.equal("", matches("x, attrs", "Softmax(Softmax(x, attrs), attrs)", "1", on_x(graph:format(0))))
    assert.equal("1", matches("x, attrs, in_attrs", "Softmax(Softmax(x, in_attrs), attrs)", "1", on_x(graph:format(0))))
  end)

  it("that became inputs match in either spelling, and are built in the model's", function()
    for _, axes in ipairs { "{-1}", "{axes = {-1}}", "{2}" } do
      local rule = ("function rule.r(x) return ReduceSum(x, %s) / 4, ReduceMean(x, %s) end"):format(axes, axes)
      local built = "ReduceMean(x, " .. axes:match "{%-?%d}" .. ")"
      local new = on_x("s = ReduceSum(x, axes)  y = Div(s, c)", "float c = {4}, int64[1] axes = {2}")
      gives("ReduceMean(x)", rule, on_x("s = ReduceSum <axes = [2]> (x)  y = Div(s, c)", "float c = {4}"),
            { opset = 11 })
      gives("ReduceMean(x)", rule, new, { opset = 13 })
      gives(built, rule, new, { opset = 24 })
    end
  end)

  it("that became inputs bind a parameter in either spelling", function()
    local rule = "function rule.r(x, axes) return Sqrt(ReduceSum(x * x, axes)), ReduceL2(x, axes) end"
    local new = on_x("q = Mul(x, x)  s = ReduceSum(q, axes)  y = Sqrt(s)", "int64[1] axes = {1}")
    gives("ReduceL2(x)", rule, on_x "q = Mul(x, x)  s = ReduceSum <axes = [1]> (q)  y = Sqrt(s)", { opset = 11 })
    gives("ReduceL2(x)", rule, new, { opset = 13 })
    gives("ReduceL2(x, {1})", rule, new, { opset = 18 })
  end)

  it("keep an op that the opset lacks from matching", function()
    local rule = "function rule.r(x) return x * Tanh(Softplus(x)), Mish(x) end"
    local graph = on_x "s = Softplus(x)  t = Tanh(s)  y = Mul(x, t)"
    gives("Mish(x)", rule, graph, { opset = 18 })
    leaves(rule, graph, { opset = 17 })
  end)
end)

describe("a domain", function()
  it("is imported when its op is built", function()
    local model = gives("QuickGelu(x)", "function rule.r(x) return x * Sigmoid(x), ms.QuickGelu(x, {alpha = 1}) end",
                        on_x "s = Sigmoid(x)  y = Mul(x, s)")
    assert.same({ "com.microsoft", 1 }, { last(model).domain, model.graph:opset "com.microsoft" })
  end)

  it("is not imported for a rewrite that is refused", function()
    local model = rewriting.rewrite("function rule.r(x) return Relu(x), ms.Gelu(x) end", on_x "y = Relu(x)")
    assert.is_nil(model.graph:opset "com.microsoft")
  end)

  it("may be one that moonfuse does not know", function()
    local rule = [[function rule.r(x, mode) %s
      return domain("com.acme").Foo(x, {mode = mode}), domain("org.other", 2).Bar(x, {how = mode, by = 0.5}) end]]
    local graph = on_x 'y = com.acme.Foo <mode = "fast"> (x)'
    local model = gives("Bar(x)", rule:format 'trust "no evaluator"', graph, { runs = false })
    assert.same({ { how = "fast", by = 0.5 }, 2 }, { last(model).attrs, model.graph:opset "org.other" })
    assert.equal(1, select(2, rewriting.rewrite(rule:format "", graph)).rules.r.unchecked)
    leaves(rule:format "", on_x 'y = com.acme.Foo <mode = "fast", more = 1> (x)')
    leaves(rule:format "", on_x 'y = org.else.Foo <mode = "fast"> (x)')
  end)

  it("names a call of a local function", function()
    local graph = on_x "y = local.Twice(x)" .. '<domain: "local"> Twice (a) => (b) { b = Add(a, a) }'
    local model = gives("Mul(x, 2)", 'function rule.r(x) return domain("local").Twice(x), x * 2 end', graph)
    assert.same({}, model.functions)
    gives("Twice(Twice(x))", 'function rule.r(x) local f = domain("local").Twice  return f(x) * 2, f(f(x)) end',
          on_x("t = local.Twice(x)  y = Mul(t, c)", "float c = {2}") .. graph:match "<domain.*")
  end)
end)

describe("operators", function()
  local TWO = "g (float[n] x, float[n] z, float[n] w) => (y) { %s }"

  it("match and build their ops", function()
    gives("Sub(Pow(x, 2), Div(z, Neg(Add(Mul(w, w), 1))))",
          "function rule.r(x, z, w) return x * x + z / (w ^ 2 + 1), x ^ 2 - z / -(w * w + 1) end",
          TWO:format [[one = Constant <value_float = 1.0> ()  two = Constant <value = float {2}> ()
                       a = Mul(x, x)  b = Pow(w, two)  c = Add(b, one)  d = Div(z, c)  y = Add(a, d)]])
  end)

  it("commute only where the op does", function()
    for op, commutes in pairs { Add = true, Mul = true, Max = true, Min = true, Equal = true, Sub = false,
                                Div = false } do
      local graph = TWO:format("a = Relu(x)  y = " .. op .. "(z, a)")
      assert.equal(commutes and "x" or "", matches("x, z", op .. "(Relu(x), z)", "m.x.name", graph))
    end
    local graph = TWO:format "a = Relu(x)  b = Neg(z)  y = Sum(w, b, a)"
    assert.equal("x z w", matches("a, b, c", "Sum(Relu(a), -b, c)", "m.a.name, m.b.name, m.c.name", graph))
  end)

  it("try the other order when a later part or a condition fails", function()
    local graph = TWO:format "a = Add(x, z)  y = Sub(a, z)"
    assert.equal("z x", matches("a, b", "(a + b) - a", "m.a.name, m.b.name", graph))
    assert.equal("x; z", matches("a, b", "a + b", "m.a.name", graph))
  end)

  it("take a variable that comes twice for one value", function()
    assert.equal("", matches("x", "x * x", "1", TWO:format "y = Mul(x, z)"))
  end)
end)

describe("a number", function()
  local function is_matched(number, constant, type)
    return matches("x", "x * " .. number, "1", on_x("y = Mul(x, c)", constant, type)) == "1"
  end

  it("equals a constant once rounded to its type", function()
    assert.is_true(is_matched("0.1", "float c = {0.1}"))
    assert.is_true(is_matched("0.1", "float16 c = {0.1}", "float16"))
    assert.is_true(is_matched("0.1", "float[1, 1] c = {0.1}"))
    assert.is_true(is_matched("2.0", "int32 c = {2}", "int32"))
    assert.is_true(is_matched("-math.huge", "float c = {-inf}"))
    assert.is_false(is_matched("0.1", "float c = {0.100001}"))
    assert.is_false(is_matched("0.1", "double c = {0.10000000149011612}", "double"))
    assert.is_false(is_matched("2.5", "int32 c = {2}", "int32"))
    assert.is_false(is_matched("258", "uint8 c = {2}", "uint8"))
    assert.is_false(is_matched("9007199254740993", "int64 c = {9007199254740992}", "int64"))
    assert.is_false(is_matched("2", "float[4] c = {2, 2, 2, 2}"))
    assert.is_false(is_matched("2", "float[1, 1, 1, 1] c = {2}"))
  end)

  it("is no input's default", function()
    assert.equal("", matches("x", "x * 2", "1", "g (float[n] x, float c) => (y) <float c = {2}> { y = Mul(x, c) }"))
  end)

  it("is built in its neighbour's type", function()
    for type, name in pairs { float16 = "float16", double = "float64", int32 = "int32" } do
      local model = gives("Mul(2, x)", "function rule.r(x) return x + x, 2 * x end", on_x("y = Add(x, x)", nil, type))
      assert.equal(name, last(model).inputs[1].type)
    end
    gives("Clip(x, 0, 6)", "function rule.r(x) return Min(Relu(x), 6), Clip(x, 0, 6) end",
          on_x("r = Relu(x)  y = Min(r, c)", "double c = {6}", "double"))
    gives("Clip(x, _, 6)", "function rule.r(x) return Min(x, 6), Clip(x, nil, 6) end",
          on_x("y = Min(x, c)", "float c = {6}"))
  end)

  it("is int64 as an axis, a shape or an index", function()
    gives("Slice(x, {1}, {2}, {2})", "function rule.r(x) return Gather(x, {1}, {axis = 2}), Slice(x, 1, 2, 2) end",
          on_x("y = Gather <axis = 2> (x, i)", "int64[1] i = {1}"))
    gives("Gather(x, 1)", "function rule.r(x) return Squeeze(Slice(x, 1, 2, 2), {2}), Gather(x, 1, {axis = 2}) end",
          on_x("s = Slice(x, a, b, b)  y = Squeeze(s, b)", "int64[1] a = {1}, int64[1] b = {2}"))
    gives("Pad(x, {0, 0, 0, 0, 0, 1}, 5)", [[function rule.r(x)
      return Pad(x - 5, {0, 0, 0, 0, 0, 1}) + 5, Pad(x, {0, 0, 0, 0, 0, 1}, 5) end]],
          on_x("a = Sub(x, c)  b = Pad(a, p)  y = Add(b, c)", "float c = {5}, int64[6] p = {0, 0, 0, 0, 0, 1}"))
  end)

  it("keeps its fraction beside an integer", function()
    leaves("function rule.r(x) return x / 2, x * 0.5 end", on_x("y = Div(x, c)", "int32 c = {2}", "int32"))
  end)

  it("takes the type that constant gives it", function()
    local model = gives("Where(Greater(x, 0), 1, 0)", [[function rule.r(x)
      return Cast(Greater(x, 0), {to = "float16"}), Where(Greater(x, 0), constant(1, "float16"), 0) end]],
      on_x("p = Greater(x, c)  y = Cast <to = 10> (p)", "float c = {0}"))
    assert.equal("float16", last(model).inputs[3].type)
  end)
end)

describe("scalar and constant", function()
  it("match any constant of one element, whose number an attribute can take", function()
    local rule = "function rule.r(x, c) return Where(Less(x, 0), x / scalar(c), x), LeakyRelu(x, {alpha = %s}) end"
    local nodes = "n = Less(x, zero)  d = Div(x, c)  y = Where(n, d, x)"
    for _, alpha in ipairs { "1 / c", "c ^ -1", "(c - 3) / c", "-(-1 / scalar(c))" } do
      local model = gives("LeakyRelu(x)", rule:format(alpha), on_x(nodes, "float zero = {0}, float[1] c = {4}"))
      assert.equal(0.25, last(model).attrs.alpha)
    end
    leaves(rule:format "c", on_x(nodes, "float zero = {0}, float[4] c = {4, 4, 4, 4}"))
  end)

  it("take equal constants for the same", function()
    local graph = "a = Mul(x, c)  y = Add(a, d)"
    assert.equal("2.0",
                 matches("x, c", "x * scalar(c) + scalar(c)", "m.c", on_x(graph, "float c = {2}, float d = {2}")))
    assert.equal("", matches("x, c", "x * scalar(c) + scalar(c)", "m.c", on_x(graph, "float c = {2}, float d = {3}")))
  end)

  it("are the constants themselves in a replacement", function()
    local graph = on_x("a = Mul(x, c)  y = Mul(a, w)", "float c = {2}, float[4] w = {1, 2, 3, 4}")
    gives("Mul(x, {2, 4, 6, 8})", "function rule.r(x, c, w) return x * scalar(c) * constant(w), x * (w * c) end", graph,
          { builtin = true })
    assert.equal("a 4", matches("x, w", 'x * constant(w "d")', "m.x.name, m.w.tensor.count", graph))
  end)
end)

describe("inputs and outputs", function()
  local CLIP = "function rule.r(x, low, high) return Clip(-(-x), optional(low), optional(high)), Clip(x, low, high) end"
  local BOUNDS = "float c = {1}"

  it("may be optional, and then stay absent", function()
    for inputs, built in pairs { [""] = "", [", c"] = ", 1", [', "", c'] = ", _, 1", [", c, c"] = ", 1, 1" } do
      gives("Clip(x" .. built .. ")", CLIP, on_x("a = Neg(x)  b = Neg(a)  y = Clip(b" .. inputs .. ")", BOUNDS))
    end
    assert.equal("nil", matches("x, low", "Clip(x, optional(low))", "m.low", on_x "y = Clip(x)"))
    assert.equal("", matches("x, low", "Clip(x, low)", "1", on_x "y = Clip(x)"))
    assert.equal("", matches("x, low", "Clip(x, optional(low))", "1", on_x("y = Clip(x, c, c)", BOUNDS)))
    assert.equal("1", matches("x, high", "Clip(x, nil, high)", "1", on_x('y = Clip(x, "", c)', BOUNDS)))
  end)

  it("may be many", function()
    local rule = [[function rule.r(xs, zs, last, axis)
      return Concat(Concat(many(xs), {axis = axis}), many(zs), last, {axis = axis}), %s end]]
    local graph = on_x "r = Relu(x)  a = Concat <axis = 1> (x, r)  y = Concat <axis = -2> (a%s, x)"
    local built = rule:format [[function(m)
      local parts = {table.unpack(m.xs)}
      for _, z in ipairs(m.zs) do parts[#parts + 1] = z end
      table.move({m.last, {axis = m.axis}}, 1, 2, #parts + 1, parts)
      return Concat(table.unpack(parts))
    end]]
    gives("Concat(x, Relu(x), x)", built, graph:format "")
    gives("Concat(x, Relu(x), Relu(x), x, x)", built, graph:format ", r, x")
    gives("Concat(x, Relu(x), x)", rule:format "Concat(many(xs), many(zs), last, {axis = axis})", graph:format "")
    gives("Neg(Max(x, Relu(x), x))", "function rule.r(xs) return Max(many(xs)) * -1, -Max(many(xs)) end",
          on_x("r = Relu(x)  m = Max(x, r, x)  y = Mul(m, c)", "float c = {-1}"))
  end)

  it("are chosen by number", function()
    local graph = on_x("a, b = Split <axis = 2> (x, sizes)  y = Relu(b)", "int64[2] sizes = {1, 3}")
    gives("Relu(Slice(x, {1}, {4}, {2}))",
          "function rule.r(x) return Split(x, {1, 3}, {axis = -1})[2], Slice(x, 1, 4, 2) end", graph)
    leaves("function rule.r(x) return Relu(Split(x, {1, 3}, {axis = -1})), x end", graph)
  end)

  it("are built only where they are read", function()
    local rule = [[function rule.r(x, w) local y, z = LayerNormalization(-(-x), w), LayerNormalization(x, w)
      return {y, y[2], y[3]}, {z, z[2], z[3]} end]]
    local graph = "g (float[n, 4] x, float[4] w) => (%s) { a = Neg(x)  b = Neg(a)  %s = LayerNormalization(b, w) }"
    assert.equal(1, #last((gives("LayerNormalization(x, w)", rule, graph:format("y", "y")))).outputs)
    local model = gives("LayerNormalization(x, w); LayerNormalization(x, w)[3]", rule, graph:format("y, r", 'y, "", r'))
    assert.is_false(last(model).outputs[2])
  end)

  it("can be several results", function()
    local rule = [[function rule.r(x) local halves = Split(x, {axis = 2, num_outputs = 2})
      return {Slice(x, 0, 2, 2), Slice(x, 2, 4, 2)}, {halves, halves[2]} end]]
    local graph = [[g (float[n, 3, 4] x, float[n, 3, 4] z) => (b, a) <int64[1] i0 = {0}, int64[1] i2 = {2},
      int64[1] i4 = {4}>
      { b = Slice(%s, i2, i4, i2)  a = Slice(x, i0, i2, i2) }]]
    for _, opset in ipairs { 11, 13, 18 } do
      assert.equal("Split", support.ops((gives("Split(x)[2]; Split(x)", rule, graph:format "x", { opset = opset }))))
    end
    leaves(rule, graph:format "z")
  end)
end)

describe("alternatives", function()
  it("go left first, and leave the other branch's variables nil", function()
    local graph = on_x "a = Neg(x)  y = Relu(a)"
    assert.equal("x nil; nil a", matches("p, q", "Relu(-p | q)", "m.p and m.p.name, m.q and m.q.name", graph))
  end)

  it("backtrack when a later part fails", function()
    assert.equal("a", matches("x", "(-x | x) - x", "m.x.name", on_x "a = Neg(x)  y = Sub(a, a)"))
  end)

  it("may have a number on one side, or be the whole pattern", function()
    local graph = on_x("y = Mul(x, c)", "float c = {2}")
    assert.equal("x", matches("x", "x * (Relu(x) | 2)", "m.x.name", graph))
    gives("Add(x, x)", "function rule.r(x) return x / 0.5 | x * 2, x + x end", graph)
  end)

  it("give the first side that is present in a replacement", function()
    local rule = "function rule.r(a, b) return Abs(-a | Abs(b)), Abs(a | b) end"
    gives("Abs(x)", rule, on_x "n = Neg(x)  y = Abs(n)")
    gives("Abs(x)", rule, on_x "n = Abs(x)  y = Abs(n)")
  end)

  it("stand for what they matched in a replacement", function()
    gives("Relu(Exp(x))", "function rule.r(x) local f = Tanh(x) | Exp(x)  return Max(f, 0), Relu(f) end",
          on_x("e = Exp(x)  y = Max(e, c)", "float c = {0}"))
  end)

  it("repeat in a chain, whose steps are listed in order", function()
    local rule = support.read("docs/rules.md"):match "```lua\n(%-%- Factors in a row.-)```"
    local graph = on_x("r = Relu(x)  a = Mul(r, c)  b = Mul(d, a)  y = Mul(b, c)", "float c = {2}, float d = {3}")
    gives("Mul(Relu(x), 12)", rule, graph)
    assert.equal("2 a; 1 a; 0 nil", matches("x, steps", "chain(steps, Relu(x), 2, function(y, c) return y * c end)",
                                            "#m.steps, m.steps[1] and m.steps[1].value.name", graph))
  end)

  it("can be named", function()
    assert.equal("a", matches("x, inner", "Relu(named(inner, -x))", "m.inner.name", on_x "a = Neg(x)  y = Relu(a)"))
  end)
end)
