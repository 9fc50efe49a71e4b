-- Slices, joins and repeats in views, following axes, and the analysis of masks.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"
local gives, leaves, matches = rewriting.gives, rewriting.leaves, rewriting.matches

local function example(comment) return support.read("docs/rules.md"):match("```lua\n(%-%- " .. comment .. ".-)```") end

local function graph(nodes, inputs)
  return ([[g (%s) => (y) <int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i4 = {4},
    int64[1] i8 = {8}, int64[1] last = {-1}, int64[1] back = {-4}, int64 one = {1}, int64[4] odd = {1, 3, 5, 7},
    int64[3] pairs = {0, 4, 2}, int64[3] halves = {0, 2, 4}, int64[2] flat = {0, 8}> { %s }]])
    :format(inputs or "float[B, 8] x", nodes)
end

describe("a part of a view", function()
  local SECOND_HALF, ODD = 'Relu(view(x, "b (2 n) -> 2 b n")[2])', 'Relu(view(x, "b (n 2) -> 2 b n")[2])'
  for nodes, pattern in pairs {
    ["p = Slice(x, i4, i8, last)"] = SECOND_HALF,
    ["p = Slice(x, back, i8, i1)"] = SECOND_HALF,
    ["a, p = Split <axis = 1, num_outputs = 2> (x)"] = SECOND_HALF,
    ["r = Reshape(x, halves)  p = Gather <axis = 1> (r, one)"] = SECOND_HALF,
    ["p = Slice(x, i1, i8, last, i2)"] = ODD,
    ["p = Gather <axis = 1> (x, odd)"] = ODD,
    ["r = Reshape(x, pairs)  s = Slice(r, i1, i2, last)  p = Squeeze(s, last)"] = ODD,
    ["p = Slice(x, i0, i4, last)"] = false,
  } do
    it("is told from the others in " .. nodes, function()
      for _, tried in ipairs {SECOND_HALF, ODD} do
        local found = matches("x", tried, "m.x.name, m.n", graph(nodes .. " y = Relu(p)"))
        assert.equal(tried == pattern and "x 4" or "", found)
      end
    end)
  end

  it("may be one term of a sum", function()
    local nodes = graph "p = Slice(x, i2, i8, last)  y = Relu(p)"
    assert.equal("2 6", matches("x", 'Relu(view(x, "b (f + r) -> b r"))', "m.f, m.r", nodes))
    assert.equal("", matches("x", 'Relu(view(x, "b (f + r) -> b f"))', "m.f, m.r", nodes))
  end)

  for _, whole in ipairs {"b (2 m n)", "b (m 2 n)", "b (m n 2)"} do
    it("is built, and joined again, from " .. whole, function()
      local rule = ([[function rule.r(x)
        local part = view(x, "%s -> 2 b n m", {m = 2})
        return Neg(x "b 8"), view({part[1] * -1, part[2] * -1}, "2 b n m -> %s") end]]):format(whole, whole)
      local model, report = rewriting.rewrite(rule, graph "y = Neg(x)")
      assert.equal(1, report.rules.r.applied)
      local x = mf.random {3, 8}
      assert(mf.compare(support.model(graph "y = Neg(x)"):run {x = x}.y, model:run {x = x}.y))
    end)
  end

  it("of a sum is built", function()
    gives("Concat(Mul(Slice(x, {0}, {3}, {1}), -1), Mul(Slice(x, {3}, {8}, {1}), -1))", [[function rule.r(x)
      local function part(name) return view(x, "b (f + r) -> b " .. name, {f = 3}) * -1 end
      return -x, Concat(part "f", part "r", {axis = 1}) end]], graph "y = Neg(x)")
  end)

  for body, message in pairs {
    ['view(x, "a b -> b a")[1]'] = "only a view whose result starts with a number",
    ['view(x, "(2 n) -> 2 n")[3]'] = "the view has no part 3",
    ['view({x, x, x}, "2 n -> (2 n)")'] = "needs a notation that starts with 3",
    ['view(x, "(a + b) -> a b")'] = "keeps one part of a sum",
    ['view(x, "a b -> (a + b)")'] = "a sum belongs on the left",
    ['view(x, "(a b + c) -> c")'] = "a product or a sum, not both",
    ['repeated(x, "a b -> b a g")'] = "only adds one name",
    ['aligned(x, x, x, "a -> a", {})'] = "belongs in a replacement",
  } do
    it("is refused in " .. body, function()
      support.raises(message, rewriting.engine, ("function rule.r(x) return Relu(%s), x end"):format(body))
    end)
  end
end)

