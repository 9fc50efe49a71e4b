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
  return named(y, either | And(wide, other) | Or(wide, other) | Equal(wide, other)), replay(y, spread, x)
end

-- A choice on a negated condition => the other choice.
function rule.negated_choice(condition, negated, a, b)
  need(function(m) return #m.negated.readers == 1 end, "something else reads the negation")
  return Where(named(negated, Not(condition)), a, b), Where(condition, b, a)
end
