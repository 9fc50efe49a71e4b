-- A module of sdpa.lua: adds up the steps around the Softmax into SDPA's queries, mask and attributes.
local finite = require "moonfuse.finite"
local frames = require "attention.frame"

local scores = {}

local SWALLOWS = 1e20 -- a score added to a number this large leaves no trace
local MODEST = 65504 -- sums up to this round too finely to decide which keys count

-- The scores so far are cap(scale * Q K^T) + bias, or else Where(keep, cap(...), fill).
-- The bias is of `type`, and sums the values in `addends`, each times the factor that goes with it.
local Scores = {}
Scores.__index = Scores

function Scores:need_finite(why)
  if not finite.scores(self.m.q, self.m.kt, self.m.v or self.m.vt) then decline("a score may be NaN, and " .. why) end
end

function Scores:times(factor)
  if factor == 0 and self.cap then decline "a cap of 0 is no cap" end
  self.scale = self.scale * factor
  self.cap = self.cap and self.cap * math.abs(factor)
  self.bias = self.bias and self.bias * factor
  self.fill = self.fill and self.fill * factor
  for _, addend in ipairs(self.addends) do addend.factor = addend.factor * math.abs(factor) end
end

-- A factor that is no constant goes on the queries, if it is the same for all keys and nothing came before it.
function Scores:times_queries(step)
  local factor = self.frame.operand(step.times or step.over, step)
  local sizes = factor.shape or {}
  if (sizes[#sizes] or 1) ~= 1 then decline "the scores are multiplied by a tensor that varies by key" end
  if self.cap or self.bias or self.keep then decline "a factor that is no constant comes after a mask or a cap" end
  factor = frames.cast(factor, step.value.type, self.frame.type)
  self.queries = step.times and self.queries * factor or self.queries / factor
  self.has_open_factor = true
end

-- SDPA has one mask, so a selection that meets another mask has to become a bias.
function Scores:make_additive()
  if not self.keep then return end
  if self.fill > -1e30 then decline "another mask may outweigh the fill of a selection" end
  self:need_finite "a selection beside another mask would no longer hide it"
  self.bias = Where(self.keep, self.bias or constant(0, self.type), self.fill)
  self.keep, self.fill = nil, nil
end

-- How many addends do more than leave a score as it is or swallow it, and the most that those add up to.
function Scores:measure()
  local count, most = 0, 0
  for _, addend in ipairs(self.addends) do
    local size = analysis.magnitudes(addend.value)
    if size.least * addend.factor < SWALLOWS then count, most = count + 1, math.max(most, size.most * addend.factor) end
  end
  return count, most
end

function Scores:add(step)
  local value = frames.narrowed(step.bias or step.less, self.type)
  if step.value.type == self.type then value = step.bias or step.less end
  if value.type ~= self.type then decline "the mask is of another type than the queries" end
  self:make_additive()
  table.insert(self.addends, {value = value, factor = 1})
  if #self.addends > 1 then
    local count, most = self:measure()
    if count > 1 and most > MODEST then decline "two finite masks would round the scores otherwise if summed first" end
  end
  local bias = step.less and -self.frame.operand(value, step) or self.frame.operand(value, step)
  self.bias = self.bias and self.bias + bias or bias
end

function Scores:select(step, fill)
  if step.kept_as then -- a selection by factors of 1 and 0
    if self.bias or self.keep or step.fill - step.fill ~= 0 then decline "0 times an infinite mask is NaN" end
    self:need_finite "multiplying it by 0 does not hide it"
  end
  local keep = step.keep and self.frame.operand(step.keep, step) or Not(self.frame.operand(step.drop, step))
  if self.keep and self.fill == fill then keep = And(self.keep, keep) else self:make_additive() end
  self.keep, self.fill = keep, fill
  if self.bias then self:make_additive() end
end

-- A floor at the lowest float only stops masks from adding up to -inf.
function Scores:clamp(floor)
  if floor > -1e30 then decline "the scores are clamped" end
  self:make_additive()
  self.bias = self.bias and Max(self.bias, floor)
end

-- Subtracting each row's maximum changes no weight, as long as the later steps do not mind a shift.
function Scores:shift(step)
  if not self.frame.has_keys_last(step.value) then decline "the maximum that is subtracted is not over the keys" end
  self.is_shifted, self.may_be_nan = true, self.bias or self.keep
end

function Scores:take(step, fill)
  local factor, op = step.times or step.over, step.value.op
  if self.is_shifted and (op == "Tanh" or step.floor or fill and (self.may_be_nan or fill > -1e9)) then
    decline "a cap or a fill comes after the maximum is subtracted"
  end
  if self.may_be_nan and (step.bias or step.less) then
    decline "a second mask is added after the maximum is subtracted"
  end
  if step.value.type == self.frame.type then self:widen() end
  if factor and factor.number then self:times(step.times and factor.number or 1 / factor.number)
  elseif factor then self:times_queries(step)
  elseif step.bias or step.less then self:add(step)
  elseif fill then self:select(step, fill)
  elseif step.floor then self:clamp(step.floor)
  elseif op == "Sub" then self:shift(step)
  elseif op == "Tanh" then
    if self.cap or self.bias or self.keep then decline "the cap comes after a mask or a cap" end
    if self.has_open_factor then decline "the cap hides an overflow of a factor that is no constant" end
    self.cap = 1
  end
end

-- Masks are added up in their own type, as the model does, until a step is done in SDPA's.
function Scores:widen()
  self.bias = self.bias and frames.cast(self.bias, self.type, self.frame.type)
  self.type = self.frame.type
end

-- The last step that changes the scores' values.
local function last_change(steps)
  for i = #steps, 1, -1 do
    if steps[i].value.op ~= "Cast" then return steps[i] end
  end
  return {}
end

-- Whether a step after the softmax zeroes the weights by the mask that `last` has just applied.
local function reads_mask_again(m, step, last)
  local mask = step.bias or step.keep or step.drop
  if not (step.bias == last.bias and step.keep == last.keep and step.drop == last.drop) then return false end
  for axis = -(mask.rank or 0), -1 do
    if not same_axis(last.value, axis, step.value, axis) then return false end
  end
  return not step.bias or same_axis(m.p, m.axis, step.value, -1)
end

-- Such zeroing changes only the rows in which the mask hides every key. Returns SDPA's `dead_row`.
function Scores:zero_hidden_rows(step, last)
  local count, most = self:measure()
  local is_only_mask = #self.addends + self.selections == 1
  local gets_no_weight = last.fill == -math.huge or last.fill and last.fill < -1e30 and most <= MODEST
                         and self.selections == 1 and count == #self.addends
  if not reads_mask_again(self.m, step, last) or not (gets_no_weight or last.bias and is_only_mask) then
    decline "weights are zeroed that need not be 0 already"
  end
  self:need_finite "the zeroing of dead rows would hide it"
  if is_only_mask then return "zero" end
  self:make_additive()
  self:widen()
  if last.fill > -math.huge then -- where no bias beats the fill, the hidden keys get all the weight
    for _, addend in ipairs(self.addends) do rely_on(addend.value) end -- none is as low as the fill
    self.row_factor = Cast(Greater(ReduceMax(self.bias, {-1}), last.fill), {to = self.type})
    return
  end
  -- A row that only the other masks leave dead stays NaN. So the zeroed rows get a key, and are multiplied by 0.
  local keep = step.keep and self.frame.operand(step.keep, last) or Not(self.frame.operand(step.drop, last))
  local is_live = ReduceMax(Cast(keep, {to = "float32"}), {-1})
  self.bias = Where(Cast(is_live, {to = "bool"}), self.bias, 0)
  self.row_factor = frames.cast(is_live, "float32", self.type)
end

local function check_precision(steps, type, what)
  for _, step in ipairs(steps) do
    local own = step.value.type
    if own ~= type and own ~= "float32" and own ~= "float64" then decline(what .. " pass through " .. own) end
  end
end

-- Returns SDPA's queries, mask and attributes, and a factor for the rows of its result or nil.
function scores.read(m, frame)
  check_precision(m.steps, m.q.type, "the scores")
  check_precision(m.after, m.y.type, "the weights")
  local state = setmetatable({m = m, frame = frame, queries = frame.queries, type = m.q.type, addends = {},
                              selections = 0, scale = (m.cq or 1) * (m.ck or 1)}, Scores)
  local last, dead_row, zeroing = last_change(m.steps), "nan", nil
  for _, step in ipairs(m.after) do
    if step.bias or step.keep or step.drop then zeroing = zeroing and decline "the weights are zeroed twice" or step end
    if step.guarded then dead_row = "zero" end
  end
  for _, step in ipairs(m.steps) do
    -- Where the hidden keys' weights are zeroed, a lone mask's row of the lowest float is as dead as one of -inf.
    state:take(step, zeroing and step == last and not state.bias and step.fill and -math.huge or step.fill)
    state.selections = state.selections + (step.fill and 1 or 0)
  end
  if zeroing then dead_row = state:zero_hidden_rows(zeroing, last) or dead_row end
  state:widen()
  if state.scale - state.scale ~= 0 then decline "the scale is not finite" end
  return state.queries, state.keep or state.bias,
         {scale = state.scale, softcap = state.cap, mask_fill = state.fill, dead_row = dead_row}, state.row_factor
end

return scores
