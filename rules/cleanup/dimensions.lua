local mf = require "moonfuse"

stage "cleanup"

-- Shape arithmetic becomes a constant, or is done once from the shapes of the graph's inputs.
function rule.simplify_sizes(y)
  trust "inference has proved the elements"
  return sizes(y), function(m)
    local elements, is_fixed = m.y.elements, true
    for _, size in ipairs(elements) do is_fixed = is_fixed and math.type(size) ~= nil end
    if is_fixed then return mf.tensor(elements, m.y.type, m.y.shape) end
    if m.y.type ~= "int64" or m.y.rank > 1 then return nil, "only int64 scalars and vectors are rebuilt" end
    return m.y.rank == 1 and shape(elements) or elements[1]
  end
end
