-- com.microsoft Attention projects each head straight into place, which saves the passes that add biases and split
-- heads.
local mf = require "moonfuse"
local need_legal = require "lower.legal"

stage "lower"
target{has = "ms.Attention"}

-- The gain shrinks as the weights grow, and joining them slows the load.
local MOST_JOINED = 1024 * 1024

local function projected(x, weights, bias, columns)
  local product = MatMul(x "b s e", constant(weights)("e " .. columns))
  return product + constant(bias)(columns) | product
end

-- Without a mask MultiHeadAttention works in tiles, where Attention would hold all the scores.
local function attention(q, k, v, mask, heads, scale)
  need_legal("ms.Attention", "x")
  local function seen(x) return view(x, "... -> ...") end
  return ms.MultiHeadAttention(seen(q), seen(k), seen(v), nil, nil, mask, {num_heads = heads, scale = scale})
end

-- onnxruntime crashes without a bias.
local function or_zeros(bias, size) return bias or mf.zeros({size}, "float32") end

-- onnxruntime's quantizer would drop the mask, but leaves a node alone that states these sizes.
local function attributes(m)
  return {num_heads = m.heads, scale = m.scale, qkv_hidden_sizes = {m.n, m.n, m.n}}
end

-- MultiHeadAttention of three projections of one input => com.microsoft Attention.
function rule.join_projections(x, wq, wk, wv, bq, bk, bv, mask, heads, scale)
  local q, k, v = projected(x, wq, bq, "n"), projected(x, wk, bk, "n"), projected(x, wv, bv, "n")
  need(function(m) return m.e * m.n <= MOST_JOINED end, "the weights are too large to be worth joining")
  return attention(q, k, v, mask, heads, scale), function(m)
    local bias = Concat(or_zeros(m.bq, m.n), or_zeros(m.bk, m.n), or_zeros(m.bv, m.n), {axis = 0})
    return ms.Attention(x, Concat(wq, wk, wv, {axis = 1}), bias, nil, nil, mask, attributes(m))
  end
end

-- MultiHeadAttention of the thirds of one projection => com.microsoft Attention.
function rule.packed_projection(x, weights, bias, lengths, attrs, mask, heads, scale)
  local thirds = Split(projected(x, weights, bias, "(3 n)"), many(lengths), attrs{axis = -1})
  return attention(thirds "b s n", thirds[2] "b s n", thirds[3] "b s n", mask, heads, scale), function(m)
    return ms.Attention(x, weights, or_zeros(m.bias, 3 * m.n), nil, nil, mask, attributes(m))
  end
end
