-- Rarer spellings become the usual ones, so that fusions need know only those.
stage "cleanup"

-- Where with one number spread to the shape of its other choice => Where with that number.
function rule.where_spread_number(condition, x, c, value, lengths, spread, y)
  local number = named(spread, Expand(scalar(c), lengths) | ConstantOfShape(lengths, {value = value}))
  need(function(m)
    for axis, size in ipairs(m.y.shape or {}) do
      if m.x.rank ~= m.y.rank or m.x.shape[axis] ~= size then return false end
    end
    return m.y.rank and m.y.type
  end, "the number may add to the result's shape")
  return named(y, Where(condition, x, number) | Where(condition, number, x)), function(m)
    local fill = constant(m.c or m.value and m.value:reshape{1}[1] or 0, m.y.type)
    return m.y.producer.inputs[3] == m.spread and Where(condition, x, fill) or Where(condition, fill, x)
  end
end
