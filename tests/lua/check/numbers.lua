-- Algebra, activations, norms, types and casts.
local cases = require("check.cases").new()

local function on(type, nodes, constants)
  return ("(%s[B,S,12] x, %s[B,S,12] z) <%s c = {%s}> { %s }"):format(type, type, type, constants or 1, nodes)
end

-- Near identities.
cases:right { "x * 1", on("float", "y = Mul(x, c)"), "(x) return x * 1, x" }
cases:wrong { "x * 1.00001", on("float", "y = Mul(x, c)", 1.00001), "(x, c) return x * scalar(c), x" }
cases:wrong { "x * 1.000001", on("float", "y = Mul(x, c)", 1.000001), "(x, c) return x * scalar(c), x" }
cases:wrong { "x + 1e-9", on("float", "y = Add(x, c)", 1e-9), "(x, c) return x + scalar(c), x",
  says = "B=%d, S=%d; x %[%d,%d,%d+%].*magnitude 1e%-06" }
cases:wrong { "x + 1e-20", on("float", "y = Add(x, c)", 1e-20), "(x, c) return x + scalar(c), x" }
cases:wrong { "x * (1 + 1e-10) in float64", on("double", "y = Mul(x, c)", "1.0000000001"),
  "(x, c) return x * scalar(c), x" }
cases:wrong { "a far clip", "(float[B,4] x) <float lo = {-1e6}, float hi = {1e6}> { y = Clip(x, lo, hi) }",
  "(x, lo, hi) return Clip(x, scalar(lo), scalar(hi)), x" }
cases:wrong { "Relu of a scalar", "(float x) { y = Relu(x) }", "(x) return Relu(x), x" }
cases:wrong { "a guard against NaN", on("float", "n = IsNaN(x) y = Where(n, c, x)", 0),
  "(x) return Where(IsNaN(x), 0, x), x" }

-- Algebra, with rounding, cancellation, overflow and domains.
for _, type in ipairs { "float", "double" } do
  local function right(name, nodes, constant, rule)
    cases:right { name .. " in " .. type, on(type, nodes, constant), rule }
  end
  right("a reciprocal", "y = Div(x, c)", 3, "(x, c) return x / scalar(c), function(m) return m.x * (1 / m.c) end")
  right("a reciprocal under Exp", "d = Div(x, c) y = Exp(d)", 7, "(x) return Exp(x / 7), Exp(x * (1 / 7))")
  right("a reciprocal under Sin", "d = Div(x, c) y = Sin(d)", 7, "(x) return Sin(x / 7), Sin(x * (1 / 7))")
  right("cancellation", "s = Add(x, z) y = Sub(s, z)", 1, "(x, z) return (x + z) - z, x")
  right("a difference of squares", "a = Mul(x, x) b = Mul(z, z) y = Sub(a, b)", 1,
    "(x, z) return x * x - z * z, (x + z) * (x - z)")
  right("Softplus", "e = Exp(x) s = Add(e, c) y = Log(s)", 1, "(x) return Log(Exp(x) + 1), Softplus(x)")
  right("Sigmoid", "n = Neg(x) e = Exp(n) s = Add(e, c) y = Div(c, s)", 1, "(x) return 1 / (1 + Exp(-x)), Sigmoid(x)")
  right("Tanh by Sigmoid", "y = Tanh(x)", 1, "(x) return Tanh(x), 2 * Sigmoid(2 * x) - 1")
  right("Exp of Log", "l = Log(x) y = Exp(l)", 1, "(x) return Exp(Log(x)), x")
  right("Log of Exp", "e = Exp(x) y = Log(e)", 1, "(x) return Log(Exp(x)), x")
  right("a product of exponentials", "a = Exp(x) b = Exp(z) y = Mul(a, b)", 1,
    "(x, z) return Exp(x) * Exp(z), Exp(x + z)")
  right("LogSoftmax", "p = Softmax(x) y = Log(p)", 1, "(x) return Log(Softmax(x)), LogSoftmax(x)")
  right("a root", "y = Pow(x, c)", 0.5, "(x) return x ^ 0.5, Sqrt(x)")
  right("comparing roots", "a = Sqrt(x) b = Sqrt(z) y = Greater(a, b)", 1,
    "(x, z) return Greater(Sqrt(x), Sqrt(z)), Greater(x, z)")
  right("LeakyRelu", "s = Mul(x, c) y = Max(x, s)", 0.1,
    "(x, c) return Max(x, x * scalar(c)), LeakyRelu(x, {alpha = c})")
