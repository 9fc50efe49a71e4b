local G = [[
  g (float[N, 3, 3] x, int64[N] i, bool[N] b, bool training) => (y)
  <float one = {1}, float nearly = {1.00001}, float zero = {0}, float[1, 1, 1, 1] deep = {1}, float half = {0.5},
   int64 nought = {0}, bool yes = {1}, bool no = {0}, int64[3] same = {0, 3, 3}, int64[2] flat = {0, 9},
   int64[1] start = {0}, int64[1] last = {-1}, int64[1] far = {9223372036854775807}, int64[1] back = {-9999},
   int64[1] axis = {1}>]]

-- Each graph gives `a`, and an Abs then reads that.
local function graph(nodes, result) return G .. ("{ %s  y = Abs(%s) }"):format(nodes, result or "a") end

local function vanishes(rule_name, name, nodes, input)
  example[rule_name] {name = name, before = graph(nodes), after = graph("", input or "x")}
end

local function stays(rule_name, name, nodes)
  example[rule_name] {name = name, before = graph(nodes)}
end

vanishes("no_op_view", "Identity", "a = Identity(x)")
vanishes("no_op_view", "there and back", "f = Reshape(x, flat)  a = Reshape(f, same)")
stays("no_op_view", "a square Transpose keeps only the shape", "a = Transpose <perm = [0, 2, 1]> (x)")
stays("no_op_view", "back by another way", "t = Transpose <perm = [1, 0, 2]> (x)  s = Shape(x)  a = Reshape(t, s)")

vanishes("no_op_cast", "to its own type", "a = Cast <to = 1> (x)")
stays("no_op_cast", "through a narrower type", "h = Cast <to = 10> (x)  a = Cast <to = 1> (h)")

example.cast_like {name = "a known type", before = graph "a = CastLike(i, x)", after = graph "a = Cast <to = 1> (i)"}
example.cast_like {
  name = "an infinite fill",
  before = "g (float16[N] x) => (y) <float fill = {-inf}> { a = CastLike(fill, x)  y = Max(x, a) }",
  after = "g (float16[N] x) => (y) <float fill = {-inf}> { a = Cast <to = 10> (fill)  y = Max(x, a) }",
}
stays("cast_like", "an unknown type", "u = acme.Make(x)  a = CastLike(i, u)")

vanishes("no_op_arithmetic", "times 1", "a = Mul(one, x)")
stays("no_op_arithmetic", "nearly 1", "a = Mul(x, nearly)")
stays("no_op_arithmetic", "1 over x", "a = Div(one, x)")
stays("no_op_arithmetic", "adding 0 changes -0", "a = Add(x, zero)")
stays("no_op_arithmetic", "a 1 that adds an axis", "a = Mul(x, deep)")

vanishes("no_op_integer_sum", "plus 0", "a = Add(i, nought)", "i")
stays("no_op_integer_sum", "floats", "a = Add(x, zero)")

local function logic(nodes) return G .. "{" .. nodes .. "  y = Cast <to = 1> (a) }" end
example.no_op_logic {name = "and true", before = logic "a = And(b, yes)", after = G .. "{ y = Cast <to = 1> (b) }"}
example.no_op_logic {name = "or true", before = logic "a = Or(b, yes)"}

vanishes("no_op_dropout", "at inference", "a = Dropout(x, half, no)")
stays("no_op_dropout", "in training", "a = Dropout(x, half, yes)")
stays("no_op_dropout", "the caller decides", "a = Dropout(x, half, training)")

vanishes("no_op_concat", "one part", "a = Concat <axis = 1> (x)")
stays("no_op_concat", "the same part twice", "a = Concat <axis = 1> (x, x)")

vanishes("no_op_slice", "all of an axis", "a = Slice(x, start, far, axis)")
stays("no_op_slice", "backwards", "a = Slice(x, last, back, axis, last)")
stays("no_op_slice", "all but the last", "a = Slice(x, start, last)")
stays("no_op_slice", "up to a size that the axis may pass", "a = Slice(x, start, axis)")

local function list(name, kind, items) return ("%s = Constant <value_%s = [%s]> ()  "):format(name, kind, items) end

vanishes("no_op_pad", "by zeros", list("p", "ints", "0, 0, 0, 0, 0, 0") .. "a = Pad(x, p)")
stays("no_op_pad", "a shift keeps only the shape", list("p", "ints", "0, 1, 0, 0, -1, 0") .. "a = Pad(x, p)")

vanishes("no_op_split", "one part", "a = Split <axis = 1, num_outputs = 1> (x)")
stays("no_op_split", "the first of three", "a, p, q = Split <axis = 1, num_outputs = 3> (x)")

vanishes("no_op_pool", "single elements", "a = MaxPool <kernel_shape = [1]> (x)")
stays("no_op_pool", "every other one", "a = MaxPool <kernel_shape = [1], strides = [2]> (x)")

vanishes("no_op_resize", "by 1", list("s", "floats", "1.0, 1.0, 1.0") .. 'a = Resize(x, "", s)')
stays("no_op_resize", "too little to add an element", list("s", "floats", "1.0, 1.0, 1.2") .. 'a = Resize(x, "", s)')

vanishes("no_op_choice", "never", "a = Where(no, half, x)")
stays("no_op_choice", "a number that is spread", "a = Where(yes, half, x)")

example.no_op_squeeze {
  name = "of any length",
  before = "g (float[N] x) => (y) <int64[1] flat = {-1}> { s = Squeeze(x)  r = Reshape(s, flat)  y = Abs(r) }",
  after = "g (float[N] x) => (y) { y = Abs(x) }",
}
