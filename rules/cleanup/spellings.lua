-- Rarer spellings become the usual ones, so that fusions need know only those.
stage "cleanup"

-- Where with one number spread to the shape of its other choice => Where with that number.
function rule.where_spread_number(condition, x, c, value, lengths, spread, y)
  local number = named(spread, Expand(scalar(c), lengths) | ConstantOfShape(lengths, {value = value}))
  need(function(m)
    for axis, size in ipairs(m.y.shape or {}) do
      if m.x.rank ~= m.y.rank then return false end
      local is_spread_like_x = m.spread.rank == m.x.rank and m.spread.shape[axis] == m.x.shape[axis]
      if m.x.shape[axis] ~= size and not is_spread_like_x then return false end
    end
    return m.y.rank and m.y.type
  end, "the number may add to the result's shape")
  return named(y, Where(condition, x, number) | Where(condition, number, x)), function(m)
    local fill = constant(m.c or m.value and m.value:reshape{1}[1] or 0, m.y.type)
    return m.y.producer.inputs[3] == m.spread and Where(condition, x, fill) or Where(condition, fill, x)
  end
end

-- Whether the rows of a constant count through every position of the first axes of `x`, in order.
local function lists_all(indices, x)
  local rows, depth = table.unpack(indices.shape)
  local count = x.rank and depth <= x.rank and 1
  for axis = 1, count and depth or 0 do count = count * x.shape[axis] end
  if count ~= rows or rows > 4096 then return false end
  for row, position in ipairs(indices.tensor:totable()) do
    local rest = row - 1
    for axis = depth, 1, -1 do
      if position[axis] ~= rest % x.shape[axis] then return false end
      rest = rest // x.shape[axis]
    end
  end
  return true
end

-- A GatherND of every position in order => Reshape. TorchScript spells repeat_interleave so.
function rule.gather_everything(x, indices, y)
  need(function(m) return lists_all(m.indices, m.x) end, "it does not take every position in order")
  return named(y, GatherND(x, constant(indices) "_ _")), function(m)
    rely_on(m.indices)
    return reshape(x, m.y.shape)
  end
end

-- A ScatterND to every position of the first axis, in order => the updates.
function rule.scatter_everything(x, indices, count, updates)
  need(function(m)
    rely_on(m.indices or m.count)
    if m.indices then return lists_all(m.indices, m.x) end
    return m.count.elements and m.count.elements[1] == m.n
  end, "it does not write every position in order")
  return ScatterND(x "n ...", constant(indices) "_ 1" | view(Range(0, count, 1), "i -> i 1"), updates), updates
end

-- Fusions look for these spellings, so they go only afterwards.
stage "finish"

-- Whether the two broadcast to the shape of `whole` by themselves.
local function fill_out(a, b, whole)
  if not (a.rank and b.rank and whole.rank) or math.max(a.rank, b.rank) ~= whole.rank then return false end
  for axis, size in ipairs(whole.shape) do
    if (a.shape[axis - whole.rank + a.rank] or 1) ~= size and (b.shape[axis - whole.rank + b.rank] or 1) ~= size then
      return false
    end
  end
  return true
end

-- An Expand that the arithmetic after it would do anyway => that arithmetic.
function rule.needless_expand(x, lengths, other, spread, y)
  local wide = named(spread, Expand(x, lengths))
  need(function(m) return fill_out(m.x, m.other, m.y) end, "the Expand adds to the result's shape")
  local either = wide + other | wide * other | wide - other | other - wide | wide / other | other / wide
  for _, op in ipairs{And, Or, Xor, Equal, Max, Min} do either = either | op(wide, other) end
  for _, op in ipairs{Less, LessOrEqual, Greater, GreaterOrEqual, Pow} do
    either = either | op(wide, other) | op(other, wide)
  end
  return named(y, either), replay(y, spread, x)
end

-- A choice on a negated condition => the other choice.
function rule.negated_choice(condition, negated, a, b)
  need(function(m) return #m.negated.readers == 1 end, "something else reads the negation")
  return Where(named(negated, Not(condition)), a, b), Where(condition, b, a)
end
