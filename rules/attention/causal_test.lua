local INPUTS = "g (float[B, 2, S, 8] q, float[B, 2, T, 8] k, bool[B, 1, 1, T] real) => (y)"

-- `column` and `row` are the positions of the keys and of the queries, of which the last is at the last key.
local function masked(nodes, attrs)
  return INPUTS .. [[
    <int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64 i4096 = {4096}, int64[1] second = {1},
     float zero = {0}, float one = {1}, float hidden = {-inf}> {
      q_sizes = Shape(q)  s = Gather(q_sizes, i2)
      k_sizes = Shape(k)  t = Gather(k_sizes, i2)
      past = Sub(t, s)
      column = Range(i0, t, i1)
      positions = Range(past, t, i1)
      row = Unsqueeze(positions, second)
      before = LessOrEqual(column, row)
  ]] .. nodes .. "  y = fused.SDPA " .. (attrs or "") .. " (q, k, k, mask) }"
end

local function flagged(attrs) return INPUTS .. "{ y = fused.SDPA <causal = 1, " .. attrs .. "> (q, k, k) }" end

example.sdpa_causal {
  name = "a comparison of ranges",
  before = masked "mask = Where(before, zero, hidden)",
  after = flagged 'align = "end"',
}

example.sdpa_causal {
  name = "a window of 4096, which looks causal at small sizes",
  before = masked "oldest = Sub(row, i4096)  near = Greater(column, oldest)  mask = And(before, near)",
  after = flagged 'align = "end", window = 4096',
}

example.sdpa_causal {
  name = "a triangle of ones",
  before = masked [[
    sizes = Shape(before)
    ones = Expand(one, sizes)
    triangle = Trilu <upper = 0> (ones, i1)
    mask = Cast <to = 9> (triangle)]],
  after = flagged "offset = 1",
}

example.sdpa_causal {name = "later keys are seen, and earlier ones hidden", before = masked "mask = Not(before)"}
example.sdpa_causal {name = "a fill that leaks", before = masked("mask = Identity(before)", "<mask_fill = -10000.0>")}

example.sdpa_causal {
  name = "with more queries than keys, a finite fill leaves rows that weigh all keys",
  before = masked("mask = Identity(before)", "<mask_fill = -3e38>"),
}

local function stored(elements)
  return ([[g (float[B, 2, S, 8] q) => (y) <bool[3, 3] all = {%s}, int64[2] origin = {0, 0}> {
    s = Shape <start = 2, end = 3> (q)
    ends = Concat <axis = 0> (s, s)
    mask = Slice(all, origin, ends)
    y = fused.SDPA <mask_fill = -3e38> (q, q, q, mask)
  }]]):format(elements)
end

example.sdpa_causal {
  name = "a corner of a stored triangle",
  before = stored "1, 0, 0,  1, 1, 0,  1, 1, 1",
  after = [[g (float[B, 2, S, 8] q) => (y) {
    y = fused.SDPA <causal = 1, align = "end", mask_fill = -3e38> (q, q, q) }]],
}

example.sdpa_causal {name = "the stored table has a hole", before = stored "1, 0, 0,  1, 1, 0,  1, 0, 1"}

example.sdpa_causal_part {
  name = "padding stays a tensor",
  before = masked "mask = And(real, before)",
  after = INPUTS .. [[{ y = fused.SDPA <causal = 1, align = "end"> (q, k, k, real) }]],
}

example.sdpa_causal_part {
  name = "with a finite fill, a row of padding weighs later keys too",
  before = masked("mask = And(real, before)", "<mask_fill = -3e38>"),
}

local PADDED = "g (float[B, 2, S, 8] q, int64[B, S] attention_mask, int64[B, S] other) => (y)"

local function padded(source, nodes)
  return PADDED .. [[<int64 i0 = {0}, int64 i1 = {1}, int64[1] second = {1}, int64[2] middle = {1, 2}> {
    sizes = Shape(attention_mask)  s = Gather(sizes, i1)  column = Range(i0, s, i1)  row = Unsqueeze(column, second)
    flags = Cast <to = 9> (]] .. source .. [[)  real = Unsqueeze(flags, middle)
  ]] .. nodes .. "  y = fused.SDPA(q, q, q, mask) }"
end

example.sdpa_without_padding {
  name = "a decoder",
  before = padded("attention_mask", "before = LessOrEqual(column, row)  mask = And(before, real)"),
  after = PADDED .. '{ y = fused.SDPA <causal = 1, align = "end"> (q, q, q) }',
}

example.sdpa_without_padding {
  name = "an encoder",
  before = padded("attention_mask", "all = GreaterOrEqual(row, i0)  mask = And(all, real)"),
  after = PADDED .. "{ y = fused.SDPA(q, q, q) }",
}

example.sdpa_without_padding {name = "another input", before = padded("other", "mask = Identity(real)")}
example.sdpa_without_padding {name = "it hides the real tokens", before = padded("attention_mask", "mask = Not(real)")}

local function with_stored(mask, inputs)
  return ("g (float[1, 2, 2, 4] q) => (y) <float[2, 2] mask = {%s}> { y = fused.SDPA(%s) }"):format(mask, inputs)
end

example.sdpa_idle_mask {
  name = "zeros, as the standard's expansion of Attention adds",
  before = with_stored("0, 0, 0, 0", "q, q, q, mask"),
  after = with_stored("0, 0, 0, 0", "q, q, q"),
}
example.sdpa_idle_mask {name = "one key is hidden", before = with_stored("0, 0, -inf, 0", "q, q, q, mask")}
