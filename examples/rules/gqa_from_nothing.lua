-- Grouped-query attention, from plain ops to one op, with no help from the built-in rules:
--   moonfuse rewrite examples/demo.onnxtxt -o fused.onnx --no-builtin --rules examples/rules/gqa_from_nothing.lua \
--     --target moonfuse
--
-- b: batch; hkv: key and value heads; g: query heads to each of those; s: queries; t: keys; d, dv: head sizes.

-- softmax(Q K^T / c + mask) V => SDPA. Each view stands for every way to repeat the heads.
function rule.gqa_from_nothing(q, k, v, c, mask)
  local keys = view(k, "b hkv t d -> b (hkv g) d t")
  local values = view(v, "b hkv t dv -> b (hkv g) t dv")
  local scores = MatMul(q "b (hkv g) s d", keys) / scalar(c) + mask "b? _ s? _"
  return MatMul(Softmax(scores, {axis = -1}), values), fused.SDPA(q, k, v, mask, {scale = 1 / c})
end

local SIGNATURE = "g (float[B, 6, S, 4] q, float[B, 2, T, 4] k, float[B, 2, T, 4] v, float[B, 1, S, T] mask) => (y)"

local function attention(repeating)
  return SIGNATURE .. [[
    <int64[1] third = {2}, int64[5] thrice = {1, 1, 3, 1, 1}, int64[4] merged = {0, 6, -1, 4},
     int64[4] tiles = {1, 3, 1, 1}, float root = {2}> {]] .. repeating .. [[
      kt = Transpose <perm = [0, 1, 3, 2]> (keys)
      products = MatMul(q, kt)  scaled = Div(products, root)  masked = Add(scaled, mask)
      weights = Softmax(masked)
      y = MatMul(weights, values)
    }]]
end

example.gqa_from_nothing {
  name = "each head repeated in place",
  before = attention [[
    k5 = Unsqueeze(k, third)  k6 = Expand(k5, thrice)  keys = Reshape(k6, merged)
    v5 = Unsqueeze(v, third)  v6 = Expand(v5, thrice)  values = Reshape(v6, merged)]],
  after = SIGNATURE .. "{ y = fused.SDPA <scale = 0.5> (q, k, v, mask) }",
}

example.gqa_from_nothing {
  name = "Tile gives the same shape in another order, so it stays",
  before = attention "keys = Tile(k, tiles)  values = Tile(v, tiles)",
  after = SIGNATURE .. [[<int64[4] tiles = {1, 3, 1, 1}> {
    keys = Tile(k, tiles)  values = Tile(v, tiles)  y = fused.SDPA <scale = 0.5> (q, keys, values, mask) }]],
}

example.gqa_from_nothing {
  name = "a softmax over the queries",
  before = attention "keys = Tile(k, tiles)  values = Tile(v, tiles)":gsub("Softmax", "Softmax <axis = 2>"),
}
