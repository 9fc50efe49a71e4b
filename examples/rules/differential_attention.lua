-- A new attention variant. Differential attention subtracts one attention map from another before it weighs the
-- values, so no fused kernel takes it as it is. But the product distributes:
--   (softmax(Q1 K1^T c) - lambda softmax(Q2 K2^T c)) V => SDPA(Q1, K1, V) - lambda SDPA(Q2, K2, V)
-- Neither map is ever stored, and the built-in rules lower each SDPA for the target.

local function attention_map(q, k, c)
  return Softmax(MatMul(q "b h s d", view(k, "b h t d -> b h d t")) * scalar(c), {axis = -1})
end

function rule.differential_attention(q1, k1, q2, k2, v, c, lambda)
  -- One for each head will do; one for each key could not move out of the sum over the keys.
  local weights = attention_map(q1, k1, c) - (scalar(lambda) | lambda "h? 1 1") * attention_map(q2, k2, c)
  return MatMul(weights, v "b h t dv"),
         fused.SDPA(q1, k1, v, {scale = c}) - lambda * fused.SDPA(q2, k2, v, {scale = c})
end

local function graph(lambda_type, body)
  return ([[
    g (float[B, 2, S, 4] q1, float[B, 2, T, 4] k1, float[B, 2, S, 4] q2, float[B, 2, T, 4] k2, float[B, 2, T, 8] v,
       %s lambda) => (y) <float half = {0.5}> { %s }]]):format(lambda_type, body)
end

local SPELT_OUT = [[
  t1 = Transpose <perm = [0, 1, 3, 2]> (k1)  p1 = MatMul(q1, t1)  s1 = Mul(p1, half)  a1 = Softmax(s1)
  t2 = Transpose <perm = [0, 1, 3, 2]> (k2)  p2 = MatMul(q2, t2)  s2 = Mul(p2, half)  a2 = Softmax(s2)
  noise = Mul(lambda, a2)  weights = Sub(a1, noise)  y = MatMul(weights, v)]]

example.differential_attention {
  name = "a lambda for each head",
  before = graph("float[2, 1, 1]", SPELT_OUT),
  after = graph("float[2, 1, 1]", [[
    y1 = fused.SDPA <scale = 0.5> (q1, k1, v)
    y2 = fused.SDPA <scale = 0.5> (q2, k2, v)
    noise = Mul(lambda, y2)  y = Sub(y1, noise)]]),
}

example.differential_attention {name = "a lambda for each key", before = graph("float[T]", SPELT_OUT)}
