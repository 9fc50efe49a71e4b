-- A module of sdpa.lua: brings attention of any rank to SDPA's [batch, heads, rows, columns].
-- The leading axes of its tensors count the same matrices in the same order, however they are grouped.
local Frame = {}
Frame.__index = Frame

local MOST_HEADS = 256

local function leading(value)
  return {table.unpack(value.shape, 1, value.rank - 2)}
end

local function product(list, from, to)
  local result = 1
  for i = from or 1, to or #list do result = result * list[i] end
  return result
end

local function same(a, b)
  for i = 1, math.max(#a, #b) do
    if a[i] ~= b[i] then return false end
  end
  return true
end

-- Kernels want a fixed number of heads: the fixed axes after the first, or the fixed factor of a lone one.
local function count_heads(axes)
  local heads = 1
  for i = #axes, 2, -1 do
    if not math.type(axes[i]) then break end
    heads = heads * axes[i]
  end
  if #axes ~= 1 or math.type(axes[1]) then return #axes == 1 and axes[1] or heads end
  for factor = MOST_HEADS, 1, -1 do
    if axes[1] % factor == 0 then return factor end
  end
end

-- Returns nil and the reason if a step adds matrices, rows or columns by broadcasting.
function Frame.of(m)
  local axes, before = leading(m.qk), m.qk
  for _, steps in ipairs{m.steps, m.after} do
    for _, step in ipairs(steps) do
      local value = step.value
      local is_regrouped = value.rank and value.rank ~= before.rank and not (step.bias or step.fill)
      if not value.rank or not is_regrouped and not same(value.shape, before.shape) then
        return nil, "a mask may be larger than the scores"
      end
      if #axes == 1 and value.rank == 4 then axes = leading(value) end
      before = value
    end
  end
  if not m.q.rank or not m.kt.rank or m.q.rank < 2 or m.kt.rank < 2 then return nil, "queries or keys are no matrices" end
  if not same(leading(m.y), leading(before)) then return nil, "the values have more matrices than the scores" end
  if product(leading(m.kt)) == 1 and m.kt.is_constant then return nil, "the keys are a weight matrix" end
  if product(axes) == 0 then return nil, "the tensors are empty" end
  local heads = count_heads(axes)
  local frame = setmetatable({batch = product(axes) // heads, heads = heads, qk = m.qk, y = m.y}, Frame)
  local shared = frame:sharing(m.kt, m.qk)
  frame.group = shared == frame:sharing(m.v, m.y) and shared or 1
  return frame
end

-- The leading axes of `x`, with a 1 for each that only `like` has.
local function padded(x, like)
  local axes = leading(x)
  while #axes < like.rank - 2 do table.insert(axes, 1, 1) end
  return axes
end

-- How many heads in a row read one matrix of `x` by broadcasting.
function Frame:sharing(x, like)
  local own, full, group = padded(x, like), leading(like), 1
  while #own > 0 and own[#own] == 1 and math.type(full[#own]) and self.heads % (group * full[#own]) == 0 do
    group = group * table.remove(full)
    table.remove(own)
  end
  return same(own, full) and group or 1
end

-- `x` with its leading axes regrouped as `to`.
local function regroup(x, to, rows, columns)
  local target = {table.unpack(to)}
  table.move({rows, columns}, 1, 2, #to + 1, target)
  return reshape(x, target)
end

-- `x`, which broadcasts to `like`, with all of the batch and one matrix for each `group` heads.
function Frame:arrange(x, like, group)
  local rows, columns = x.shape[x.rank - 1] or 1, x.shape[x.rank] or 1
  if product(leading(x)) * group ~= self.batch * self.heads then
    local full = leading(like)
    table.move({1, 1}, 1, 2, #full + 1, full)
    x = Expand(x, shape(full))
  end
  return regroup(x, {self.batch, self.heads // group}, rows, columns)
end

function Frame:queries(q) return self:arrange(q, self.qk, 1) end
function Frame:keys(kt) return self:arrange(kt, self.qk, self.group) end
function Frame:values(v) return self:arrange(v, self.y, self.group) end

function Frame:mask(mask, like)
  local own, rows, columns = padded(mask, like), mask.shape[mask.rank - 1] or 1, mask.shape[mask.rank] or 1
  if same(leading(like), {self.batch, self.heads}) then return mask end
  if product(own) == 1 then return regroup(mask, {1, 1}, rows, columns) end
  if own[1] == self.batch and product(own, 2) == 1 then return regroup(mask, {self.batch, 1}, rows, columns) end
  return self:arrange(mask, like, 1)
end

function Frame.restore(_, z, like)
  return reshape(z, like.shape)
end

return Frame
