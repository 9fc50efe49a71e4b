-- Views, slices, indices, products, convolutions and constants, mostly at sizes that must shrink.
local cases = require("check.cases").new()

local split = [[(float[1,4096,4096] x) <int64[4] s = {1,4096,32,128}> {
  r = Reshape(x, s) t = Transpose <perm = [0,2,1,3]> (r) y = Relu(t) }]]
local split_rule = '(x) return Relu(view(x, "b s (h d) -> b h s d")), view(Relu(x), "%s")'
cases:right { "splitting heads", split, split_rule:format "b s (h d) -> b h s d" }
cases:wrong { "splitting heads the other way", split, split_rule:format "b s (d h) -> b h s d" }

local repeated = [[(float[B,8,T,128] x) <int64[4] r = {1,4,1,1}> { t = Tile(x, r) y = Relu(t) }]]
local repeat_rule = '(x) return Relu(view(x, "b h t d -> b (g h) t d")), view(Relu(x), "b h t d -> b (%s) t d")'
cases:right { "repeating heads", repeated, repeat_rule:format "g h" }
cases:wrong { "repeating heads in another order", repeated, repeat_rule:format "h g" }

cases:right { "two reshapes", [[(float[B,600,400] x) <int64[3] a = {0,400,600}, int64[2] b = {-1,300}> {
  r = Reshape(x, a) y = Reshape(r, b) }]], "(x, a, b) return Reshape(Reshape(x, a), b), Reshape(x, b)" }
cases:wrong { "a reshape that copies a size", [[(float[2,3,4] x) <int64[2] a = {6,4}, int64[2] b = {0,-1}> {
  r = Reshape(x, a) y = Reshape(r, b) }]], "(x, a, b) return Reshape(Reshape(x, a), b), Reshape(x, b)" }
cases:right { "a shape that is an input", "(float[B,12] x, int64[3] s) { r = Reshape(x, s) y = Relu(r) }",
  "(x, s) return Relu(Reshape(x, s)), Reshape(Relu(x), s)" }
cases:right { "expanding to an input", "(float[B,1] x, int64[3] s) { r = Expand(x, s) y = Relu(r) }",
  "(x, s) return Relu(Expand(x, s)), Expand(Relu(x), s)" }
cases:right { "a length that must be even", "(float[S] x) <int64[2] s = {-1,8}> { r = Reshape(x, s) y = Relu(r) }",
  "(x, s) return Relu(Reshape(x, s)), Reshape(Relu(x), s)" }
cases:wrong { "a reshape for a transpose", "(float[4096,4096] x) { y = Transpose <perm = [1,0]> (x) }",
  "(x) return Transpose(x, {perm = {1, 0}}), x" }
cases:wrong { "Squeeze without axes", "(float[B,1,4] x) <int64[1] a = {1}> { y = Squeeze(x, a) }",
  "(x) return Squeeze(x, {axes = {1}}), Squeeze(x)" }
cases:wrong { "the wrong size", "(float[B,S] x) { y = Shape <start = 1> (x) }",
  "(x) return Shape(x, {start = 1}), Shape(x, {['end'] = 1})" }

-- Products.
local product = "(float[4096,4096] a, float[4096,4096] b) { m = MatMul(a, b) y = Transpose <perm = [1,0]> (m) }"
local product_rule = [[(a, b) local function t(x) return Transpose(x, {perm = {1, 0}}) end
  return t(MatMul(a, b)), MatMul(%s)]]
cases:right { "a transposed product", product, product_rule:format "t(b), t(a)" }
cases:wrong { "a transposed product, out of order", product, product_rule:format "t(a), t(b)" }
cases:right { "Gemm", "(float[S,4096] a, float[4096,11008] b, float[11008] c) { m = MatMul(a, b) y = Add(m, c) }",
  "(a, b, c) return MatMul(a, b) + c, Gemm(a, b, c)" }
cases:right { "two products as one", [[(float[S,4096] a, float[4096,4096] b, float[4096,1024] c) {
  p = MatMul(a, b) q = MatMul(a, c) y = Concat <axis = 1> (p, q) }]],
  "(a, b, c) return Concat(MatMul(a, b), MatMul(a, c), {axis = 1}), MatMul(a, Concat(b, c, {axis = 1}))" }
local packed = [[(float[S,4096] a, float[4096,4096] b, float[4096,1024] c) => (y, z) {
  y = MatMul(a, b) z = MatMul(a, c) }]]
