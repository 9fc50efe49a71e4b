local function graph(opset, heads, nodes)
  return ([[<ir_version: 10, opset_import: ["" : %d]>
    g (float[1, %s, 3, 8] x, float[3, 4] cos, float[3, 4] sin) => (y) %s]]):format(opset, heads, nodes)
end
local ROPE = "{ y = fused.RoPE(x, cos, sin) }"

example.rope_standard {
  name = "heads first",
  before = graph(23, 2, ROPE),
  after = graph(23, 2, [[<int64[1] at = {0}> {
    c = Unsqueeze(cos, at)  s = Unsqueeze(sin, at)  y = RotaryEmbedding <num_heads = 2> (x, c, s)
  }]]),
}
example.rope_standard {name = "before opset 23", before = graph(22, 2, ROPE)}

example.rope_ort {
  name = "each token has its row of the tables",
  before = graph(18, 2, ROPE),
  after = graph(18, 2, [[<int64 from = {0}, int64 to = {3}, int64 by = {1}, int64[1] at = {0}> {
    count = Range(from, to, by)  rows = Unsqueeze(count, at)
    a = Unsqueeze(cos, at)  c = Squeeze(a, at)  b = Unsqueeze(sin, at)  s = Squeeze(b, at)
    y = com.microsoft.RotaryEmbedding <num_heads = 2> (x, rows, c, s)
  }]]),
}
example.rope_ort {name = "the number of heads is not fixed", before = graph(18, "H", ROPE)}
