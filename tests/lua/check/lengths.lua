-- Rules that are wrong only on long axes or in the model's own precision, and their right neighbours.
local cases = require("check.cases").new()

local POSITIONS = "sizes = Shape(q) n = Gather(sizes, two) i = Range(zero, n, one) "
  .. "row = Unsqueeze(i, second) col = Unsqueeze(i, first)"

-- Attention whose mask `keep` is built from the positions `row` and `col` and the constant w.
local function masked(mask, w, type, length)
  return (([[($[B,2,S,8] q, $[B,2,S,8] k, $[B,2,S,8] v)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0}, int64[1] second = {1},
     float fill32 = {-inf}, int64 w = {%d}> { %s d = Sub(row, col) past = GreaterOrEqual(d, zero) %s
      keep = And(past, near) kt = Transpose <perm = [0,1,3,2]> (k) s = MatMul(q, kt) fill = Cast <to = %d> (fill32)
      m = Where(keep, s, fill) p = Softmax(m) y = MatMul(p, v) }]])
    :format(w, POSITIONS, mask, type == "float16" and 10 or 1):gsub("%$", type or "float")
    :gsub("2,S,8", "2," .. (length or "S") .. ",8"))
end
local function raise(near, attrs)
  return ([[(q, k, v, n, w, fill, to)
    local i = Range(0, n, 1)
    local row, col = Unsqueeze(i, {1}), Unsqueeze(i, {0})
    local keep = And(GreaterOrEqual(row - col, 0), %s)
    local scores = Where(keep, MatMul(q, view(k, "b h t d -> b h d t")), Cast(scalar(fill), {to = to}))
    return MatMul(Softmax(scores), v), function(m) return fused.SDPA(q, k, v, {scale = 1, causal = 1, %s}) end]])
    :format(near, attrs)
end

local WINDOW = "Less(row - col, scalar(w))"
for _, w in ipairs { 7, 128, 4096, 131072 } do
  for _, type in ipairs { "float", "float16" } do
    local graph, name = masked("near = Less(d, w)", w, type), ("a window of %d in %s"):format(w, type)
    cases:right { name, graph, raise(WINDOW, "window = m.w") }
    cases:wrong { name .. ", dropped", graph, raise(WINDOW, "") }
    cases:wrong { name .. ", one too long", graph, raise(WINDOW, "window = m.w + 1") }
    cases:wrong { name .. ", halved", graph, raise(WINDOW, "window = m.w // 2") }
  end
end
cases:wrong { "a short window, at its real length", masked("near = Less(d, w)", 128), raise(WINDOW, ""),
  says = "S=130" }
cases:wrong { "a long window, scaled", masked("near = Less(d, w)", 4096), raise(WINDOW, ""),
  says = "4096 scaled down to 8" }
cases:right { "a window longer than a fixed length", masked("near = Less(d, w)", 4096, "float", 512), raise(WINDOW,
  "") }
cases:right { "a window within a fixed length", masked("near = Less(d, w)", 1024, "float", 4096),
  raise(WINDOW, "window = m.w") }
cases:wrong { "a window within a fixed length, dropped", masked("near = Less(d, w)", 1024, "float", 4096),
  raise(WINDOW, "") }
local chunked = masked("a = Div(row, w) b = Div(col, w) near = Equal(a, b)", 8192)
cases:wrong { "chunks taken for a causal mask", chunked, raise("Equal(row / scalar(w), col / w)", "") }
cases:wrong { "chunks taken for a window", chunked, raise("Equal(row / scalar(w), col / w)", "window = m.w") }

local attention = "(float[B,4,S,8] q, float[B,4,T,8] k, float[B,4,T,8] v) { y = moonfuse.SDPA <%s> (q, k, v) }"
cases:wrong { "a window that is added", attention:format 'causal = 1, align = "end"',
  "(q, k, v, attrs) return fused.SDPA(q, k, v, attrs{window = 0}), fused.SDPA(q, k, v, attrs{window = 32768})" }
cases:wrong { "a window inside a defined op", attention:format "causal = 1",
  "(q, k, v) return fused.SDPA(q, k, v, {causal = 1}), fused.Local(q, k, v)",
  before = "function op.Local(q, k, v) return fused.SDPA(q, k, v, {causal = 1, window = 2048}) end" }
cases:wrong { "a band taken for a triangle", [[(float[S,S] x) <int64 k = {-1023}> {
  l = Trilu <upper = 0> (x) y = Trilu(l, k) }]], "(x, k) local l = Trilu(x, {upper = 0}) return Trilu(l, k), l" }
cases:right { "a band from either side", [[(float[S,S] x) <int64 k = {-1023}> {
  l = Trilu <upper = 0> (x) y = Trilu(l, k) }]],
  "(x, k) return Trilu(Trilu(x, {upper = 0}), k), function(m) return Trilu(Trilu(x, k), {upper = 0}) end" }

-- Positions that are clamped, or pass through a narrow type.
local function positions(nodes)
  return ([[(float[B,1,S] q) <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 w = {4095}> {
    sizes = Shape(q) n = Gather(sizes, two) i = Range(zero, n, one) %s a = Cast <to = 1> (p) y = Sin(a) }]])
      :format(nodes)
