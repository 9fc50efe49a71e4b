-- Attention that the rule sdpa cannot take. Whatever it does to its scores becomes a function of SDPA.
local attention = require "moonfuse.attention"
local count_matrices = require("attention.frame").count_matrices
local inside = require "attention.inside"

stage "raise"
target "executor"

local LARGEST_HEAD = 1024

-- The sizes of `x` as SDPA has them: batch, heads, and those of a matrix.
local function four_axes(x, like)
  local heads = math.type(like.shape[like.rank - 2]) and like.shape[like.rank - 2] or 1
  return {count_matrices(like) // heads, heads, table.unpack(x.shape, x.rank - 1)}
end

-- `x` with those axes, repeated where it was broadcast against `like`.
local function as_heads(x, like, scores)
  local sizes = table.move(x.shape, x.rank - 1, x.rank, like.rank - 1, like.shape)
  return reshape(count_matrices(x) == count_matrices(like) and x or Expand(x, shape(sizes)), four_axes(x, scores))
end

-- The match's attention as an SDPA with `attrs`, whose function `name` computes `result` from the product.
local function variant(m, name, result, attrs)
  local q, kt, v, scores = m.q, m.kt, m.v, m.scores
  local least_rank = math.min(q.rank or 0, kt.rank or 0, v.rank or 0, m.w.rank or 0, result.rank or 0)
  if least_rank < 3 or kt.is_constant or v.is_constant then
    decline "the keys and values are weights, or not known to be batches of matrices"
  end
  if not attention.KERNEL_TYPES[q.type] or v.type ~= q.type then decline "attention has no kernel for these types" end
  if not (q.shape[q.rank] <= LARGEST_HEAD and v.shape[v.rank] <= LARGEST_HEAD) then decline "the heads may be large" end
  for _, x in ipairs{result, m.w} do
    if x.count ~= scores.count or x.shape[x.rank] ~= scores.shape[scores.rank] then
      decline "the scores are not proved to keep their sizes"
    end
  end
  if count_matrices(m.y) ~= count_matrices(scores) then decline "the values have more matrices than the scores" end
  attrs.scale = m.times or 1 / (m.over or 1)
  attrs[name] = function(s)
    local own = reshape(q.type == "float32" and s or Cast(s, {to = q.type}), scores.shape)
    local changed = reshape(inside.compute(result, scores, own), four_axes(scores, scores))
    return result.type == "float32" and changed or Cast(changed, {to = "float32"})
  end
  local keys = Transpose(as_heads(kt, scores, scores), {perm = {0, 1, 3, 2}})
  return reshape(fused.SDPA(as_heads(q, scores, scores), keys, as_heads(v, m.w, scores), attrs), m.y.shape)
end

local function changed_scores(q, kt, times, over, scores)
  local product = MatMul(q, kt)
  return elementwise(named(scores, product * scalar(times) | product / scalar(over) | product))
end

local function converted(w, to, again_to) return Cast(Cast(w, {to = to}) | w, {to = again_to}) | w end

-- softmax(f(Q K^T)) V => SDPA with the score function f.
function rule.sdpa_score(q, kt, v, times, over, scores, x, w, y, to, again_to)
  local weights = converted(Softmax(named(x, changed_scores(q, kt, times, over, scores)), {axis = -1}), to, again_to)
  return named(y, MatMul(named(w, view(weights) | weights), v)), function(m)
    if not same_axis(m.x, -1, m.w, -1) then decline "the softmax does not run over the keys" end
    return variant(m, "score", m.x, {})
  end
end

-- The same, where the softmax has one more score for each row, whose weight is dropped => SDPA with sinks.
function rule.sdpa_sinks(q, kt, v, times, over, scores, x, sink, w, y, to, again_to)
  local all = Concat(named(x, changed_scores(q, kt, times, over, scores)) "b h s t", sink "b h s 1", {axis = -1})
  local weights = converted(Softmax(all - ReduceMax(all, {-1}) | all, {axis = -1}), to, again_to)
  local dropped = view(weights, "b h s (t + u) -> b h s t")
  return named(y, MatMul(named(w, converted(dropped, to, again_to)), v)), function(m)
    return variant(m, "score", m.x, {sinks = function() return Identity(m.sink) end})
  end
end

-- f(Q K^T) V, for any f that works element by element => SDPA with the weights f.
function rule.sdpa_weights(q, kt, v, times, over, scores, w, y)
  return named(y, MatMul(named(w, changed_scores(q, kt, times, over, scores)), v)), function(m)
    return variant(m, "weights", m.w, {})
  end
end
