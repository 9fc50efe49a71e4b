-- Whole rules as a newcomer writes them, which lean on several parts of the language at once.
local rewriting = require "rewriting"
local gives, leaves, last = rewriting.gives, rewriting.leaves, rewriting.last

describe("attention with optional steps", function()
  local RULE = [[
    target "moonfuse"
    function rule.r(q, kt, v, cq, by, cap, mask, zero)
      local x = MatMul(q "b h s d" * scalar(cq) | q, kt "b hkv d t")
      x = x / scalar(by) | x
      x = Tanh(x / scalar(cap)) * scalar(cap) | x
      local p = Softmax(x + mask "b? h? s? t?" | x, {axis = -1})
      need(function(m) return (m.zero or 0) == 0 end, "the guard must give 0")
      return MatMul(Where(IsNaN(p), scalar(zero), p) | p, v "b hkv t dv"), function(m)
        return fused.SDPA(m.q, view(m.kt, "b hkv d t -> b hkv t d"), m.v, m.mask,
                          {scale = (m.cq or 1) / (m.by or 1), softcap = m.cap, dead_row = m.zero and "zero" or "nan"})
      end
    end]]
  local function attention(steps)
    return [[g (float[n, 2, s, 4] q, float[n, 2, 4, t] kt, float[n, 2, t, 4] v, float[s, t] mask) => (y)
      <float c = {2}, float cap = {30}, float zero = {0}> { x = MatMul(q, kt) ]] .. steps .. " y = MatMul(w, v) }"
  end
  local OWN = { target = "moonfuse" }

  it("takes those that are there", function()
    gives("SDPA(q, Transpose(kt), v)", RULE, attention "w = Softmax(x)", OWN)
    local model = gives("SDPA(q, Transpose(kt), v, mask)", RULE, attention [[
      a = Div(x, c)  b = Div(a, cap)  d = Tanh(b)  e = Mul(cap, d)  f = Add(mask, e)
      p = Softmax(f)  dead = IsNaN(p)  w = Where(dead, zero, p)]], OWN)
    local attrs = last(model).attrs
    assert.same({ 0.5, 30, "zero" }, { attrs.scale, attrs.softcap, attrs.dead_row })
    leaves(RULE, attention "p = Softmax(x)  dead = IsNaN(p)  w = Where(dead, c, p)", OWN)
  end)
end)

describe("a rule", function()
  it("may slice by bound scalars and plain numbers", function()
    gives("RoPE(x, cos, sin)", [[
      function op.RoPE(x, cos, sin)
        local half = x.shape[4] // 2
        local a, b = Slice(x, 0, half, 3), Slice(x, half, 2 * half, 3)
        return Concat(a * cos - b * sin, b * cos + a * sin, {axis = -1})
      end
      function rule.r(x, cos, sin, half, stop)
        local function twice(t) return Concat(t, t, {axis = -1}) end
        local function part(from, to) return Slice(x "b h s d", from, to, 3, 1) end
        need(function(m) return 2 * m.half == m.d and m.stop >= m.d end, "must split in halves")
        local turned = Concat(-part(scalar(half), scalar(stop)), part(0, scalar(half)), {axis = -1})
        return x * twice(cos) + turned * twice(sin), fused.RoPE(x, cos, sin)
      end]], [[
      g (float[n, 2, s, 8] x, float[s, 4] cos, float[s, 4] sin) => (y)
      <int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i3 = {3}, int64[1] i4 = {4}, int64[1] far = {9223372036854775807}>
        {
        a = Slice(x, i0, i4, i3, i1)  b = Slice(x, i4, far, i3, i1)  minus = Neg(b)  turned = Concat <axis = 3> (minus,
          a)
        c = Concat <axis = 1> (cos, cos)  d = Concat <axis = -1> (sin, sin)  p = Mul(x, c)  r = Mul(turned, d)
          y = Add(p, r)
      }]])
  end)

  it("may join weights, and have several results that share only an input", function()
    gives("Split(MatMul(x, Concat(u, w)), {3, 5}); Split(MatMul(x, Concat(u, w)), {3, 5})[2]", [[
      function rule.r(x, u, w)
        need(function(m) return m.a < m.b end, "one order is enough")
        local y = Split(MatMul(x, Concat(u, w, {axis = 1})), shape{a, b}, {axis = -1})
        return {MatMul(x, u "k a"), MatMul(x, w "k b")}, {y, y[2]}
      end]], "g (float[n, 4] x, float[4, 3] u, float[4, 5] w) => (p, q) { p = MatMul(x, u)  q = MatMul(x, w) }")
  end)

  it("may compute an attribute from sizes", function()
    local rule = [[function rule.r(x, z) return MatMul(x "n d", z "d k") / 2, %s end]]
    local graph = "g (float[n, 4] x, float[4, 3] z) => (y) <float c = {2}> { p = MatMul(x, z)  y = Div(p, c) }"
    for _, built in ipairs { "Gemm(x, z, {alpha = d ^ -0.5})", "Gemm(x, z, {alpha = 2 / d})",
                             "function(m) return Gemm(x, z, {alpha = 1 / math.sqrt(m.d)}) end" } do
      assert.equal(0.5, last((gives("Gemm(x, z)", rule:format(built), graph))).attrs.alpha)
    end
  end)

  it("may compose bound lists", function()
    local model = gives("Transpose(x)", [[function rule.r(x, p, q)
      return Transpose(Transpose(x, {perm = p}), {perm = q}), function(m)
        local perm = {}
        for i, axis in ipairs(m.q) do perm[i] = m.p[axis + 1] end
        return Transpose(m.x, {perm = perm})
      end
    end]], "g (float[2, 3, 4] x) => (y) { a = Transpose(x)  y = Transpose <perm = [1, 0, 2]> (a) }")
    assert.same({ 1, 2, 0 }, last(model).attrs.perm)
  end)

  it("may write booleans for flags", function()
    gives("ReduceL1(x, {1})", [[function rule.r(x)
      return ReduceSum(Abs(x), {1}, {keepdims = false}), ReduceL1(x, {1}, {keepdims = false}) end]],
      "g (float[n, 4] x) => (y) <int64[1] axes = {1}> { a = Abs(x)  y = ReduceSum <keepdims = 0> (a, axes) }")
  end)

  it("may give a number, or an op of numbers alone, beside a value", function()
    gives("Mul(x, Reciprocal(1.41406))", "function rule.r(x) return x / 2 ^ 0.5, x * Reciprocal(Sqrt(2)) end",
          "g (float16[n] x) => (y) <float16 c = {1.4142}> { y = Div(x, c) }", { relative = 3e-3 })
    gives("Abs(2)", "function rule.r(x) return x * 0 + 2, 2 end",
          "g (int32 x) => (y) <int32 o = {0}, int32 c = {2}> { a = Mul(x, o)  b = Add(a, c)  y = Abs(b) }")
  end)

  it("may write out an op that the model has, in any shape", function()
    local rule = "function rule.r(x) return Gelu(x), x * 0.5 * (Erf(x / math.sqrt(2)) + 1) end"
    for _, sizes in ipairs { "n", "n, k", "n, k, 32", "1" } do
      gives("Mul(Mul(x, 0.5), Add(Erf(Div(x, 1.41421)), 1))", rule,
            ("g (float[%s] x) => (y) { y = Gelu(x) }"):format(sizes),
            { opset = 20 })
    end
  end)

  it("may have one result in braces, and unread outputs in its match", function()
    gives("Mul(x, 2)", "function rule.r(x) return {x + x}, {x * 2} end", "g (float[n] x) => (y) { y = Add(x, x) }")
    gives("Abs(x)", "function rule.r(x) return Dropout(x), x end",
          "g (float[n] x) => (y) { a, mask = Dropout(x)  y = Abs(a) }")
  end)

  it("may name sizes and variables like the language's words", function()
    gives("Mul(x, 2)",
          'function rule.r(x) need(function(m) return m.shape == 4 end, "") return x "n shape" + x, x * 2 end',
          "g (float[n, 4] x) => (y) { y = Add(x, x) }")
    gives("Relu(Reshape(x, {4}))",
          "function rule.r(x, shape) return Reshape(Relu(x), shape), Relu(Reshape(x, shape)) end",
          "g (float[2, 2] x) => (y) <int64[1] to = {4}> { r = Relu(x)  y = Reshape(r, to) }")
    gives("Expand(0, Shape(x))", 'function rule.r(x) return x "seq dim" - x, Expand(0, shape{seq, dim}) end',
          "g (float[n, k] x) => (y) { y = Sub(x, x) }")
    for _, name in ipairs { "heads", "size", "scale", "name", "B", "Dv" } do
      gives("Expand(0, Shape(x))", ('function rule.r(x) return x "@" - x, Expand(0, shape{@}) end'):gsub("@", name),
            "g (float[n] x) => (y) { y = Sub(x, x) }")
    end
  end)
end)
