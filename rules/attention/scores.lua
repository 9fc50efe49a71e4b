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

function Scores:take(step, frame)
  local op, mask = step.value.producer.op, step.bias or step.keep or step.drop
  if mask and not mask.rank then return nil, "the mask's rank is not known" end
  if step.bias and step.bias.type ~= self.type then return nil, "the mask is of another type than the queries" end
  mask = mask and frame:mask(mask, step.value)
  if step.times or step.over then return self:times(step.times or 1 / step.over) end
  if step.bias then return self:add(mask) end
  if step.fill then return self:select(step.keep and mask or Not(mask), step.fill) end
  if step.floor then return self:clamp(step.floor) end
  if op == "Tanh" and (self.cap or self.bias or self.keep) then return nil, "the cap comes after a mask or a cap" end
  if op == "Tanh" then self.cap = 1 end
  return true
end

local function is_precise(value, type)
  return value.type == type or value.type == "float32" or value.type == "float64"
end

-- Returns SDPA's mask and attributes and the frame of its axes; or nil and the reason.
function scores.read(m)
  local type = m.q.type
  if type ~= "float32" and type ~= "float16" and type ~= "bfloat16" then
    return nil, ("attention has no kernel for %s"):format(type or "an unknown type")
  end
  if m.v.type ~= type then return nil, "the values are of another type than the queries" end
  local frame, why = Frame.of(m)
  if not frame then return nil, why end
  local state = setmetatable({type = type, scale = (m.cq or 1) * (m.ck or 1)}, Scores)
  for _, step in ipairs(m.steps) do
    if not is_precise(step.value, type) then return nil, "the scores pass through " .. step.value.type end
    local ok, problem = state:take(step, frame)
    if not ok then return nil, problem end
  end
  local dead_row = "nan"
  for _, step in ipairs(m.after) do
    if not is_precise(step.value, type) then return nil, "the weights pass through " .. step.value.type end
    if step.value.producer.op == "Where" then dead_row = "zero" end
  end
  if state.scale - state.scale ~= 0 then return nil, "the scale is not finite" end
  return state.keep or state.bias, {scale = state.scale, softcap = state.cap, mask_fill = state.fill, dead_row = dead_row}, frame
end

return scores
