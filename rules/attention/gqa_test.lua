example.gqa {
  name = "each key head is read by two query heads in a row",
  before = [[
    g (float[B, 4, S, 8] q, float[B, 2, 5, 8] k) => (y)
    <int64[1] at = {2}, int64[5] twice = {1, 1, 2, 1, 1}, int64[4] merged = {0, 4, 5, 8}> {
      a = Unsqueeze(k, at)
      b = Expand(a, twice)
      keys = Reshape(b, merged)
      y = fused.SDPA(q, keys, keys)
    }]],
  after = "g (float[B, 4, S, 8] q, float[B, 2, 5, 8] k) => (y) { y = fused.SDPA(q, k, k) }",
}

example.gqa {
  name = "heads repeated as 0 1 0 1",
  before = [[
    g (float[B, 4, S, 8] q, float[B, 2, 5, 8] k) => (y) <int64[4] twice = {1, 2, 1, 1}> {
      keys = Tile(k, twice)
      y = fused.SDPA(q, keys, keys)
    }]],
}

local G = "g (float[1, 4, S, 8] q, float[1, 5, 2, 8] k) => (y)"

-- Repeats the heads of k before (0 0 1 1) or after (0 1 0 1) those that follow.
local function repeated(layout, twice)
  return G .. ([[<int64[5] apart = {%s}, int64[5] twice = {%s}, int64[4] merged = {1, 5, 4, 8}> {
    a = Reshape(k, apart)  b = Expand(a, twice)  c = Reshape(b, merged)
    keys = Transpose <perm = [0, 2, 1, 3]> (c)
    y = fused.SDPA(q, keys, keys)
  }]]):format(layout, twice)
end
local IN_A_ROW = repeated("1, 5, 2, 1, 8", "1, 1, 1, 2, 1")

example.gqa {
  name = "repeated before the heads come first",
  before = IN_A_ROW,
  after = G .. [[{
    keys = Transpose <perm = [0, 2, 1, 3]> (k)  values = Transpose <perm = [0, 2, 1, 3]> (k)
    y = fused.SDPA(q, keys, values)
  }]],
}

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

local function attention(constants, repeating)
  return ([[g (float[3, 4, 3, 8] q, float[3, 2, 5, 8] k, float[3, 2, 5, 8] other) => (y) %s {
    %s
    y = fused.SDPA(q, keys, keys)
  }]]):format(constants, repeating)
end

local function gathered(indices)
  return attention("<int64[4] heads = {" .. indices .. "}>", "keys = Gather <axis = 1> (k, heads)")
end

local function resized(mode)
  return attention("<float[4] scales = {1, 2, 1, 1}>", ('keys = Resize <mode = "%s"> (k, "", scales)'):format(mode))
end

local INPUTS = "g (float[3, 4, 3, 8] q, float[3, 2, 5, 8] k, float[3, 2, 5, 8] other) => (y)"
local SHARED = INPUTS .. "{ y = fused.SDPA(q, k, k) }"
local SORTED = INPUTS .. [[<int64[5] apart = {3, 2, 2, 3, 8}, int64[4] merged = {3, 4, 3, 8}> {
  a = Reshape(q, apart)  b = Transpose <perm = [0, 2, 1, 3, 4]> (a)  sorted = Reshape(b, merged)
  z = fused.SDPA(sorted, k, k)
  c = Reshape(z, apart)  d = Transpose <perm = [0, 2, 1, 3, 4]> (c)  y = Reshape(d, merged)
}]]

example.gqa {name = "gathered as 0 0 1 1", before = gathered "0, 0, 1, 1", after = SHARED}
example.gqa {name = "gathered as 0 0 0 1", before = gathered "0, 0, 0, 1"}
example.gqa {name = "resized to the nearest head", before = resized "nearest", after = SHARED}
example.gqa {name = "heads are blended", before = resized "linear"}
example.gqa_tiled {name = "gathered as 0 1 0 1", before = gathered "0, 1, 0, 1", after = SORTED}
example.gqa_tiled {name = "joined", before = attention("", "keys = Concat <axis = 1> (k, k)"), after = SORTED}
example.gqa_tiled {name = "the joined parts differ", before = attention("", "keys = Concat <axis = 1> (k, other)")}

local NARROW = "g (float[1, 4, 3, 8] q, float16[1, 1, 5, 8] k, float[4, 1, 1] by_head) => (y)"
local REPEATED = NARROW .. "<int64[4] all = {1, 4, 1, 1}> { many = Tile(k, all)  wide = Cast <to = 1> (many)"

example.gqa {
  name = "keys are widened after their repeat",
  before = REPEATED .. "y = fused.SDPA(q, wide, wide) }",
  after = NARROW .. "{ keys = Cast <to = 1> (k)  values = Cast <to = 1> (k)  y = fused.SDPA(q, keys, values) }",
}

example.gqa {
  name = "each head has its own factor after the repeat",
  before = REPEATED .. "keys = Mul(wide, by_head)  y = fused.SDPA(q, keys, keys) }",
}

local CACHE =
  "g (float[B, 2, S, 8] q, float[B, 2, S, 8] k, float[B, 2, S, 8] v, float[B, 2, P, 8] pk, float[B, 2, P, 8] pv)"

example.kv_cache {
  name = "the joined keys and values become SDPA's presents",
  before = CACHE .. [[ => (y, keys, values) {
    keys = Concat <axis = 2> (pk, k)
    values = Concat <axis = -2> (pv, v)
    y = fused.SDPA(q, keys, values)
  }]],
  after = CACHE .. [[ => (y, keys, values) { y, "", keys, values = fused.SDPA(q, k, v, "", pk, pv) }]],
}

example.kv_cache {
  name = "keys and values are joined in different orders",
  before = CACHE .. [[ => (y) {
    keys = Concat <axis = 2> (pk, k)
    values = Concat <axis = 2> (v, pv)
    y = fused.SDPA(q, keys, values)
  }]],
}

example.kv_cache {
  name = "the cache comes last, where kernels take no empty one",
  before = CACHE .. [[ => (y) {
    new = Relu(k)
    keys = Concat <axis = 2> (new, pk)  values = Concat <axis = 2> (v, pv)
    y = fused.SDPA(q, keys, values)
  }]],
}
