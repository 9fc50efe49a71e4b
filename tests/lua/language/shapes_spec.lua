-- Shapes, views and sizes.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"
local gives, leaves, matches, last = rewriting.gives, rewriting.leaves, rewriting.matches, rewriting.last

describe("a shape", function()
  local function fit(notation, sizes, shown)
    local graph = ("g (float%s x) => (y) { y = Relu(x) }"):format(sizes)
    return matches("x", ('Relu(x "%s")'):format(notation), shown or '"fits"', graph)
  end

  it("gives the rank, and names the sizes", function()
    assert.equal("n 3 integer nil", fit("b d", "[n, 3]", "m.b, m.d, math.type(m.d), math.type(m.b)"))
    assert.equal("", fit("b d", "[n, 3, 4]"))
    assert.equal("", fit("b d", "[]"))
    assert.equal("fits", fit("", ""))
    assert.equal("fits", fit("_ _", "[?, 3]"))
  end)

  it("takes one name for one size, where that is proved", function()
    assert.equal("", fit("s s", "[n, n]")) -- no op needs the two to agree
    assert.equal("n", matches("x", 'MatMul(x "s s", x)', "m.s", "g (float[n, k] x) => (y) { y = MatMul(x, x) }"))
    assert.equal("", fit("s s", "[n, k]"))
    assert.equal("", fit("s s", "[?, ?]"))
    local graph = "g (float[n, 4] x, float[%s, 4] z) => (y) { y = Sub(x, z) }"
    assert.equal("n", matches("x, z", 'x "b d" - z "b d"', "m.b", graph:format "n"))
    assert.equal("", matches("x, z", 'x "b d" - z "b d"', "m.b", graph:format "1"))
  end)

  it("has numbers and products", function()
    assert.equal("fits", fit("1 3", "[1, 3]"))
    assert.equal("", fit("1 3", "[n, 3]"))
    assert.equal("4", fit("h (h g)", "[3, 12]", "m.g"))
    assert.equal("4", fit("(h g) h", "[12, 3]", "m.g"))
    assert.equal("", fit("h (h g)", "[5, 12]"))
    assert.equal("6", fit("(2 n)", "[12]", "m.n"))
    assert.equal("", fit("(2 n)", "[k]"))
  end)

  it("has products only where a shape or an attribute tells their factors", function()
    assert.equal("", fit("b (h d)", "[n, 12]"))
    local graph = "g (float[n, s, 12] q) => (y) { y = Attention <q_num_heads = 3, kv_num_heads = 3> (q, q, q) }"
    assert.equal("3 4",
      matches("q, h, attrs", 'Attention(q "b s (h d)", q, q, attrs{q_num_heads = h})', "m.h, m.d", graph, 23))
  end)

  it("has axes that may be 1 or absent", function()
    local graph = "g (float[n, 3, 4] x, float%s z) => (y) { y = Sub(x, z) }"
    for sizes, fits in pairs { ["[n, 3, 4]"] = true, ["[1, 3, 1]"] = true, ["[4]"] = true, [""] = true,
                               ["[k, 3, 4]"] = false, ["[1, n, 3, 4]"] = false } do
      assert.equal(fits and "n" or "", matches("x, z", 'x "b s d" - z "b? s? d?"', "m.b", graph:format(sizes)))
      local swapped = graph:gsub("x, z%)", "z, x)"):format(sizes)
      assert.equal(fits and "n" or "", matches("x, z", 'z "b? s? d?" - x "b s d"', "m.b", swapped))
    end
  end)

  it("has any axes for ...", function()
    for _, sizes in ipairs { "[4]", "[n, 4]", "[n, ?, 4]" } do
      assert.equal("4", fit("... d", sizes, "m.d"))
    end
    assert.equal("", fit("... d", ""))
    assert.equal("n 4", fit("b ... d", "[n, 2, 3, 4]", "m.b, m.d"))
  end)

  it("applies to any pattern", function()
    assert.equal("3", matches("x", 'Relu((-x) "n d")', "m.d", "g (float[2, 3] x) => (y) { a = Neg(x)  y = Relu(a) }"))
  end)

  it("gives its sizes to the rule's body, by name or as parameters", function()
    local graph = "g (float[n, 4] x) => (y) <int64[1] axes = {1}> { y = ReduceMean(x, axes) }"
    for _, parameters in ipairs { "x", "x, d" } do
      gives("Div(ReduceSum(x, {1}), 4)",
            ('function rule.r(%s) return ReduceMean(x "b d", {1}), ReduceSum(x, {1}) / d end'):format(parameters),
            graph)
    end
    gives("Div(ReduceSum(x, {0}), Cast(Squeeze(Shape(x))))",
          'function rule.r(x) return ReduceMean(x "b d", {0}), ReduceSum(x, {0}) / b end', graph:gsub("{1}", "{0}"),
          nil)
  end)
end)

