-- A module of causal.lua: works out a mask's element at query i and key j from the ops that build it.
--
-- An element is known in one of two forms, whose numbers may be sizes:
--   a line    {i = a, j = b, at = c} is the integer a * i + b * j + c;
--   stripes   {v0, v1, ..., edges = {e1, ...}} are v0 where j - i < e1, then v1 where j - i < e2, and so on.
-- A place lists a line for each axis of a tensor, or false where the index is free.
local mf = require "moonfuse"

local diagonals = {}

local MOST_VALUES, MOST_STRIPES = 200, 3
local INTEGERS = {int32 = true, int64 = true}

local function line(i, j, at) return {i = i, j = j, at = at} end
local function sum(a, b, sign) return line(a.i + sign * b.i, a.j + sign * b.j, a.at + sign * b.at) end
local function uniform(number) return {number, edges = {}} end
local ZERO = line(0, 0, 0)

local function as_line(x)
  if x and x.edges then return #x == 1 and math.type(x[1]) == "integer" and line(0, 0, x[1]) end
  return x
end

-- 1 where a line is above 0, and 0 elsewhere.
local function positive(x)
  if x.j == 1 and x.i == -1 then return {0, 1, edges = {1 - x.at}} end
  return x.j == -1 and x.i == 1 and {1, 0, edges = {x.at}}
end

