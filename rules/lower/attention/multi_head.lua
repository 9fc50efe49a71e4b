-- MultiHeadAttention has no grouped heads: the g query heads that share a key head become g times as many queries,
-- so keys and values are read once and never repeated.
local bias = require "lower.attention.bias"
local empty = require "lower.empty"
local forms = require "lower.attention.forms"
local masks = require "moonfuse.masks"

stage "lower"
target{has = "ms.MultiHeadAttention"}

-- Given a bias, CUDA takes a kernel by the number of rows, a multiple of 8, that then fails unless the number of keys
-- is a multiple of 4. This counts the rows to add so that it takes another: a tensor that holds 0 or 1, or nil for 0.
local function spare_rows(a, rows)
  local is_never_chosen = math.type(rows) and rows % 8 ~= 0 or math.type(a.d) and a.d % 8 ~= 0
  local is_aligned = a.t % 4 == 0 or rows % a.t == 0 and math.type(rows // a.t) and rows // a.t % 4 ~= 0
  if is_never_chosen or is_aligned then return nil end
  local function leaves_rest(size, n) return shape{size + n - 1} / n - shape{size} / n end
  return leaves_rest(a.t, 4) * (1 - leaves_rest(rows, 8))
end

-- The keys, the values, and their past. CUDA takes a cache, and the CPU wider values, only with the heads side by side.
local function keys_and_values(a)
  local keys, values, past_k, past_v = a.k, a.v, a.past_k, a.past_v
  if a.p and a.dv ~= a.d then
    keys, values, past_k, past_v = Concat(past_k, keys, {axis = 2}), Concat(past_v, values, {axis = 2}), nil, nil
  end
  local is_transposed = a.k.op == "Transpose" and a.v.op == "Transpose" -- undoing those makes them vanish
  local is_flat = a.dv ~= a.d or is_transposed or a.p and target.prefers.gpu_safe
  local function given(x) return is_flat and view(x, "b hkv n e -> b n (hkv e)") or x end
  return {k = given(keys), v = given(values), past_k = past_k, past_v = past_v,
          joined = a.p and not past_k and {keys, values}}
end

-- SDPA => com.microsoft MultiHeadAttention, with its mask as a bias and its cache as the past.
function rule.sdpa_via_mha(y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  expect("SDPA", "attention goes back to plain ops, with its Softmax")
  local pattern, describe = forms.pattern("ms.MultiHeadAttention", y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  return pattern, function(m)
    local a = describe(m)
    local group, kv = {g = a.h // a.hkv}, keys_and_values(a)
    local queries, rows = view(a.q, "b (hkv g) s d -> b (g s) (hkv d)", group), group.g * a.s
    local is_flagged = target.prefers.causal_flag and a.is_triangle and a.window == 0 and not a.mask and group.g == 1
        and not kv.joined
    local added, may_be_dead, factor, spare
    if not is_flagged then added, may_be_dead = bias.of(a, not target.prefers.gpu_safe) end
    if may_be_dead and a.dead_row == "zero" then added, factor = bias.revive(a, added) end
    if added then
      local folded = masks.heads(a.mask) == 1 and "n 1 s t -> n 1 (g s) t" or "n (hkv g) s t -> n hkv (g s) t"
      added = view(added, folded, group)
      spare = target.prefers.gpu_safe and spare_rows(a, rows)
      if spare then
        local padded = Concat(Range(0, rows, 1), Expand(constant(0, "int64"), spare), {axis = 0})
        queries, added = Gather(queries, padded, {axis = 1}), Gather(added, padded, {axis = 2})
      end
    end
    local z = ms.MultiHeadAttention(queries, kv.k, kv.v, nil, nil, added, kv.past_k, kv.past_v,
                                    {num_heads = a.hkv, scale = a.scale, unidirectional = is_flagged and 1 or nil})
    local presents = kv.joined or {z[2], z[3]}
    if spare then z = Gather(z, Range(0, rows, 1), {axis = 1}) end
    local out = view(z, "b (g s) (hkv dv) -> b (hkv g) s dv", group)
    return {bias.settle(a, out, factor, a.p and presents[2] or a.v), presents[1], presents[2]}
  end
end

-- Such a MultiHeadAttention => the same behind a test that no tensor is empty, on which its kernel would crash.
function rule.mha_unless_empty(y, q, k, v, added, past_k, past_v, attrs)
  trust "it adds only a Reshape to the same sizes, which would keep a check from shrinking them"
  need(function(m) return m.y.producer.made_by == "sdpa_via_mha" end, "it is the model's own, or has the test")
  local z = ms.MultiHeadAttention(q "b rows _", k, v, nil, nil, optional(added), optional(past_k), optional(past_v),
                                  attrs)
  return {named(y, z), z[2], z[3]}, function(m)
    local graph, keys, mask = m.y.graph, m.k, m.added
    if mask then -- with no keys at all, onnxruntime 1.26 would leave the result unwritten
      mask = empty.refuse(graph, m.past_k and {m.b} or {m.b, keys.shape[keys.rank - 1]}, mask, 4)
    else
      keys = empty.refuse(graph, m.past_k and {m.b} or {m.b, m.rows, keys.shape[keys.rank - 1]}, keys, keys.rank)
    end
    local guarded = ms.MultiHeadAttention(q, keys, v, nil, nil, mask, past_k, past_v, attrs)
    return {guarded, guarded[2], guarded[3]}
  end
end