end
cases:right { "x - x", on("float", "y = Sub(x, x)"), "(x) return x - x, x * 0" }
cases:right { "Softplus of a scalar", "(float x) <float c = {1}> { e = Exp(x) s = Add(e, c) y = Log(s) }",
  "(x) return Log(Exp(x) + 1), Softplus(x)" }
cases:wrong { "Softplus that overflows", on("float", "y = Softplus(x)"), "(x) return Softplus(x), Log(Exp(x) + 1)" }
cases:wrong { "a root of a product", on("float", "m = Mul(x, z) y = Sqrt(m)"),
  "(x, z) return Sqrt(x * z), Sqrt(x) * Sqrt(z)" }
cases:wrong { "Softmax without its shift", on("float", "y = Softmax(x)"),
  "(x) return Softmax(x), Exp(x) / ReduceSum(Exp(x), {axes = {-1}})" }
cases:unchecked { "nothing in the domain", on("float", "a = Abs(x) n = Sub(c, a) y = Sqrt(n)", -1),
  "(x) return Sqrt(-1 - Abs(x)), x", says = "nothing was left to compare" }

-- Comparisons.
cases:right { "Not Less", on("float", "l = Less(x, z) y = Not(l)"),
  "(x, z) return Not(Less(x, z)), GreaterOrEqual(x, z)" }
cases:wrong { "ties", on("float", "l = Less(x, z) y = Not(l)"), "(x, z) return Not(Less(x, z)), Greater(x, z)" }
cases:wrong { "a tie with a constant", on("float", "y = Greater(x, c)", 0.3),
  "(x, c) return Greater(x, scalar(c)), GreaterOrEqual(x, c)" }
cases:wrong { "rounding halves", on("float", "y = Round(x)"), "(x) return Round(x), Floor(x + 0.5)" }

-- Activations.
local tanh_gelu = '(x) return Gelu(x), Gelu(x, {approximate = "tanh"})'
cases:wrong { "tanh for erf", on("float", "y = Gelu(x)"), tanh_gelu }
cases:right { "tanh for erf, on purpose", on("float", "y = Gelu(x)"), (tanh_gelu:gsub("return",
  "tolerance(1e-3) return")) }
cases:wrong { "a tolerance too small", on("float", "y = Gelu(x)"), (tanh_gelu:gsub("return",
  "tolerance(1e-6) return")) }
cases:right { "Gelu spelt out", on("float", "y = Gelu(x)"),
  "(x) return Gelu(x), x * 0.5 * (1 + Erf(x / math.sqrt(2)))" }
cases:right { "Gelu spelt out in float16", "(float16[B,12] x) { y = Gelu(x) }",
  "(x) return Gelu(x), x * 0.5 * (1 + Erf(x / math.sqrt(2)))" }
cases:wrong { "1% in float16", "(float16[B,12] x) { y = Neg(x) }", "(x) return -x, x * -1.01" }

-- In types of 16 bits the bound is tight, and the replacement's constants are rounded coarsely.
for _, type in ipairs { "float16", "bfloat16" } do
  local function right(op, replacement)
    cases:right { ("%s spelt out in %s"):format(op, type), ("(%s[B,S,64] x) { y = %s(x) }"):format(type, op),
      ("(x) return %s(x), %s"):format(op, replacement) }
  end
  right("Neg", "x * (1 / 3) * (1 / 7) * -21")
  right("Sin", "Cos(x * 0.1 * 10 - math.pi / 2)")
  right("HardSwish", "x * Clip(x * (1 / 6) + 0.5, 0, 1)")
  right("Selu", "1.0507009873554805 * Elu(x, {alpha = 1.6732632423543772})")
  right("LogSoftmax", ("x - Cast(ReduceLogSumExp(Cast(x, {to = 1}), {axes = {-1}}), {to = %q})"):format(type))
end