local function append(stripes, edge, number)
  if number == stripes[#stripes] then return end
  if #stripes > 0 then table.insert(stripes.edges, edge) end
  table.insert(stripes, number)
end

-- `compute` applied to stripes, rounded to `type`; nil if the order of their edges is not proved.
local function combine(compute, type, operands)
  local result, passed, edge = {edges = {}}, {0, 0, 0}, nil
  repeat
    local numbers = {}
    for k, x in ipairs(operands) do
      if edge and x.edges[passed[k] + 1] == edge then passed[k] = passed[k] + 1 end
      numbers[k] = x[passed[k] + 1]
    end
    local number = compute(table.unpack(numbers))
    if number == true or number == false then number = number and 1 or 0 end
    append(result, edge, mf.tensor({number}, "float64"):cast(type)[1])
    edge = nil
    for k, x in ipairs(operands) do
      local next_edge = x.edges[passed[k] + 1]
      if next_edge and (not edge or next_edge < edge) then edge = next_edge
      elseif next_edge and not (edge <= next_edge) then return nil end -- luacheck: ignore 581
    end
  until not edge
  return result
end

-- ---- Constants ----

local function progression(numbers, index)
  local step = numbers[2] - numbers[1]
  for k = 3, #numbers do
    if numbers[k] - numbers[k - 1] ~= step then return nil end
  end
  if step == 0 then return uniform(numbers[1]) end
  return index and math.type(step) == "integer" and sum(line(0, 0, numbers[1]), index, step)
end

-- The stripes of a matrix in which each row is the one above, moved one to the right.
local function striped(matrix, row, column)
  local rows, columns = table.unpack(matrix.shape)
  local shift = row and column and sum(column, row, -1)
  if not shift or shift.i ~= -1 or shift.j ~= 1 then return nil end
  local above = matrix[1]:bytes()
  local width = #above // columns
  for r = 2, rows do
    local bytes = matrix[r]:bytes()
    if bytes:sub(width + 1) ~= above:sub(1, -width - 1) then return nil end
    above = bytes
  end
  local stripes, first_column, first_row = {edges = {}}, matrix:transpose()[1]:totable(), matrix[1]:totable()
  for d = 1 - rows, columns - 1 do append(stripes, d - shift.at, d < 0 and first_column[1 - d] or first_row[d + 1]) end
  return #stripes <= MOST_STRIPES and stripes
end

local function stored(value, place)
  local sizes, indices = {}, {}
  for axis, size in ipairs(value.shape) do
    if size == 0 then return nil end
    if size > 1 then sizes[#sizes + 1], indices[#sizes + 1] = size, place[axis] end
  end
  if #sizes == 0 then return uniform(value.tensor:reshape{1}[1]) end
  if #sizes == 1 then return progression(value.tensor:reshape(sizes):totable(), indices[1]) end
  return #sizes == 2 and striped(value.tensor:reshape(sizes), indices[1], indices[2])
end

-- ---- Ops: each gets its node, the place in its result, and `read(value, place)` ----

local OPS = {}

-- The place in `x` that broadcasts to `place` in a tensor of `sizes`.
local function broadcast(x, sizes, place)
  local own = {}
  for axis, size in ipairs(x.shape or {}) do
    local outer = axis + #sizes - x.rank
    own[axis] = size == 1 and ZERO or size == sizes[outer] and place[outer]
  end
  return own
end

local COMPUTE = {
  Add = function(a, b) return a + b end, Sub = function(a, b) return a - b end, Mul = function(a, b) return a * b end,
  Less = function(a, b) return a < b end, LessOrEqual = function(a, b) return a <= b end,
  Greater = function(a, b) return a > b end, GreaterOrEqual = function(a, b) return a >= b end,
  Equal = function(a, b) return a == b end, Not = function(a) return a == 0 end, Neg = function(a) return -a end,
  And = function(a, b) return a ~= 0 and b ~= 0 end, Or = function(a, b) return a ~= 0 or b ~= 0 end,
  Where = function(condition, a, b) return condition ~= 0 and a or b end, Cast = function(a) return a end,
}

local ON_LINES = {
  Add = function(a, b) return sum(a, b, 1) end, Sub = function(a, b) return sum(a, b, -1) end,
  Neg = function(a) return sum(ZERO, a, -1) end, Cast = function(a, _, type) return INTEGERS[type] and a end,
  Greater = function(a, b) return positive(sum(a, b, -1)) end, Less = function(a, b) return positive(sum(b, a, -1)) end,
  GreaterOrEqual = function(a, b) return positive(sum(sum(a, b, -1), line(0, 0, 1), 1)) end,
  LessOrEqual = function(a, b) return positive(sum(sum(b, a, -1), line(0, 0, 1), 1)) end,
}

local function pointwise(node, place, read)
  local result, operands, are_stripes = node.outputs[1], {}, true
  for k, input in ipairs(node.inputs) do
    operands[k] = read(input, broadcast(input, result.shape, place))
    if not operands[k] then return nil end
    are_stripes = are_stripes and operands[k].edges
  end
  if are_stripes then return combine(COMPUTE[node.op], result.type, operands) end
  local a, b = as_line(operands[1]), as_line(operands[2] or ZERO)
  return a and b and ON_LINES[node.op] and ON_LINES[node.op](a, b, result.type)
end
for op in pairs(COMPUTE) do OPS[op] = pointwise end

function OPS.Expand(node, place, read)
  return read(node.inputs[1], broadcast(node.inputs[1], node.outputs[1].shape, place))
end

-- Only where axes of size 1 come and go.
function OPS.Reshape(node, place, read)
  local sizes, own, outer = node.outputs[1].shape, {}, 0
  for axis, size in ipairs(node.inputs[1].shape or {}) do
    if size ~= 1 then
      repeat outer = outer + 1 until sizes[outer] ~= 1
      if sizes[outer] ~= size then return nil end
    end
    own[axis] = size == 1 and ZERO or place[outer]
  end
  return read(node.inputs[1], own)
end
OPS.Unsqueeze, OPS.Squeeze, OPS.Identity = OPS.Reshape, OPS.Reshape, OPS.Reshape

function OPS.Transpose(node, place, read)
  local own, perm = {}, node.attrs.perm
  for axis = 1, #place do own[perm and perm[axis] % #place + 1 or #place + 1 - axis] = place[axis] end
  return read(node.inputs[1], own)
end

-- A start that is clamped to the axis leaves nothing to read, so one that is not negative counts as it is.
function OPS.Slice(node, place, read)
  local x, starts, _, axes, steps = table.unpack(node.inputs)
  if not x.rank or not starts or not starts.elements or axes and not axes.elements then return nil end
  local own = {table.unpack(place)}
  for k, start in ipairs(starts.elements) do
    local axis = axes and axes.elements[k] or k - 1
    if not math.type(axis) or steps and (steps.elements or {})[k] ~= 1 then return nil end
    axis = axis % x.rank + 1
    own[axis] = start and 0 <= start and own[axis] and sum(own[axis], line(0, 0, start), 1) or false
  end
  return read(x, own)
end

function OPS.Range(node, place, read)
  local start, step = as_line(read(node.inputs[1], {})), node.inputs[3].number
  return start and place[1] and math.type(step) == "integer" and sum(start, place[1], step)
end

function OPS.ConstantOfShape(node)
  return uniform(node.attrs.value and node.attrs.value:reshape{1}[1] or 0)
end

function OPS.Trilu(node, place, read)
  local x, k = table.unpack(node.inputs)
  local row, column, diagonal = place[#place - 1], place[#place], not k and ZERO or as_line(read(k, {}))
  local inside = row and column and diagonal and read(x, place)
  if not inside or not inside.edges then return nil end
  local compare = node.attrs.upper ~= 0 and ON_LINES.GreaterOrEqual or ON_LINES.LessOrEqual
  local kept = compare(sum(column, row, -1), diagonal)
  return kept and combine(COMPUTE.Where, x.type, {kept, inside, uniform(0)})
end

local function read_stripes(mask, queries, keys)
  local budget = MOST_VALUES
  local function read(value, place)
    local node, elements = value.producer, value.elements
    budget = budget - 1
    if not value.rank or not value.type or budget < 0 then return nil end
    if value.is_constant then return stored(value, place) end
    if elements and #elements == 1 and elements[1] and INTEGERS[value.type] then return line(0, 0, elements[1]) end
    return node and node.is_known and node.domain == "" and OPS[node.op] and OPS[node.op](node, place, read)
  end
  local found = read(mask, broadcast(mask, {false, false, queries, keys}, {false, false, line(1, 0, 0), line(0, 1, 0)}))
  return found and found.edges and found or nil
end

-- All layers ask about the same few masks.
local known = setmetatable({}, {__mode = "k"})

---The stripes of a mask that broadcasts to [..., queries, keys]; or nil. `rely_on(mask)` belongs with it.
function diagonals.stripes(mask, queries, keys)
  local last = known[mask]
  if not last or last.queries ~= queries or last.keys ~= keys then
    known[mask] = {queries = queries, keys = keys, stripes = read_stripes(mask, queries, keys)}
  end
  return known[mask].stripes
end

return diagonals