describe("sizes in a condition", function()
  local CACHE = "g (float[p, 4] x, float[s, 4] z, float[t, 4] w) => (y) { a = Concat <axis = 0> (x, z)  y = Relu(a) }"
  local function ask(question) return matches("x, z", 'Concat(x "p d", z "s d", {axis = 0}) "t d"', question, CACHE) end

  it("compare as proved", function()
    assert.equal("true true false", ask "m.t == m.s + m.p, m.s <= m.t, m.s < m.t")
    assert.equal("false true true", ask "m.p == m.s, m.p ~= m.s, m.t - m.p == m.s")
    assert.equal("true true false", ask "m.t >= 0, m.t - m.p - m.s == 0, m.s == 1")
    assert.equal("true false", ask "m.s * m.d % 2 == 0, m.s % 2 == 0")
  end)
end)

describe("a view in a pattern", function()
  local SPLIT = 'Relu(view(x, "b s (h d) -> b h s d"))'
  local function graph(nodes, constants)
    return ("g (float[n, k, 6] x) => (y) <%s> { %s  y = Relu(v) }"):format(constants or "int64 unused = {0}", nodes)
  end

  it("is any chain that moves elements so", function()
    for _, chain in ipairs {
      graph("a = Reshape(x, to)  v = Transpose <perm = [0, 2, 1, 3]> (a)", "int64[4] to = {0, 0, 2, 3}"),
      graph("a = Transpose <perm = [0, 2, 1]> (x)  b = Reshape(a, to)  v = Transpose <perm = [0, 1, 3, 2]> (b)",
            "int64[4] to = {0, 2, 3, -1}"),
      graph([[s = Shape <end = 2> (x)  to = Concat <axis = 0> (s, heads)  f = Flatten <axis = 2> (x)  i = Identity(f)
              a = Reshape(i, to)  u = Unsqueeze(a, at)  t = Transpose <perm = [0, 1, 3, 2, 4]> (u)  v = Squeeze(t,
                at)]],
            "int64[2] heads = {2, 3}, int64[1] at = {0}"),
    } do
      assert.matches("^x n 2 k 3", matches("x", SPLIT, "m.x.name, m.b, m.h, m.s, m.d", chain))
    end
  end)

  it("is not one that only gives the same shape", function()
    assert.equal("", matches("x", SPLIT, "1", graph("v = Reshape(x, to)", "int64[4] to = {0, 2, -1, 3}")))
    assert.equal("", matches("x", SPLIT, "1",
                             graph("a = Reshape(x, to)  v = Transpose <perm = [0, 3, 1, 2]> (a)",
                                   "int64[4] to = {0, 0, 3, 2}")))
  end)

  it("tells a repeat in a row from a repeat in turn", function()
    local in_turn = graph("v = Tile(x, by)", "int64[3] by = {1, 1, 2}")
    local in_a_row = graph("u = Unsqueeze(x, at)  e = Expand(u, by)  v = Reshape(e, to)",
                           "int64[1] at = {3}, int64[4] by = {1, 1, 1, 2}, int64[3] to = {0, 0, 12}")
    local function repeats(order, chain) return matches("x", ('Relu(view(x, "... d -> ... %s"))'):format(order), "m.g",
                                                        chain) end
    assert.same({ "2; 1", "1" }, { repeats("(g d)", in_turn), repeats("(d g)", in_turn) })
    assert.same({ "1", "2; 1" }, { repeats("(g d)", in_a_row), repeats("(d g)", in_a_row) })
  end)

  it("goes longest first, and the empty chain last", function()
    assert.equal("x; a; v",
                 matches("x", 'Relu(view(x, "... -> ..."))', "m.x.name", graph "a = Identity(x)  v = Identity(a)"))
    assert.equal("x; a", matches("x", "Relu(view(x))", "m.x.name", graph "a = Identity(x)  v = Identity(a)"))
  end)

  it("takes given sizes", function()
    local chain = graph("v = Reshape(x, to)", "int64[4] to = {0, 0, 2, 3}")
    assert.equal("3", matches("x", 'Relu(view(x, "b s (h d) -> b s h d", {h = 2}))', "m.d", chain))
    assert.equal("", matches("x", 'Relu(view(x, "b s (h d) -> b s h d", {h = 3}))', "m.d", chain))
  end)

  it("proves nothing about a shape that is data", function()
    local chain = "g (float[n, 6] x, int64[2] to) => (y) { v = Reshape(x, to)  y = Relu(v) }"
    assert.equal("v", matches("x", 'Relu(view(x, "a b -> a b"))', "m.x.name", chain))
  end)
end)