describe("repeated", function()
  local RULE = [[function rule.r(t)
    return Abs(repeated(t, "b n -> b (2 n)")), view(Abs(Relu(t) - Relu(-t)), "b n -> b (2 n)") end]]
  local function unrepeated(nodes, inputs)
    local model, report = rewriting.rewrite(RULE, graph(nodes .. " y = Abs(p)", inputs))
    assert.equal(0, report.rules.r.rejected + report.rules.r.unchecked)
    return rewriting.formula(model.graph):match "Sub%(Relu%((.-)%), Relu"
  end

  it("does the work behind the repeat without it", function()
    assert.equal("x", unrepeated "p = Concat <axis = 1> (x, x)")
    assert.equal("Transpose(Cos(x))", (unrepeated "c = Concat <axis = 0> (x, x)  d = Cos(c)  p = Transpose(d)"))
    assert.equal("Gather(x, i)",
                 unrepeated("c = Concat <axis = 1> (x, x)  p = Gather(c, i)", "float[9, 4] x, int64[B] i"))
  end)

  it("sees what spoils the repeat", function()
    assert.is_nil(unrepeated("c = Concat <axis = 1> (x, x)  p = Add(c, w)", "float[B, 4] x, float[8] w"))
    assert.is_nil(unrepeated "c = Concat <axis = 1> (x, x)  p = CumSum(c, one)")
    assert.is_nil(unrepeated("c = Concat <axis = 1> (x, x)  p = Gather <axis = 1> (c, i)", "float[B, 4] x, int64[8] i"))
  end)

  it("matches a rotary embedding, as docs/rules.md says", function()
    local _, report = rewriting.rewrite(example "Rotary embedding", graph([[a = Slice(x, i0, i4, last)  b = Slice(x, i4, i8, last)
      n = Neg(b)  t = Concat <axis = 1> (n, a)  cc = Concat <axis = 1> (c, c)
      l = Mul(x, cc)  r = Mul(t, cc)  y = Add(l, r)]], "float[B, 8] x, float[B, 4] c"))
    assert.equal(1, report.rules.rotary.applied)
  end)
end)

describe("following axes", function()
  local MOVED = "r = Relu(x)  s = Add(r, b)  t = Transpose <perm = [2, 0, 1]> (s)  y = Flatten <axis = 1> (t)"

  it("tells which axis is which", function()
    assert.equal("true false false", matches("x, b, y", "named(y, Flatten(Transpose(Relu(x) + b, {perm = {2, 0, 1}})))",
      "same_axis(m.x, -1, m.y, 0), same_axis(m.x, 0, m.y, 0), same_axis(m.x, 1, m.y, 1)",
      graph(MOVED, "float[B, 3, 3] x, float[3] b")))
  end)

  it("lays a bias out as a later value, as docs/rules.md says", function()
    local rule = example "A bias that is added before"
    gives("Add(Flatten(Transpose(Relu(x))), Unsqueeze(b, {1}))", rule, graph(MOVED, "float[B, 2, 3] x, float[3] b"))
    gives("Add(Flatten(Transpose(Relu(x))), Tile(Transpose(b), {1, 5}))", rule,
          graph(MOVED, "float[5, 2, 3] x, float[2, 1] b"))
  end)

  it("declines to drop an axis along which the value varies", function()
    leaves(example("A bias that is added before"):gsub("i%? j%?", "1 j?"), graph(MOVED, "float[B, 2, 3] x, float[3] b"))
  end)
end)

