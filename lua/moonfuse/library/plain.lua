-- fused.SDPA as plain ops, for the rules that lower it.
local attention = require "moonfuse.attention"
local finite = require "moonfuse.finite"
local masks = require "moonfuse.masks"

local plain = {}

---The pattern of any SDPA with all its outputs. The functions below take its match.
---It also matches where sizes that must be equal are not proved to be, as when `p + l` values go with 6 keys.
function plain.pattern(q, k, v, mask, past_k, past_v, attrs)
  local y = fused.SDPA(q "b (hkv g) s d", k "_ hkv l _", v "_ _ _ dv", mask, optional(past_k "_ _ p _"),
                       optional(past_v), attrs)
  return attention.outputs(y)
end

---What the function `name` gives for the scores `x`, if it takes any, and all positions.
function plain.call(m, name, x)
  local keys, graph = attention.key_count(m), m.attrs[name]
  local first = attention.first_position(m.attrs, m.s, keys)
  local arguments = {Unsqueeze(Range(0, m.b, 1), {1, 2, 3}), Unsqueeze(Range(0, m.hkv * m.g, 1), {0, 2, 3}),
                     Unsqueeze(Range(first, first + m.s, 1), {0, 1, 3}), Unsqueeze(Range(0, keys, 1), {0, 1, 2})}
  if x then table.insert(arguments, 1, x) end
  local result, like = graph(table.unpack(arguments, 1, #graph.inputs)), graph.outputs[1]
  if name == "keep" then return result end
  local wide = m.q.type == "float64" and "float64" or "float32"
  if like.type ~= wide then result = Cast(result, {to = wide}) end
  return Expand(result, shape{m.b, m.hkv * m.g, m.s, x and keys or 1})
end

-- The scores `x` of a match, masked. One bias serves all layers, and adding it is several times as fast as choosing.
-- But only choosing hides a NaN, and only some fills can be added.
local function masked(x, m, keys, is_finite, wide)
  local is_choice, fill = m.mask and m.mask.type == "bool", m.attrs.mask_fill
  if is_finite and (not is_choice or fill < -1e30) then
    local bias = masks.bias(m.mask, m.attrs, m.q.type, m.s, keys)
    return bias and x + wide(bias) or x
  end
  if m.mask then x = is_choice and Where(m.mask, x, fill) or x + wide(m.mask) end
  local visible = masks.visible(m.attrs, m.s, keys)
  return visible and Where(visible, x, -math.huge) or x
end

-- The weights of the masked scores `x`, and the scores that the softmax has, if there is one.
local function weigh(x, m, keys, is_finite)
  local a = m.attrs
  if a.weights then
    local w, visible = plain.call(m, "weights", x), masks.visible(a, m.s, keys)
    if a.keep then w = Where(plain.call(m, "keep"), w, 0) end
    return visible and Where(visible, w, 0) or w
  end
  if a.sinks then x = Concat(x, plain.call(m, "sinks"), {axis = -1}) end
  local p = Softmax(x, {axis = -1})
  local may_be_nan = m.mask or not is_finite or masks.may_hide_all(a, m.s, keys)
  if a.dead_row == "zero" and may_be_nan then p = Where(IsNaN(p), 0, p) end
  if a.dead_row == "runtime" then p = Where(Equal(ReduceMax(x, {-1}), -math.huge), 0, p) end
  return a.sinks and Slice(p, {0}, {-1}, {3}) or p, x
end

---All four outputs. The query heads that share a key head become the rows of one matrix, so nothing is repeated.
function plain.attention(m)
  local a, t = m.attrs, attention.key_count(m)
  local keys, values = attention.joined(m.past_k, m.k), attention.joined(m.past_v, m.v)
  -- SDPA's scores are float32 at least: in float16 they would overflow where its result does not.
  local is_narrow = m.q.type == "float16" or m.q.type == "bfloat16"
  local function wide(x) return is_narrow and Cast(x, {to = "float32"}) or x end
  local function grouped(x) return view(x, "n (h g) i e -> n h (g i) e") end
  local function by_head(x) return view(x, "n h (g i) e -> n (h g) i e") end
  local scale = a.scale or math.type(m.d) and m.d ^ -0.5
  if not scale then decline "the default scale needs a fixed head size" end
  local x = by_head(MatMul(grouped(wide(m.q) * scale), Transpose(wide(keys), {perm = {0, 1, 3, 2}})))
  if a.softcap ~= 0 then x = Tanh(x / a.softcap) * a.softcap end
  if a.score then x = plain.call(m, "score", x) end
  if a.keep and not a.weights then x = Where(plain.call(m, "keep"), x, a.mask_fill) end
  local is_finite = not attention.has_functions(a) and finite.scores(m.q, m.k, m.v)
  local p, scores = weigh(masked(x, m, t, is_finite, wide), m, t, is_finite)
  if is_narrow then p = Cast(p, {to = m.q.type}) end
  return {by_head(MatMul(grouped(p), values)), ReduceLogSumExp(scores or x, {-1}, {keepdims = 0}), keys, values}
end

return plain
