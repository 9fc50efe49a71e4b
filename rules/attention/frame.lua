-- A module of sdpa.lua: brings attention of any rank to SDPA's [batch, heads, rows, columns].
-- The leading axes of its tensors count the same matrices in the same order, however they are grouped.
-- A tensor here is upright, and a table {term, shape}: see layout.lua.
local layout = require "attention.layout"

local Frame = {}
Frame.__index = Frame

local MOST_HEADS = 256
local same = layout.same

local function leading(x) return {table.unpack(x.shape, 1, #x.shape - 2)} end
local function rows(x) return x.shape[#x.shape - 1] or 1 end
local function columns(x) return x.shape[#x.shape] or 1 end

local function product(list, from)
  local result = 1
  for i = from or 1, #list do result = result * list[i] end
  return result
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

-- The frame of a match whose SDPA computes in `type`; or nil and the reason.
function Frame.of(m, type)
  local frame, why = layout.upright(m)
  if not frame then return nil, why end
  local axes = leading(frame.qk)
  for _, step in ipairs(m.steps) do
    local scores = #axes == 1 and step.value.rank == 4 and frame.scores_at(step)
    if scores and rows(scores) == rows(frame.qk) then axes = leading(scores) end
  end
  if rows(frame.weights) ~= rows(frame.qk) then return nil, "the weights have other rows than the scores" end
  if not same(leading(frame.y), leading(frame.weights)) then
    return nil, "the values have more matrices than the scores"
  end
  if product(leading(frame.kt)) == 1 and frame.has_constant_keys then return nil, "the keys are a weight matrix" end
  if product(axes) == 0 then return nil, "the tensors are empty" end
  setmetatable(frame, Frame)
  frame.match, frame.type, frame.heads, frame.factors = m, type, count_heads(axes), {}
  frame.batch = product(axes) // frame.heads
  local shared = frame:sharing(frame.kt, frame.qk)
  frame.group = shared == frame:sharing(frame.v, frame.y) and shared or 1
  return frame
end

-- The leading axes of `x`, with a 1 for each that only `like` has.
local function padded(x, like)
  local axes = leading(x)
  while #axes < #like.shape - 2 do table.insert(axes, 1, 1) end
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

-- `x`, which broadcasts to `like`, with all of the batch and one matrix for each `group` heads.
function Frame:arrange(x, like, group)
  local term = x.term
  if product(leading(x)) * group ~= self.batch * self.heads then
    -- No tensor outside the match may have the broadcast sizes, so it is expanded by their sources.
    local done = leading(x)
    for _, span in ipairs(same(leading(like), leading(self.qk)) and self.spans or {like}) do
      local axes = leading(span)
      if not same(axes, done) then
        term, done = Expand(term, shape(table.move({1, 1}, 1, 2, #axes + 1, axes))), leading(span)
      end
    end
  end
  return reshape(term, {self.batch, self.heads // group, rows(x), columns(x)})
end

local function cast(term, from, to) return from == to and term or Cast(term, {to = to}) end

function Frame:queries()
  local q = cast(self:arrange(self.q, self.qk, 1), self.match.q.type, self.type)
  for _, factor in ipairs(self.factors) do q = factor(q) end
  return q
end

function Frame:keys()
  return cast(view(self:arrange(self.kt, self.qk, self.group), "b e d t -> b e t d"), self.match.q.type, self.type)
end

function Frame:values() return cast(self:arrange(self.v, self.y, self.group), self.match.y.type, self.type) end

-- The operand of a step, as a term that broadcasts to [batch, heads, queries, keys]; and whether it varies by key.
function Frame:operand(value, step)
  local x, like = self.of(value, step), self.scores_at(step)
  local own, varies = padded(x, like), columns(x) ~= 1
  if rows(like) ~= rows(self.qk) and (product(own) ~= 1 or rows(x) ~= 1) then
    like.shape[#like.shape] = columns(x)
    return reshape(Expand(x.term, shape(like.shape)), {self.batch, self.heads, rows(self.qk), columns(x)}), varies
  end
  if same(leading(like), {self.batch, self.heads}) then return x.term, varies end
  if product(own) == 1 or own[1] == self.batch and product(own, 2) == 1 then
    return reshape(x.term, {product(own), 1, rows(x), columns(x)}), varies
  end
  return self:arrange(x, like, 1), varies
end

-- SDPA's result as the match has it.
function Frame:restore(z)
  if self.live_rows then z = Where(self.live_rows, z, 0) end
  local y = reshape(cast(z, self.type, self.match.y.type), self.y.shape)
  return self.match.vt and view(y, "... i j -> ... j i") or y
end

return Frame