describe("the analysis of a mask", function()
  local function ask(question, nodes)
    return matches("mask", "Identity(mask)", question, ([[g (float[S] x, float[S, S] given, int64[S, S] whole) => (y)
      <int64 i0 = {0}, int64 i1 = {1}, int64 i3 = {3}, int64[1] second = {1}, float zero = {0}, float one = {1},
       float hidden = {-inf}, float low = {-1e9}> {
        s = Size(x)  j = Range(i0, s, i1)  i = Unsqueeze(j, second)  %s  y = Identity(mask) }]]):format(nodes))
  end
  local SIZES = "(m.mask, m.mask.shape[1], m.mask.shape[2])"
  local BANDS = "(function(b) return b and table.concat(b, ',') .. ' ' .. table.concat(b.edges, ',') end)"
                .. "(analysis.bands" .. SIZES .. ")"

  it("finds its bands", function()
    assert.equal("0.0,-inf 1", ask(BANDS, "seen = LessOrEqual(j, i)  mask = Where(seen, zero, hidden)"))
    assert.equal("0.0,1.0,0.0 -3,-2", ask(BANDS, "gap = Sub(i, j)  mask = Equal(gap, i3)"))
    assert.equal("nil", ask(BANDS, "far = Mul(i, i3)  mask = Less(j, far)"))
  end)

  it("says whether a row can be dead", function()
    for nodes, answer in pairs {
      ["mask = LessOrEqual(j, i)"] = "false",
      ["mask = Less(j, i)"] = "true",
      ["mask = Greater(j, i)"] = "true",
      ["seen = Less(j, i)  mask = Where(seen, zero, low)"] = "false",
      ["seen = Less(j, i)  mask = Where(seen, zero, hidden)"] = "true",
      ["mask = Neg(given)"] = "true",
    } do
      assert.equal(answer, ask("analysis.can_be_dead" .. SIZES, nodes), nodes)
    end
  end)

  it("bounds its magnitudes", function()
    local BOUNDS = "(function(b) return ('%g %g'):format(b.least, b.most) end)(analysis.magnitudes(m.mask))"
    assert.equal("1e+09 1e+09", ask(BOUNDS, "seen = Less(j, i)  mask = Where(seen, zero, low)"))
    assert.equal("1e+09 1.84467e+28", ask(BOUNDS, "f = Cast <to = 1> (whole)  n = Sub(one, f)  mask = Mul(n, low)"))
    assert.equal("0 3.40282e+38", ask(BOUNDS, "mask = Neg(given)"))
    local LABEL = "seen = Less(j, i)  flag = Cast <to = %d> (seen)  two = Add(flag, flag)  label = Sub(flag, two)"
        .. " mask = Cast <to = 1> (label)"
    assert.equal("1 3", ask(BOUNDS, LABEL:format(7)))
    assert.equal("1 1.84467e+19", ask(BOUNDS, LABEL:format(13))) -- unsigned, it wraps around
  end)

  it("reads a stored table that is larger than the rules' memory", function()
    local side = 2048
    local model = support.model "g (float[1, 1, S, 8] q) => (y) { y = Identity(q) }"
    local g, rows = model.graph, {}
    for row = 1, side do rows[row] = ("\0\0\0\0"):rep(row) .. ("f"):pack(-math.huge):rep(side - row) end
    local q, size = g.inputs[1], g:add("Shape", {g.inputs[1]}, {start = 2, ["end"] = 3})
    local stored = g:constant(mf.from_bytes(table.concat(rows), "float32", {side, side}))
    local mask = g:add("Slice", {stored, g:constant {0, 0}, g:add("Concat", {size, size}, {axis = 0})})
    g:set_output(1, g:add("SDPA", {q, q, q, mask}, {}, {domain = "moonfuse"}))
    model:infer()
    assert.equal(1, mf.rewrite(model, {target = "moonfuse", memory = 12 << 20}).rules.sdpa_causal.applied)
  end)
end)
