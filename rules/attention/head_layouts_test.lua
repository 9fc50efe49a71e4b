local G = "g (float[1, 4, S, 8] q, float[1, 5, 2, 8] k) => (y)"

-- Repeats the heads of k before (0 0 1 1) or after (0 1 0 1) those that follow.
local function repeated(layout, twice)
  return G .. ([[<int64[5] apart = {%s}, int64[5] twice = {%s}, int64[4] merged = {1, 5, 4, 8}> {
    a = Reshape(k, apart)  b = Expand(a, twice)  c = Reshape(b, merged)
    keys = Transpose <perm = [0, 2, 1, 3]> (c)
    y = fused.SDPA(q, keys, keys)
  }]]):format(layout, twice)
end
local IN_A_ROW, TILED = repeated("1, 5, 2, 1, 8", "1, 1, 1, 2, 1"), repeated("1, 5, 1, 2, 8", "1, 1, 2, 1, 1")

example.gqa_any_layout {
  name = "repeated before the heads come first",
  before = IN_A_ROW,
  after = G .. [[{
    keys = Transpose <perm = [0, 2, 1, 3]> (k)  values = Transpose <perm = [0, 2, 1, 3]> (k)
    y = fused.SDPA(q, keys, values)
  }]],
}
example.gqa_any_layout {name = "heads repeated as 0 1 0 1", before = TILED}

example.gqa_tiled {
  name = "the query heads are sorted, and put back",
  before = [[
    g (float[1, 6, 3, 8] q, float[1, 2, 5, 8] k) => (y) <int64[4] thrice = {1, 3, 1, 1}> {
      keys = Tile(k, thrice)
      y = fused.SDPA(q, keys, keys)
    }]],
  after = [[
    g (float[1, 6, 3, 8] q, float[1, 2, 5, 8] k) => (y)
    <int64[4] tiled = {3, 2, 3, 8}, int64[4] grouped = {2, 3, 3, 8}, int64[4] merged = {1, 6, 3, 8}> {
      a = Reshape(q, tiled)  b = Transpose <perm = [1, 0, 2, 3]> (a)  sorted = Reshape(b, merged)
      z = fused.SDPA(sorted, k, k)
      c = Reshape(z, grouped)  d = Transpose <perm = [1, 0, 2, 3]> (c)  y = Reshape(d, merged)
    }]],
}
example.gqa_tiled {name = "heads repeated as 0 0 1 1", before = IN_A_ROW}
