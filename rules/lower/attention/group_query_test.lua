local G = "g (float[B, 4, S, 8] q, float[B, 2, S, 8] k, float[B, 2, P, 8] past) => (y)"
local ONE_HEAD = "g (float[2, 1, 3, 8] q, float[2, 1, 3, 8] k, float[2, 1, 3, 8] v) => (y)"

example.sdpa_via_group_query {
  target = "cpu",
  name = "a soft cap and a window",
  before = ONE_HEAD .. "{ y = fused.SDPA <causal = 1, window = 2, softcap = 30.0> (q, k, v) }",
  after = ONE_HEAD .. [[<int64[1] at = {1}, int64[1] batch = {2}, int64[1] tokens = {3}, int32 one = {1}> {
    a = Squeeze(q, at)  b = Squeeze(k, at)  c = Squeeze(v, at)
    total = Cast <to = 6> (tokens)  last = Sub(total, one)  lasts = Expand(last, batch)
    z, keys, values = com.microsoft.GroupQueryAttention
      <num_heads = 1, kv_num_heads = 1, softcap = 30.0, local_window_size = 2> (a, b, c, "", "", lasts, total)
    y = Unsqueeze(z, at)
  }]],
}

example.sdpa_via_group_query {
  target = "cpu",
  name = "it is not causal",
  before = G .. "{ y = fused.SDPA <softcap = 30.0> (q, k, k) }",
}

example.sdpa_via_group_query {
  name = "a GPU has no kernel for float32",
  before = ONE_HEAD .. "{ y = fused.SDPA <causal = 1, softcap = 30.0> (q, k, v) }",
}

example.sdpa_via_group_query {
  target = "cpu",
  name = "a batch of several new tokens after a past",
  before = G .. '{ y = fused.SDPA <causal = 1, align = "end", softcap = 30.0> (q, k, k, "", past, past) }',
}

local CACHED = [[g (float[1, 1, 3, 8] q, float[1, 1, P, 8] past, int64[1, T] attention_mask) => (y)]]
local CAUSAL = '{ y = fused.SDPA <causal = 1, align = "end"> (q, q, q, "", past, past) }'

example.sdpa_via_shared_cache {target = "cpu", name = "no padding mask has gone", before = CACHED .. CAUSAL}