-- Norms and reductions, at sizes that must shrink.
local function rms(type, size)
  return ([[(%s[1,4096,%d] x, %s[%d] g) <float e32 = {1e-6}, int64[1] last = {-1}> {
    s = Mul(x, x) m = ReduceMean(s, last) e = Cast <to = %d> (e32) a = Add(m, e) r = Sqrt(a) n = Div(x, r) y = Mul(n, g)
  }]]):format(type, size, type, size, type == "float" and 1 or 10)
end
local rms_rule = [[(x, g, e)
  return x / Sqrt(ReduceMean(x * x, {axes = {-1}}) + Cast(scalar(e), {to = %d})) * g,
    RMSNormalization(x, g, {epsilon = %s})]]
cases:right { "RMSNorm", rms("float", 4096), rms_rule:format(1, "e"), opset = 23 }
cases:right { "RMSNorm whose squares overflow", rms("float16", 4096), rms_rule:format(10, "1.0133e-6"), opset = 23 }
cases:wrong { "a wrong epsilon", rms("float", 4096), rms_rule:format(1, "1e-5"), opset = 23 }
cases:wrong { "a nearly right epsilon", rms("float", 4096), rms_rule:format(1, "1.01e-6"), opset = 23 }

local function mean(size, by)
  return ("(float[4096,%d] x) <int64[1] last = {-1}, float n = {%s}> { s = ReduceSum(x, last) y = Div(s, n) }")
    :format(size, by)
end
local mean_rule = "(x, n) return ReduceSum(x, {axes = {-1}}) / scalar(n), ReduceMean(x, {axes = {-1}})"
cases:right { "a mean", mean(4096, 4096), mean_rule }
cases:right { "a long mean", mean(151936, 151936), mean_rule }
cases:wrong { "a mean by one less", mean(4096, 4095), mean_rule }
for by = 2, 6 do
  cases:wrong { "a mean that is right at size " .. by, mean(4096, by), mean_rule }
end
cases:right { "a size that no constant shows",
  "(float[4096,768] x) <int64[1] a = {-1}> { s = Sub(x, x) y = ReduceLogSumExp(s, a) }",
  "(x) return ReduceLogSumExp(x - x, {axes = {-1}}), ReduceMax(x * 0, {axes = {-1}}) + math.log(768)" }
cases:wrong { "the other axis of a square", "(float[4096,4096] x) { y = Softmax(x) }",
  "(x) return Softmax(x), Softmax(x, {axis = 0})" }
cases:wrong { "right only at size 1", "(float[B,S] x) <int64[1] a = {1}> { y = ReduceSum(x, a) }",
  "(x) return ReduceSum(x, {axes = {1}}), ReduceMax(x, {axes = {1}})" }

-- Types and shapes of results.
cases:wrong { "a changed type", on("float", "y = Cast <to = 11> (x)"), "(x) return Cast(x, {to = 11}), x",
  says = "float64" }
cases:wrong { "a lost broadcast", "(float[B,1] x, float[B,S] z) <float c = {0}> { m = Mul(z, c) y = Add(x, m) }",
  "(x, z) return x + z * 0, x", says = "shape" }
cases:wrong { "a broadcast that may be lost",
  "(float[N] x, float[M] z) <float c = {0}> { m = Mul(z, c) y = Add(x, m) }",
  "(x, z) return x + z * 0, x", says = "N=1" }
cases:right { "a broadcast either way", "(float[N] x, float[M] z) { n = Neg(z) y = Add(x, n) }",
  "(x, z) return x + -z, x - z" }

-- Casts.
local function round_trip(verdict, from, own, through)
  cases[verdict](cases, { ("%s through type %d"):format(from, through),
    ("(%s[B,12] x) { t = Cast <to = %d> (x) y = Cast <to = %d> (t) }"):format(from, through, own),
    ("(x) return Cast(Cast(x, {to = %d}), {to = %d}), x"):format(through, own) })
end
round_trip("right", "float", 1, 11)
round_trip("right", "float16", 10, 1)
round_trip("right", "int32", 6, 7)
round_trip("right", "int32", 6, 11)
round_trip("right", "bool", 9, 1)
round_trip("wrong", "float", 1, 10)
round_trip("wrong", "double", 11, 1)
round_trip("wrong", "float16", 10, 16)
round_trip("wrong", "bfloat16", 16, 10)
round_trip("wrong", "float", 1, 7)
round_trip("wrong", "int64", 7, 6)
round_trip("wrong", "int32", 6, 1)
round_trip("wrong", "int32", 6, 2)
round_trip("wrong", "int64", 7, 9)
cases:right { "Softmax in float32", "(float16[B,12] x) { w = Cast <to = 1> (x) p = Softmax(w) y = Cast <to = 10> (p) }",
  "(x) return Cast(Softmax(Cast(x, {to = 1})), {to = 10}), Softmax(x)" }
