-- A module of sdpa.lua: adds up the steps around the Softmax into SDPA's mask and attributes.
local Frame = require "attention.frame"
local masks = require "moonfuse.masks"

local scores = {}

-- So far the scores are cap(scale * Q K^T) + bias, or else Where(keep, cap(...), fill).
local Scores = {}
Scores.__index = Scores

function Scores:times(factor)
  self.scale, self.cap = self.scale * factor, self.cap and self.cap * math.abs(factor)
  self.bias, self.fill = self.bias and self.bias * factor, self.fill and self.fill * factor
  return factor ~= 0 or not self.cap, "a cap of 0 is no cap"
end

-- SDPA has one mask, so a selection that meets another mask has to become a bias.
function Scores:make_additive()
  if not self.keep then return true end
  if self.fill > -1e30 then return nil, "another mask may outweigh the fill of a selection" end
  local addend, why = masks.addend(self.fill, self.type)
  self.bias, self.keep, self.fill = addend and Where(self.keep, self.bias or constant(0, self.type), addend), nil, nil
  return addend, why
end

function Scores:add(bias)
  local ok, why = self:make_additive()
  self.bias = self.bias and self.bias + bias or bias
  return ok, why
end

function Scores:select(keep, fill)
  if self.keep and self.fill == fill then
    self.keep = And(self.keep, keep)
    return true
  end
  local ok, why = self:make_additive()
  self.keep, self.fill = keep, fill
  if ok and self.bias then return self:make_additive() end
  return ok, why
end

-- A floor at the lowest float only stops masks from adding up to -inf.
function Scores:clamp(floor)
  local ok, why = self:make_additive()
  self.bias = self.bias and Max(self.bias, floor)
  if floor > -1e30 then return nil, "the scores are clamped" end
  return ok, why
end

-- Subtracting each row's maximum changes no weight, as long as the later steps do not mind a shift.
function Scores:shift(step, frame)
  self.is_shifted, self.may_be_nan = true, self.bias or self.keep
  return frame.has_keys_last(step), "the maximum that is subtracted is not over the keys"
end

-- A factor that is no constant goes on the queries, if it is the same for all keys and nothing came before it.
function Scores:times_queries(step, frame)
  local factor, varies = frame:operand(step.times or step.over, step)
  if varies then return nil, "the scores are multiplied by a tensor that varies by key" end
  if self.cap or self.bias or self.keep then return nil, "a factor that is no constant comes after a mask or a cap" end
  if step.value.type ~= frame.type then factor = Cast(factor, {to = frame.type}) end
  table.insert(frame.factors, function(q) return step.times and q * factor or q / factor end)
  return true
end

-- What a Cast has widened from `type`, or else the value itself.
local function narrowed(value, type)
  local source = value.producer and value.producer.op == "Cast" and value.producer.inputs[1]
  return source and source.type == type and source or value
end

-- The masks so far have been added up in their own type; from here on they are in `type`.
function Scores:widen(type)
  self.bias, self.type = self.bias and self.type ~= type and Cast(self.bias, {to = type}) or self.bias, type
end

function Scores:take(step, frame)
  local factor, addend, choice = step.times or step.over, step.bias or step.less, step.keep or step.drop
  local op, operand = step.value.producer.op, factor or addend or choice
  if self.is_shifted and (op == "Tanh" or step.floor or choice and (self.may_be_nan or step.fill > -1e9)) then
    return nil, "a cap or a fill comes after the maximum is subtracted"
  end
  if operand and not operand.rank then return nil, "the rank of a mask or a factor is not known" end
  if step.value.type == frame.type then self:widen(frame.type) end
  if factor and factor.number then return self:times(step.times and factor.number or 1 / factor.number) end
  if factor then return self:times_queries(step, frame) end
  if addend then
    if addend.type ~= self.type then addend = narrowed(addend, self.type) end
    if addend.type ~= self.type then return nil, "the mask is of another type than the queries" end
    local bias = frame:operand(addend, step)
    return self:add(step.less and -bias or bias)
  end
  if choice then
    local mask = frame:operand(choice, step)
    return self:select(step.keep and mask or Not(mask), step.fill)
  end
  if step.floor then return self:clamp(step.floor) end
  if op == "Sub" then return self:shift(step, frame) end
  if op ~= "Tanh" then return true end
  if self.cap or self.bias or self.keep then return nil, "the cap comes after a mask or a cap" end
  self.cap = 1
  return true
