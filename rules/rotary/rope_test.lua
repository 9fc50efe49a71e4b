local G = [[
  g (float[B, 2, S, 8] x, float[S, 4] cos, float[S, 4] sin, float[B, 2, S, 12] wide) => (y)
  <int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i4 = {4}, int64[1] i8 = {8}, int64[1] i12 = {12},
   int64[1] last = {-1}, int64[4] joined = {0, 0, 0, 8}, int64[2] row = {0, 8}>]]

local HALVES = "a = Slice(x, i0, i4, last)  b = Slice(x, i4, i8, last)\n"
local EVEN_AND_ODD = "a = Slice(x, i0, i8, last, i2)  b = Slice(x, i1, i8, last, i2)\n"

local function side_by_side(y, a, b) return ("%s = Concat <axis = -1> (%s, %s)\n"):format(y, a, b) end

local function in_turn(y, a, b)
  local joined = a == b and "@3 = Concat <axis = -1> (@1, @1)  @ = Reshape(@3, row)"
      or "@2 = Unsqueeze(" .. b .. ", last)  @3 = Concat <axis = -1> (@1, @2)  @ = Reshape(@3, joined)"
  return (("@1 = Unsqueeze(" .. a .. ", last)  " .. joined .. "\n"):gsub("@", y))
end

-- x * cos + (-b, a) * sin
local function rotated(parts, join, join_tables)
  return G .. "{" .. parts .. join_tables("c", "cos", "cos") .. join_tables("s", "sin", "sin") .. "minus = Neg(b)\n"
      .. join("turned", "minus", "a") .. "xc = Mul(x, c)  ts = Mul(turned, s)  y = Add(xc, ts) }"
end

-- (a * cos - b * sin, b * cos + a * sin)
local function paired(parts, join)
  return G .. "{" .. parts .. [[ac = Mul(a, cos)  bs = Mul(b, sin)  first = Sub(ac, bs)
                                bc = Mul(b, cos)  as = Mul(a, sin)  second = Add(bc, as)
  ]] .. join("y", "first", "second") .. "}"
end

local PLAIN = G .. "{ y = fused.RoPE(x, cos, sin) }"
local INTERLEAVED = G .. "{ y = fused.RoPE <interleaved = 1> (x, cos, sin) }"

example.rope {name = "Llama's", before = rotated(HALVES, side_by_side, side_by_side), after = PLAIN}
example.rope {name = "the tables are for neighbouring pairs", before = rotated(HALVES, side_by_side, in_turn)}

example.rope_interleaved {name = "GPT-J's", before = rotated(EVEN_AND_ODD, in_turn, in_turn), after = INTERLEAVED}
example.rope_interleaved {name = "the tables are for halves", before = rotated(EVEN_AND_ODD, in_turn, side_by_side)}

example.rope_pairs {name = "halves", before = paired(HALVES, side_by_side), after = PLAIN}
example.rope_pairs {name = "neighbours that end up in halves", before = paired(EVEN_AND_ODD, side_by_side)}

example.rope_pairs_interleaved {name = "neighbours", before = paired(EVEN_AND_ODD, in_turn), after = INTERLEAVED}
example.rope_pairs_interleaved {name = "halves that end up as neighbours", before = paired(HALVES, in_turn)}

local function partial(rest)
  return G .. ([[{
    front = Slice(wide, i0, i8, last)  rest = Slice(wide, %s, last)
    turned = fused.RoPE(front, cos, sin)
    y = Concat <axis = -1> (turned, rest)
  }]]):format(rest)
end

example.rope_partial {name = "8 of 12", before = partial "i8, i12", after = G .. "{ y = fused.RoPE(wide, cos, sin) }"}
example.rope_partial {name = "another part is put back", before = partial "i4, i8"}

local function before_product(steps)
  return [[g (float[1, 2, S, 12] x, float[S, 4] cos, float[S, 4] sin, int64[1] stop, float[12, 3] w) => (z)
    <int64[1] i0 = {0}, int64[1] i8 = {8}, int64[1] last = {-1}> {]] .. steps .. "  z = MatMul(y, w) }"
end

example.rope_partial {
  name = "only a later op says where the rest ends",
  before = before_product [[front = Slice(x, i0, i8, last)  rest = Slice(x, i8, stop, last)
                            turned = fused.RoPE(front, cos, sin)  y = Concat <axis = -1> (turned, rest)]],
  after = before_product "y = fused.RoPE(x, cos, sin)",
}

local function couples(y)
  return ([[g (float[S, 4, 2] x, float[S, 4] cos, float[S, 4] sin) => (y) %s]]):format(y)
end

example.rope_pairs_interleaved {
  name = "the pairs have an axis of their own",
  before = couples [[<int64 i0 = {0}, int64 i1 = {1}, int64[1] last = {-1}> {
    a = Gather <axis = -1> (x, i0)  b = Gather <axis = -1> (x, i1)
    ac = Mul(a, cos)  bs = Mul(b, sin)  first = Sub(ac, bs)  left = Unsqueeze(first, last)
    bc = Mul(b, cos)  as = Mul(a, sin)  second = Add(bc, as)  right = Unsqueeze(second, last)
    y = Concat <axis = -1> (left, right) }]],
  after = couples [[<int64[2] flat = {0, 8}, int64[3] apart = {0, 4, 2}> {
    row = Reshape(x, flat)  turned = fused.RoPE <interleaved = 1> (row, cos, sin)  y = Reshape(turned, apart) }]],
}

example.rope {
  name = "the halves and the front are cut from one longer row",
  before = rotated(HALVES, side_by_side, side_by_side):gsub("Slice%(x", "Slice(wide")
      :gsub("xc = Mul%(x", "front = Slice(wide, i0, i8, last)  xc = Mul(front"),
  after = G:gsub("<.*", "") .. [[<int64[1] i0 = {0}, int64[1] i8 = {8}, int64[1] last = {-1}> {
    front = Slice(wide, i0, i8, last)  y = fused.RoPE(front, cos, sin) }]],
}

example.rope {
  name = "the halves are cut from elsewhere in that row",
  before = rotated(HALVES, side_by_side, side_by_side):gsub("Slice%(x", "Slice(wide")
      :gsub("xc = Mul%(x", "back = Slice(wide, i4, i12, last)  xc = Mul(back") .. "",
}

local function with_stored(table_elements)
  return ([[g (float[S, 4] x) => (y) <float[4] angles = {%s}, int64[2] halves = {2, 2}> {
    first, second = Split <axis = -1> (x, halves)
    minus = Neg(second)
    turned = Concat <axis = -1> (minus, first)
    a = Mul(x, angles)
    b = Mul(turned, angles)
    y = Add(a, b)
  }]]):format(table_elements)
end

example.rope {
  name = "stored tables that hold each entry twice",
  before = with_stored "0.5, 0.25, 0.5, 0.25",
  after = [[g (float[S, 4] x) => (y)
    <float[4] angles = {0.5, 0.25, 0.5, 0.25}, int64[1] i0 = {0}, int64[1] i2 = {2}> {
      cos = Slice(angles, i0, i2, i0)  sin = Slice(angles, i0, i2, i0)  y = fused.RoPE(x, cos, sin) }]],
}

example.rope {name = "stored tables whose halves differ", before = with_stored "0.5, 0.5, 0.25, 0.25"}
