-- An internal op that no rule has lowered goes back to plain ops, so that a saved model always runs.
local finite = require "moonfuse.finite"
local masks = require "moonfuse.masks"

stage "finish"

-- The other internal ops => their definitions.
-- Users' own ops stay calls of model-local functions, which a runtime may have kernels for.
function pass.inline_internal_ops(model)
  local internal = {}
  for _, callee in ipairs(model.functions) do internal[callee] = is_internal(callee) or nil end
  local function inline(node)
    if not internal[node.callee] then return end
    for _, copy in ipairs(node:inline()) do inline(copy) end
  end
  if not next(internal) then return end
  for node in model:nodes() do inline(node) end
end

target{except = "moonfuse"}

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

-- SDPA => plain ops. The query heads that share a key head become the rows of one matrix, so nothing is repeated.
function rule.expand_sdpa(q, k, v, mask, past_k, past_v, attrs)
  expect("SDPA", "attention stays moonfuse's own op, which onnxruntime runs only with the plugin")
  local y = fused.SDPA(q "b (hkv g) s d", k "b hkv l d", v "b hkv l dv", optional(mask),
                       optional(past_k "b hkv p d"), optional(past_v), attrs)
  return {y, y[2], y[3], y[4]}, function(m)
    local a, t = m.attrs, m.l + (m.p or 0)
    local keys = m.past_k and Concat(m.past_k, m.k, {axis = 2}) or m.k
    local values = m.past_v and Concat(m.past_v, m.v, {axis = 2}) or m.v
    -- SDPA's scores are float32 at least: in float16 they would overflow where its result does not.
    local is_narrow = m.q.type == "float16" or m.q.type == "bfloat16"
    local function wide(x) return is_narrow and Cast(x, {to = "float32"}) or x end
    local function grouped(x) return view(x, "b (hkv g) s e -> b hkv (g s) e") end
    local function by_head(x) return view(x, "b hkv (g s) e -> b (hkv g) s e") end
    local scale = a.scale or math.type(m.d) and m.d ^ -0.5
    if not scale then return nil, "the default scale needs a fixed head size" end
    local x = by_head(MatMul(grouped(wide(m.q) * scale), Transpose(wide(keys), {perm = {0, 1, 3, 2}})))
    if a.softcap ~= 0 then x = Tanh(x / a.softcap) * a.softcap end
    local is_finite = finite.scores(m.q, m.k, m.v)
    x = masked(x, m, t, is_finite, wide)
    local p = Softmax(x, {axis = -1})
    local may_be_nan = m.mask or not is_finite or masks.may_hide_all(a, m.s, t)
    if a.dead_row == "zero" and may_be_nan then p = Where(IsNaN(p), 0, p) end
    if a.dead_row == "runtime" then p = Where(Equal(ReduceMax(x, {-1}), -math.huge), 0, p) end
    if is_narrow then p = Cast(p, {to = m.q.type}) end
    return {by_head(MatMul(grouped(p), values)), ReduceLogSumExp(x, {-1}, {keepdims = 0}), keys, values}
  end
end