describe("a view in a replacement", function()
  -- The ops that the view takes, with its inverse after it.
  local function built(shape, notation, sizes)
    local from, to = notation:match "(.*) %-> (.*)"
    local rule = ('function rule.r(x) return Max(x "%s", 0), view(Relu(view(x, "%s", %s)), "%s -> %s") end')
      :format(from:gsub("%b()", "_"), notation, sizes or "nil", to, from)
    local graph = ("g (float[%s] x) => (y) <float zero = {0}> { y = Max(x, zero) }"):format(shape)
    local model, report = rewriting.rewrite(rule, graph)
    assert.equal(1, report.rules.r.applied)
    local ops, value = {}, model:nodes "Relu"().inputs[1]
    while value.producer do
      table.insert(ops, 1, value.producer.op)
      value = value.producer.inputs[1]
    end
    return table.concat(ops, " ")
  end

  it("is the shortest chain", function()
    assert.equal("", built("n, 6", "a b -> a b"))
    assert.equal("Transpose", built("n, k, 6", "a b c -> c a b"))
    assert.equal("Unsqueeze", built("n, 6", "a b -> a 1 b"))
    assert.equal("Reshape", built("n, k, 6", "b s (h d) -> b s h d", "{h = 2}"))
    assert.equal("Reshape Transpose", built("n, k, 6", "b s (h d) -> b h s d", "{h = 2}"))
    assert.equal("Transpose Reshape", built("n, 2, k, 3", "b h s d -> b s (h d)"))
  end)

  it("works where a size is 0", function()
    local graph = "g (float[n, k, 6] x) => (y) <float zero = {0}> { y = Max(x, zero) }"
    local model = rewriting.rewrite([[function rule.r(x)
      return Max(x "a b c", 0), view(Relu(view(x, "a b c -> c (b a)")), "c (b a) -> a b c") end]], graph)
    assert.matches("Relu", support.ops(model))
    for _, sizes in ipairs { { n = 0, k = 2 }, { n = 2, k = 0 } } do
      assert.same({ sizes.n, sizes.k, 6 }, model:run(model:sample { sizes = sizes }).y.shape)
    end
  end)

  it("repeats", function()
    gives("Tile(x, {1, 2})", 'function rule.r(x) return Concat(x, x, {axis = 1}), view(x, "a b -> a (2 b)") end',
          "g (float[n, 3] x) => (y) { y = Concat <axis = 1> (x, x) }")
  end)

  it("may be any chain, shortened", function()
    local rule = "function rule.r(x) local chain = view(x)  return chain, shortest(chain) end"
    gives("Transpose(x)", rule, "g (float[n, k] x) => (y) { a = Transpose(x)  y = Identity(a) }")
    leaves(rule, "g (float[n, k] x) => (y) { y = Transpose(x) }")
  end)
end)

describe("shape{...} and reshape", function()
  local ZEROS = 'function rule.r(x) return x "a b" - x, Expand(0, shape{a, b}) end'

  it("come from their earliest source, once", function()
    for _, opset in ipairs { 11, 18 } do
      local model = gives("Relu(Expand(0, Shape(x))); Tanh(Expand(0, Shape(x)))", ZEROS, [[
        g (float[n, k] x) => (y, z) {
          a = Sin(x)  b = Cos(x)  c = Sub(a, a)  d = Sub(b, b)  y = Relu(c)  z = Tanh(d) }]], { opset = opset })
      assert.equal("Shape", support.ops(model, "Shape"))
    end
  end)

  it("are a constant where they are fixed", function()
    gives("Expand(0, {2, 3})", ZEROS, "g (float[2, 3] x) => (y) { y = Sub(x, x) }")
  end)

  it("work out sums and products", function()
    local graph = "g (float[p, 4] x, float[s, 4] z) => (y) { a = Concat <axis = 0> (x, z, z)  y = Sub(a, a) }"
    for _, opset in ipairs { 11, 18 } do
      local model = rewriting.rewrite(ZEROS, graph, { opset = opset })
      assert.same({ 13, 4 }, model:run(model:sample { sizes = { p = 3, s = 5 } }).y.shape)
      assert.equal("Expand", last(model).op)
    end
  end)

  it("may be a size that only the replacement has", function()
    local graph = "g (float[2, p] x, float[2, q] z) => (y) { a = Relu(x)  s = Add(a, z)  y = Abs(s) }"
    local model = rewriting.rewrite([[function rule.r(x, z)
      return Abs(Relu(x) + z), Abs(view(view(Max(x, 0) + z, "a b -> (a b)"), "(2 b) -> 2 b")) end]], graph)
    assert.equal("Max", support.ops(model, "Max"))
    assert.same({ 2, 3 }, model:run { x = mf.zeros { 2, 1 }, z = mf.zeros { 2, 3 } }.y.shape)
  end)

  it("reshape by the cheapest op", function()
    local rule = 'function rule.r(x) return Max(x "a b", 0), reshape(Relu(reshape(x, %s)), {a, b}) end'
    local graph = "g (float[2, 3] x) => (y) <float zero = {0}> { y = Max(x, zero) }"
    gives("Relu(x)", rule:format "{a, b}", graph)
    gives("Squeeze(Relu(Unsqueeze(x, {1})), {1})", rule:format "{a, 1, b}", graph)
    gives("Reshape(Relu(Reshape(x, {6})), {2, 3})", rule:format "{a * b}", graph)
  end)
end)