end

-- Zeroing the weights of the keys that the last step hid changes only the rows in which it hid them all.
-- Returns which rows have a key left; or nil and the reason.
local function live_rows(m, step, frame)
  local hiding, has_bias = {}, false
  for _, earlier in ipairs(m.steps) do
    if earlier.value.producer.op ~= "Cast" then
      hiding, has_bias = earlier, has_bias or hiding.bias or hiding.less or hiding.fill
    end
  end
  local is_hidden = hiding.fill == -math.huge or hiding.fill and hiding.fill < -1e30 and not has_bias
  if not is_hidden or hiding.keep ~= step.keep or hiding.drop ~= step.drop or hiding.order ~= step.order then
    return nil, "weights are zeroed that need not be 0 already"
  end
  if (step.keep or step.drop).rank == 0 then return nil, "the mask has no axis for the keys" end
  local mask = frame:operand(step.keep or step.drop, step)
  return Cast(ReduceMax(Cast(step.keep and mask or Not(mask), {to = "float32"}), {-1}), {to = "bool"})
end

local KERNEL_TYPES = {float32 = true, float16 = true, bfloat16 = true}

-- Narrow attention is computed in float32 where a step that is done in float32 may leave the narrow type's range.
local function working_type(m)
  local type, is_masked = m.q.type, false
  if m.y.type ~= type then return "float32" end
  for _, step in ipairs(m.steps) do
    local factor, addend = step.times or step.over, step.bias or step.less
    local may_overflow = step.floor or step.fill and step.fill ~= -math.huge
        or factor and (is_masked or not factor.number)
        or addend and (is_masked or narrowed(addend, type).type ~= type)
    if may_overflow and step.value.type ~= type then return "float32" end
    is_masked = is_masked or addend or step.fill
  end
  return type
end

local function is_precise(value, type)
  return value.type == type or value.type == "float32" or value.type == "float64"
end

-- Returns SDPA's mask and attributes and the frame of its axes; or nil and the reason.
function scores.read(m)
  for _, value in ipairs{m.q, m.y} do
    if not KERNEL_TYPES[value.type] then
      return nil, "attention has no kernel for " .. (value.type or "an unknown type")
    end
  end
  local frame, why = Frame.of(m, working_type(m))
  if not frame then return nil, why end
  local state = setmetatable({type = m.q.type, scale = (m.cq or 1) * (m.ck or 1)}, Scores)
  for _, step in ipairs(m.steps) do
    if not is_precise(step.value, m.q.type) then return nil, "the scores pass through " .. step.value.type end
    local ok, problem = state:take(step, frame)
    if not ok then return nil, problem end
  end
  state:widen(frame.type)
  local dead_row = "nan"
  for _, step in ipairs(m.after) do
    if not is_precise(step.value, m.y.type) then return nil, "the weights pass through " .. step.value.type end
    if step.keep or step.drop then
      frame.live_rows, why = live_rows(m, step, frame)
      if why then return nil, why end
    elseif step.value.producer.op == "Where" then
      dead_row = "zero"
    end
  end
  if state.scale - state.scale ~= 0 then return nil, "the scale is not finite" end
  local attrs = {scale = state.scale, softcap = state.cap, mask_fill = state.fill, dead_row = dead_row}
  return state.keep or state.bias, attrs, frame
end

return scores