local packed_rule = [[(a, b, c)
  local parts = Split(MatMul(a, Concat(%s, {axis = 1})), {axis = 1, split = {4096, 1024}})
  return {MatMul(a, b "k 4096"), MatMul(a, c "k 1024")}, {parts[1], parts[2]}]]
cases:right { "one product, split", packed, packed_rule:format "b, c" }
cases:wrong { "one product, split out of order", packed, packed_rule:format "c, b" }
cases:right { "Einsum", "(float[B,512,768] a, float[768,3072] b) { y = MatMul(a, b) }",
  '(a, b) return MatMul(a, b), Einsum(a, b, {equation = "bsk,kn->bsn"})' }

-- Slices, pads and indices.
local function slice(shape, stop)
  return ([[(float[%s] x) <int64[1] from = {0}, int64[1] to = {%d}, int64[1] axis = {1}> {
    s = Slice(x, from, to, axis) y = Relu(s) }]]):format(shape, stop)
end
local slice_rule = "(x, from, to, axis) return Relu(Slice(x, from, to, axis)), %s"
cases:right { "Relu before Slice", slice("4096,12288", 4096), slice_rule:format "Slice(Relu(x), from, to, axis)" }
cases:right { "a slice of everything", slice("B,S", math.maxinteger), slice_rule:format "Relu(x)" }
cases:wrong { "a slice of all that is short", slice("B,S", 512), slice_rule:format "Relu(x)", says = "S=51%d" }
local corner = [[(float[8192,8192] x) <int64[2] from = {%d,0}, int64[2] to = {%d,4096}, int64[2] other = {0,0}> {
  s = Slice(x, from, to) y = Relu(s) }]]
cases:right { "a slice of two long axes", corner:format(4095, 4096),
  "(x, from, to) return Relu(Slice(x, from, to)), Slice(Relu(x), from, to)" }
cases:wrong { "another slice of two long axes", corner:format(4095, 4096),
  "(x, from, to) return Relu(Slice(x, from, to)), Slice(Relu(x), {starts = {4094, 0}, ends = {4095, 4096}})" }
local halves = "(float[B,4096] x) { a, b = Split <axis = 1, num_outputs = 2> (x) y = Concat <axis = 1> (%s) }"
local halves_rule = "(x) local s = Split(x, {axis = 1, num_outputs = 2}) return Concat(%s, {axis = 1}), x"
cases:right { "Split and Concat", halves:format "a, b", halves_rule:format "s[1], s[2]" }
cases:wrong { "Split and Concat, swapped", halves:format "b, a", halves_rule:format "s[2], s[1]" }
local pad = "(float[B,224,224] x) <int64[6] p = {0,1,1,0,1,1}> { t = Pad(x, p) y = %s(t) }"
cases:right { "Relu before Pad", pad:format "Relu", "(x, p) return Relu(Pad(x, p)), Pad(Relu(x), p)" }
cases:wrong { "Sigmoid before Pad", pad:format "Sigmoid", "(x, p) return Sigmoid(Pad(x, p)), Pad(Sigmoid(x), p)" }
local lookup = "(float[128256,4096] t, int64[B,S] i) { g = Gather(t, i) y = Softmax(g) }"
cases:right { "Softmax before Gather", lookup, "(t, i) return Softmax(Gather(t, i)), Gather(Softmax(t), i)" }
cases:wrong { "Gather from the other end", lookup, "(t, i) return Softmax(Gather(t, i)), Gather(Softmax(t), Abs(i))" }
cases:right { "Gather from a short table", "(float[2,4] t, int64[B] i) { g = Gather(t, i) y = Relu(g) }",
  "(t, i) return Relu(Gather(t, i)), Gather(Relu(t), i)" }
cases:right { "a fixed index", "(float[B,4096,768] t) <int64 i = {4095}> { g = Gather <axis = 1> (t, i) y = Relu(g) }",
  "(t, i) return Relu(Gather(t, i, {axis = 1})), Gather(Relu(t), i, {axis = 1})" }
cases:right { "Max over parts", [[(float[B,P] a, float[B,S] b) <int64[1] x = {1}> {
  c = Concat <axis = 1> (a, b) y = ReduceMax(c, x) }]], [[(a, b)
  local function top(t) return ReduceMax(t, {axes = {1}}) end
  return top(Concat(a, b, {axis = 1})), Max(top(a), top(b))]] }