cases:right { "a Cast moved past Relu", on("float", "r = Relu(x) y = Cast <to = 10> (r)"),
  "(x) return Cast(Relu(x), {to = 10}), Relu(Cast(x, {to = 10}))" }

-- Integers and booleans.
cases:right { "doubling", on("int64", "y = Mul(x, c)", 2), "(x) return x * 2, x + x" }
cases:right { "a remainder", on("int32", "d = Div(x, z) m = Mul(d, z) y = Sub(x, m)"),
  "(x, z) return x - x / z * z, Mod(x, z, {fmod = 1})" }
cases:wrong { "a remainder's sign", on("int32", "d = Div(x, z) m = Mul(d, z) y = Sub(x, m)"),
  "(x, z) return x - x / z * z, Mod(x, z)" }
cases:wrong { "integer division", on("int64", "d = Div(x, c) y = Mul(d, c)", 2), "(x) return x / 2 * 2, x" }
cases:wrong { "integer division by much", on("int64", "y = Div(x, c)", 1000), "(x) return x / 1000, x * 0" }
local flags = "(bool[B,4] a, bool[B,4] b) { n = And(a, b) y = Not(n) }"
cases:right { "De Morgan", flags, "(a, b) return Not(And(a, b)), Or(Not(a), Not(b))" }
cases:wrong { "not De Morgan", flags, "(a, b) return Not(And(a, b)), And(Not(a), Not(b))" }

-- Several results, new ops, and ops that cannot be run.
local two = "(float[B,4] x) => (y, z) { y = Sin(x) n = Neg(x) z = Cos(n) }"
cases:right { "two results", two, "(x) local s = Sin(x) return {s, Cos(-x)}, {s, Cos(x)}" }
cases:wrong { "the second result", two, "(x) local s = Sin(x) return {s, Cos(-x)}, {s, -Cos(x)}", says = '"z" differs' }
local gated = "(float[1,4096,11008] a, float[1,4096,11008] b) { s = Sigmoid(a) t = Mul(a, s) y = Mul(t, b) }"
local swiglu = "function op.SwiGLU(a, b) return a * Sigmoid(a) * b end"
cases:right { "a defined op", gated, "(a, b) return a * Sigmoid(a) * b, fused.SwiGLU(a, b)", before = swiglu }
cases:wrong { "a defined op, misused", gated, "(a, b) return a * Sigmoid(a) * b, fused.SwiGLU(b, a)", before = swiglu }
local turned = [[(float[2,32,4096,128] x) <int64[1] z = {0}, int64[1] h = {64}, int64[1] e = {128}, int64[1] a = {3}> {
  lo = Slice(x, z, h, a) hi = Slice(x, h, e, a) y = Concat <axis = 3> (hi, lo) }]]
local turn = "function op.Turn(x) return Concat(Slice(x, {%d}, {128}, {3}), Slice(x, {0}, {%d}, {3}), {axis = 3}) end"
local turn_rule = "(x) return Concat(Slice(x, 64, 128, 3), Slice(x, 0, 64, 3), {axis = 3}), fused.Turn(x)"
cases:right { "a defined op that slices", turned, turn_rule, before = turn:format(64, 64) }
cases:wrong { "a defined op that slices elsewhere", turned, turn_rule, before = turn:format(96, 96) }
cases:unchecked { "an unknown op", on("float", "y = Relu(x)"), '(x) return Relu(x), domain("acme").Fast(x)',
  says = "acme.Fast has no evaluator" }
cases:unchecked { "a random op", on("float", "r = RandomUniformLike(x) y = Neg(r)"),
  "(x) return -RandomUniformLike(x), RandomUniformLike(x) - 1", says = "RandomUniformLike is random" }
cases:right { "an input of unknown rank", "(float[] x) { n = Neg(x) y = Neg(n) }", "(x) return - -x, x" }

return cases
