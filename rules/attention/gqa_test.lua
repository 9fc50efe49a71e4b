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