cases:right { "Max over two slices", [[(float[B,4096] x) <int64[1] a = {1}> { y = ReduceMax(x, a) }]], [[(x)
  local function top(from, to) return ReduceMax(Slice(x, {from}, {to}, {1}), {axes = {1}}) end
  return ReduceMax(x "b 4096", {axes = {1}}), Max(top(0, 1000), top(1000, 4096))]] }
cases:wrong { "Max over two slices with a gap", [[(float[B,12] x) <int64[1] a = {1}> { y = ReduceMax(x, a) }]], [[(x)
  local function top(from, to) return ReduceMax(Slice(x, {from}, {to}, {1}), {axes = {1}}) end
  return ReduceMax(x "b 12", {axes = {1}}), Max(top(0, 5), top(6, 12))]] }
cases:wrong { "a far diagonal", "(float[S,T] x) <int64 k = {40}> { y = Trilu <upper = 0> (x, k) }",
  "(x, k) return Trilu(x, k, {upper = 0}), x" }
cases:right { "the smallest by TopK", "(float[B,50257] x) <int64[1] k = {40}> { e = Neg(x) v, y = TopK(e, k) }",
  "(x, k) return TopK(-x, k)[2], TopK(x, k, {largest = 0})[2]" }
cases:right { "Dropout at inference", "(float[B,4] x) { y = Dropout(x) }", "(x) return Dropout(x), x" }
cases:unchecked { "Dropout that may train", "(float[B,4] x, float r, bool t) { y = Dropout(x, r, t) }",
  "(x, r, t) return Dropout(x, r, t), x", says = "random" }
cases:right { "an empty part", "(float[B,0] a, float[B,4] b) { y = Concat <axis = 1> (a, b) }",
  "(a, b) return Concat(a, b, {axis = 1}), b" }
cases:right { "Softmax of an old opset", "(float[B,512,768] x) { n = Neg(x) m = Neg(n) y = Softmax <axis = 2> (m) }",
  "(x) return Softmax(- -x), Softmax(x)", opset = 11 }
cases:right { "Relu before Resize", [[(float[1,256,128,128] x) <int64[4] s = {1,256,256,256}> {
  r = Resize(x, "", "", s) y = Relu(r) }]], "(x, s) return Relu(Resize(x, nil, nil, s)), Resize(Relu(x), nil, nil, s)" }
cases:right { "Relu after MaxPool", [[(float[B,64,112,112] x) { r = Relu(x)
  y = MaxPool <kernel_shape = [3,3], strides = [2,2]> (r) }]],
  "(x, attrs) return MaxPool(Relu(x), attrs), Relu(MaxPool(x, attrs))" }
cases:right { "groups of channels", [[(float[B,320,64,64] x, float[32] g, float[32] b)
  <int64[3] s = {0,32,-1}, int64[4] t = {0,320,64,64}> { r = Reshape(x, s) n = InstanceNormalization(r, g, b)
  u = Reshape(n, t) y = Relu(u) }]], [[(x, s, g, b, t) local n = InstanceNormalization(Reshape(x, s), g, b)
  return Relu(Reshape(n, t)), Reshape(Relu(n), t)]] }
cases:right { "GroupNormalization", [[(float[B,320,64,64] x, float[320] g, float[320] b) {
  n = Neg(x) y = GroupNormalization <num_groups = 32> (n, g, b) }]],
  "(x, g, b, attrs) return GroupNormalization(-x, g, b, attrs), GroupNormalization(x, -g, b, attrs)", opset = 21 }
cases:right { "windows of an image", [[(float[B,56,56,96] x) <int64[6] s = {0,8,7,8,7,96}, int64[3] t = {-1,49,96}> {
  r = Reshape(x, s) p = Transpose <perm = [0,1,3,2,4,5]> (r) w = Reshape(p, t) y = Relu(w) }]],
  [[(x) local windows = "b (h i) (w j) c -> (b h w) (i j) c"
  return Relu(view(x, windows)), view(Relu(x), windows)]] }
cases:right { "SpaceToDepth", "(float[B,3,640,640] x) { s = SpaceToDepth <blocksize = 2> (x) y = Relu(s) }",
  "(x, attrs) return Relu(SpaceToDepth(x, attrs)), SpaceToDepth(Relu(x), attrs)" }
cases:right { "a size as a divisor", [[(float[B,S,768] x) <int64[1] a = {1}> { s = ReduceSum(x, a)
  n = Shape <start = 1, end = 2> (x) f = Cast <to = 1> (n) y = Div(s, f) }]],
  "(x, n) return ReduceSum(x, {axes = {1}}) / Cast(n, {to = 1}), ReduceMean(x, {axes = {1}})" }
