-- A module of sdpa.lua: follows the axes of the scores from the first product to the second, so that every tensor
-- can be read upright, with queries down the rows and keys along the columns.
-- An order says, for each axis of a tensor, which axis of the first product it is, however the leading ones
-- are grouped.
local views = require "attention.views"

local layout = {}

local function straight(rank, is_swapped)
  local order = {}
  for axis = 1, rank do order[axis] = axis end
  if is_swapped then order[rank - 1], order[rank] = rank, rank - 1 end
  return order
end

local function moves_matrices_only(order)
  for axis = 1, #order - 2 do
    if order[axis] ~= axis then return false end
  end
  return true
end

function layout.same(a, b)
  for i = 1, math.max(#a, #b) do
    if a[i] ~= b[i] then return false end
  end
  return true
end

-- The order after the views that lead from `from` to `to`; nil if they mix the columns up with other axes.
local function follow(order, from, to, path)
  if from == to then return order end
  local node = to.producer
  local source = node.inputs[1]
  order = follow(order, from, source, path)
  if not order or not to.rank or to.rank < 2 then return nil end
  local old, new = source.shape, to.shape
  if node.op == "Transpose" then
    local moved, perm = {}, node.attrs.perm
    for axis = 1, #order do moved[axis] = order[perm and perm[axis] % #order + 1 or #order + 1 - axis] end
    return moved
  end
  if layout.same(old, new) then return order end
  if node.op == "Expand" or node.op == "Tile" or not moves_matrices_only(order) or old[#old] ~= new[#new] then
    return nil
  end
  local is_swapped, keeps_rows = order[#order] ~= #order, old[#old - 1] == new[#new - 1]
  path.regroups_rows = path.regroups_rows or not keeps_rows
  return (keeps_rows or not is_swapped) and straight(#new, is_swapped) or nil
end

-- Whether a step's result has more matrices than the scores before it, but the same rows and columns.
local function adds_matrices(value, before)
  local old, new = before.shape, value.shape
  return #old == #new and old[#old] == new[#new] and old[#old - 1] == new[#new - 1]
end

-- Gives each step its order, and returns the last one's; or nil and the reason.
-- `path.wideners` gets the steps that add matrices by broadcasting.
local function walk(steps, before, order, path)
  for _, step in ipairs(steps) do
    local value = step.value
    if views.OPS[value.producer.op] then
      order, path.has_views = follow(order, before, value, path), true
      if not order then return nil, "a view mixes the keys' axis with others" end
    elseif not value.rank or not layout.same(value.shape, before.shape) then
      if not value.rank or path.has_views or not adds_matrices(value, before) then
        return nil, "a mask or a factor may be larger than the scores"
      end
      table.insert(path.wideners, step)
    end
    step.order, step.whole, before = order, path.has_views and value, value
  end
  return order
end

-- `value`, whose axes lie in `order`, as {term, shape} with its axes straight, or with the last two swapped.
local function turned(value, order, is_swapped)
  local sizes, perm, wanted, shape = value.shape, {}, straight(#order, is_swapped), {}
  if layout.same(order, wanted) then return {term = value, shape = sizes} end
  while #sizes < #order do table.insert(sizes, 1, 1) end
  for axis, place in ipairs(order) do perm[wanted[place]], shape[wanted[place]] = axis - 1, sizes[axis] end
  return {term = Transpose(reshape(value, sizes), {perm = perm}), shape = shape}
end

local function matrices(value, is_swapped) return turned(value, straight(value.rank), is_swapped) end

---The match's tensors upright, or nil and the reason: q, kt, v, qk, weights and y; `of(value, step)` for a step's
---operand; and `scores_at(step)` for the shape to which that broadcasts. The leading axes of qk are the broadcast of
---those of the values in `spans`.
function layout.upright(m)
  local path, v = {wideners = {}}, m.v or m.vt
  if math.min(m.q.rank or 0, m.kt.rank or 0, v.rank or 0, m.qk.rank or 0, m.y.rank or 0) < 2 then
    return nil, "queries, keys or values are not known to be matrices"
  end
  local order, why = walk(m.steps, m.qk, straight(m.qk.rank), path)
  if not order then return nil, why end
  local from_end = #order - order[m.axis % #order + 1]
  local is_flipped = from_end == 1
  order, why = walk(m.after, m.p, order, path)
  if not order then return nil, why end
  if from_end > 1 or order[m.v and #order or #order - 1] ~= #order - from_end then
    return nil, "the softmax does not run over the keys"
  end
  if not moves_matrices_only(order) or is_flipped and path.regroups_rows then
    return nil, "the weights are arranged otherwise than the scores"
  end
  local scores, spans = m.qk, {m.q, m.kt}
  for _, step in ipairs(path.wideners) do
    scores, spans[#spans + 1] = step.value, step.bias or step.less or step.keep or step.drop or step.times or step.over
  end
  local left, right = matrices(m.q, is_flipped), matrices(m.kt, is_flipped)
  return {
    q = is_flipped and right or left, kt = is_flipped and left or right, v = matrices(v, m.vt),
    qk = matrices(scores, is_flipped), y = matrices(m.y, m.vt),
    spans = spans, has_constant_keys = (is_flipped and m.q or m.kt).is_constant,
    weights = turned(#m.after > 0 and m.after[#m.after].value or m.p, order, is_flipped),
    of = function(value, step) return turned(value, step.order, is_flipped) end,
    has_keys_last = function(step) return step.order[#step.order] == #step.order - from_end end,
    scores_at = function(step) return turned(step.whole or scores, step.order, is_flipped) end,
  }
end

return layout
