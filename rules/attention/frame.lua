-- A module of sdpa.lua: brings attention of any rank and layout to SDPA's axes.
-- They are b for the batch, h for heads, s for queries, t for keys, d for the size of a key and e for that of a value.
local KERNEL_TYPES = require("moonfuse.attention").KERNEL_TYPES

local frames = {}

local MOST_HEADS = 256

local function product(list)
  local result = 1
  for _, size in ipairs(list) do result = result * size end
  return result
end

-- The axes that count a tensor's matrices.
local function leading(x) return {table.unpack(x.shape, 1, x.rank - 2)} end

function frames.count_matrices(x) return product(leading(x)) end

-- Kernels want a fixed number of heads: the fixed axes at the end but for the first, or the fixed factor of a lone one.
local function count_heads(axes)
  if #axes == 1 then
    if math.type(axes[1]) then return axes[1] end
    for factor = MOST_HEADS, 1, -1 do
      if axes[1] % factor == 0 then return factor end
    end
  end
  local heads = 1
  for i = #axes, 2, -1 do
    if not math.type(axes[i]) then break end
    heads = heads * axes[i]
  end
  return heads
end

-- The batch and the heads of the weights. Where they share one axis, the scores may have had them apart.
local function batch_and_heads(m)
  local axes, matrices = leading(m.w), frames.count_matrices(m.w)
  if matrices == 0 then decline "the tensors are empty" end
  if matrices ~= frames.count_matrices(m.y) then decline "the values have more matrices than the scores" end
  for i = 0, #axes == 1 and #m.steps or -1 do
    local x = i == 0 and m.qk or m.steps[i].value
    if x.rank == 4 and frames.count_matrices(x) == matrices then axes = leading(x) end
  end
  return matrices // count_heads(axes), count_heads(axes)
end

function frames.cast(x, from, to) return from == to and x or Cast(x, {to = to}) end

-- What a Cast has widened from `type`, or else the value itself.
function frames.narrowed(value, type)
  local source = value.op == "Cast" and value.producer.inputs[1]
  return source and source.type == type and source or value
end

-- Narrow attention is computed in float32 where a step that is done in float32 may leave the narrow type's range.
local function working_type(m)
  local type, is_masked = m.q.type, false
  if not KERNEL_TYPES[type] or not KERNEL_TYPES[m.y.type] then
    decline("attention has no kernel for " .. ((KERNEL_TYPES[type] and m.y or m.q).type or "an unknown type"))
  end
  for _, step in ipairs(m.steps) do
    local factor, addend = step.times or step.over, step.bias or step.less
    local may_overflow = step.floor or step.fill and step.fill ~= -math.huge
        or factor and (is_masked or not factor.number)
        or addend and (is_masked or frames.narrowed(addend, type).type ~= type)
    if may_overflow and step.value.type ~= type then return "float32" end
    is_masked = is_masked or addend or step.fill
  end
  return m.y.type == type and type or "float32"
end

-- The match's `queries`, `keys` and `values` as SDPA takes them, in the `type` that it computes in; and
--   has_keys_last(x)   whether the last axis of the scores x runs over the keys;
--   operand(x, step)   what a step reads beside the scores, so that it broadcasts against SDPA's;
--   restore(z)         SDPA's result as the match has it.
function frames.of(m)
  local type, v = working_type(m), m.v or m.vt
  if math.min(m.q.rank or 0, m.kt.rank or 0, v.rank or 0, m.w.rank or 0, m.y.rank or 0) < 2 then
    decline "queries, keys or values are not known to be matrices"
  end
  -- With the values on the left, the weights and the result are transposed.
  local query_axis, key_axis, weights, result = -2, -1, "b h s t", "b h s e"
  if m.vt then query_axis, key_axis, weights, result = -1, -2, "b h t s", "b h e s" end
  local function is_key_axis(x, axis) return same_axis(x, axis, m.w, key_axis) end
  if not is_key_axis(m.p, m.axis) then decline "the softmax does not run over the keys" end
  local q, k = m.q, m.kt
  if not is_key_axis(m.qk, -1) then
    if not is_key_axis(m.qk, -2) then decline "the keys' axis is not proved to stay whole from the scores on" end
    q, k = k, q
  end
  if k.is_constant and frames.count_matrices(k) == 1 then decline "the keys are a weight matrix" end

  local function size_of(x, axis) return x.shape[x.rank + 1 + axis] end
  local b, h = batch_and_heads(m)
  local sizes = {b = b, h = h, s = size_of(m.w, query_axis), t = size_of(m.w, key_axis), e = size_of(m.y, key_axis)}
  return {
    type = type,
    queries = frames.cast(aligned(q, m.qk, m.w, weights .. " d -> b h s d", sizes), q.type, type),
    keys = frames.cast(aligned(k, m.qk, m.w, weights .. " d -> b h t d", sizes), k.type, type),
    values = frames.cast(aligned(v, m.y, m.y, result .. " keys -> b h keys e", sizes), v.type, type),
    has_keys_last = function(x) return is_key_axis(x, -1) end,
    operand = function(x, step) return aligned(x, step.value, m.w, weights .. " -> b? h? s? t?", sizes) end,
    restore = function(z)
      z = frames.cast(z, type, m.y.type)
      return reshape(m.vt and view(z, "b h s e -> b h e s") or z, m.y.shape)
    end,
  }
end

return frames