cases:right { "a patch embedding", [[(float[B,3,224,224] x, float[768,3,16,16] w) <int64[3] s = {0,768,196}> {
  c = Conv <strides = [16,16]> (x, w) r = Reshape(c, s) y = Relu(r) }]],
  "(x, w, s, attrs) return Relu(Reshape(Conv(x, w, attrs), s)), Reshape(Neg(Min(Conv(-x, w, attrs), 0)), s)" }
cases:right { "Pad into Conv", [[(float[B,64,56,56] x, float[64,64,3,3] w) <int64[8] p = {0,0,1,1,0,0,1,1}> {
  t = Pad(x, p) y = Conv(t, w) }]], "(x, p, w) return Conv(Pad(x, p), w), Conv(x, w, {pads = {1, 1, 1, 1}})" }
cases:right { "Pad into Conv, of any size", [[(float[B,3,H,W] x, float[64,3,7,7] w) <int64[8] p = {0,0,1,1,0,0,1,1}> {
  t = Pad(x, p) y = Conv(t, w) }]], "(x, p, w) return Conv(Pad(x, p), w), Conv(x, w, {pads = {1, 1, 1, 1}})" }
cases:wrong { "reflection into Conv", [[(float[B,3,H,W] x, float[64,3,7,7] w) <int64[8] p = {0,0,1,1,0,0,1,1}> {
  t = Pad <mode = "reflect"> (x, p) y = Conv(t, w) }]],
  "(x, p, w, attrs) return Conv(Pad(x, p, attrs), w), Conv(x, w, {pads = {1, 1, 1, 1}})" }

-- Convolutions.
local function conv(attrs, weights)
  return ([[(float[1,64,224,224] x, float[%s] w, float[64] g, float[64] b, float[64] m, float[64] v) {
    c = Conv <%s> (x, w) y = BatchNormalization(c, g, b, m, v) }]]):format(weights, attrs)
end
local fold = [[(x, w, g, b, m, v, attrs)
  local scale = g / Sqrt(v + %s)
  return BatchNormalization(Conv(x, w, attrs), g, b, m, v),
    Conv(x, w * Unsqueeze(scale, {axes = {1, 2, 3}}), b - m * scale, attrs)]]
cases:right { "BatchNormalization into Conv", conv("strides = [2,2], pads = [3,3,3,3]",
  "64,64,7,7"), fold:format "1e-5" }
cases:right { "BatchNormalization into a depthwise Conv", conv("group = 64", "64,1,3,3"), fold:format "1e-5" }
cases:wrong { "BatchNormalization without its epsilon", conv("pads = [1,1,1,1]", "64,64,3,3"), fold:format "0" }

-- Constants whose contents matter.
local function scaled(size, last)
  return ("(float[4096,%d] x) <float[%d] c = {%s%s}> { y = Mul(x, c) }"):format(size, size, ("1,"):rep(size - 1), last)
end
local drop_rule = "(x, c) need(function(m) return m.c.rank == 1 end, 'a gain') return x * c, x"
cases:right { "dropping ones", scaled(768, 1), drop_rule }
cases:wrong { "dropping ones but for the last", scaled(768, 1.001), drop_rule }
cases:wrong { "dropping many ones but for the last", scaled(11008, 1.001), drop_rule }
local function chain(size, last)
  local function filled(number, final) return ("%s,"):format(number):rep(size * size - 1) .. final end
  return ("(float[S,%d] x) <float[%d,%d] a = {%s}, float[%d,%d] b = {%s}> { m = MatMul(x, a) y = MatMul(m, b) }")
    :format(size, size, size, filled(0.5, 0.5), size, size, filled(2, last))
end
local chain_rule = [[(x, a, b)
  return MatMul(MatMul(x, a), b), Expand(ReduceSum(x, {axes = {-1}}) * 256, Shape(x))]]
cases:right { "a product of known matrices", chain(256, 2), chain_rule }
cases:wrong { "a product of matrices that differ in a far corner", chain(256, 3), chain_rule }
local gain = "(float[B,3] x) <float[3] c = {1,2,%d}> { m = Mul(x, c) y = Relu(m) }"
local gain_rule = "(x, c) return Relu(x 'b n' * c 'n'), Relu(x) * c"
cases:right { "a gain that happens to be positive", gain:format(3), gain_rule }
cases:wrong { "a gain that is not", gain:format(-3), gain_rule }

return cases