end
local function through(pattern, replacement)
  return ("(n) local i = Range(0, n, 1) return Sin(Cast(%s, {to = 1})), Sin(Cast(%s, {to = 1}))")
    :format(pattern, replacement)
end
cases:wrong { "a dropped clamp on positions", positions "p = Min(i, w)", through("Min(i, 4095)", "i") }
cases:wrong { "a dropped wrap of positions", positions "p = Mod(i, w)", through("Mod(i, 4095)", "i") }
cases:right { "a clamp, spelt otherwise", positions "p = Min(i, w)",
  through("Min(i, 4095)", "Where(Less(i * 2, 8190), i, 4095)") }
for _, type in ipairs { "int8", "uint8", "int16", "bfloat16", "float16" } do
  cases:wrong { "positions through " .. type, positions "p = Neg(i)",
    through("-i", ("-Cast(Cast(i, {to = %q}), {to = 'float32'})"):format(type)) }
end
cases:right { "positions through int32", positions "p = Neg(i)", through("-i", "-Cast(i, {to = 'int32'})") }

-- An open length behind strided convolutions must be long before anything is left of it.
cases:right { "a length behind strides", [[(float[B,1,T] x, float[8,1,10] a, float[8,8,30] b, float[8,8,30] c) {
  p = Conv <strides = [5]> (x, a) q = Conv <strides = [8]> (p, b) r = Conv <strides = [8]> (q, c) n = Neg(r)
    y = Neg(n) }]],
  "(x) return - -x, x" }
local depthwise = "(float[B,2048,S] x, float[2048,1,4] w) { c = Conv <group = 2048, pads = [3,0]> (x, w) y = Neg(c) }"
cases:right { "a wide depthwise Conv", depthwise, "(x, w, attrs) return -Conv(x, w, attrs), Conv(-x, w, attrs)" }
cases:wrong { "a wide depthwise Conv, twice negated", depthwise,
  "(x, w, attrs) return -Conv(x, w, attrs), Conv(-x, -w, attrs)" }

-- The model's own precision.
local moments = [[(%s[B,768] x) <int64[1] a = {-1}> {
  m = ReduceMean(x, a) d = Sub(x, m) s = Mul(d, d) y = ReduceMean(s, a) }]]
local variance = [[(x)
  local function mean(t) return ReduceMean(t, {axes = {-1}}) end
  local d = x - mean(x)
  return mean(d * d), %s]]
for _, type in ipairs { "float", "bfloat16" } do
  cases:wrong { "the variance by moments in " .. type, moments:format(type),
    variance:format "mean(x * x) - mean(x) * mean(x)", says = "loses accuracy" }
  cases:right { "the variance by a sum in " .. type, moments:format(type), variance
    :format "ReduceSumSquare(d, {-1}) / 768" }
end
cases:right { "the variance by moments in float64", moments:format "double", variance
  :format "mean(x * x) - mean(x) * mean(x)" }
local distance = [[(float[B,64] a, float[B,64] b) <int64[1] last = {-1}> { d = Sub(a, b)
  y = ReduceSumSquare(d, last) }]]
cases:wrong { "a distance by expanding its square", distance,
  "(a, b) return ReduceSumSquare(a - b, {-1}), ReduceSum(a * a + b * b, {-1}) - 2 * ReduceSum(a * b, {-1})" }
cases:right { "a factor over a difference",
  "(float[B,64] a, float[B,64] b, float[64] c) { d = Sub(a, b) y = Mul(d, c) }",
  "(a, b, c) return (a - b) * c, a * c - b * c" }
local scaled = "(%s[B,S,%d] q, %s[B,%d,S] k) <float c32 = {0.088}> { c = Cast <to = %d> (c32) %s }"
local early, late = "a = Mul(q, c) y = MatMul(a, k)", "a = MatMul(q, k) y = Mul(a, c)"
local later = "(q, k, c, to) local f = Cast(scalar(c), {to = to}) return MatMul(q * f, k), MatMul(q, k) * f"
for _, size in ipairs { 64, 128 } do
  cases:wrong { "a late scale in float16, over " .. size, scaled:format("float16", size, "float16",
    size, 10, early), later }
end
cases:right { "a late scale in float32", scaled:format("float", 128, "float", 128, 1, early), later }
cases:right { "an early scale in float16", scaled:format("float16", 128, "float16", 128, 10, late),
  "(q, k, c, to) local f = Cast(scalar(c), {to = to}) return MatMul(q, k) * f, MatMul(q * f, k)" }
cases:wrong { "a mean by a sum in float16", "(float16[B,4096] x) <int64[1] a = {-1}> { y = ReduceMean(x, a) }",
  "(x) return ReduceMean(x, {-1}), ReduceSum(x, {-1}) / 4096" }
cases:wrong { "a mean of an open length by a sum in float16",
  "(float16[S,4] x) <int64[1] a = {0}> { y = ReduceMean(x, a) }",
  "(x) return ReduceMean(x 's n', {0}), function(m) return ReduceSum(x, {0}) / Cast(shape{m.s}, {to = 10}) end" }

return cases
