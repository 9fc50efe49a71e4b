-- Last of all: rules see through chains of views anyway, and may need the values in between.
stage "finish"

-- A chain of views becomes the shortest that moves elements alike.
function rule.merge_views(x)
  trust_if_unchecked "the view prover has shown it"
  local views = view(x)
  return views, shortest(views)
end

-- A Transpose that moves only axes of size 1 => a Reshape, which copies nothing.
function rule.transpose_as_reshape(x, y, perm)
  need(function(m)
    local last, sizes = -1, m.y.shape
    for at, axis in ipairs(m.perm or decline "the rank is not known") do
      if not sizes or not math.type(sizes[at]) then return false, "a size is not fixed" end
      if sizes[at] ~= 1 and axis < last then return false end
      last = sizes[at] == 1 and last or axis
    end
    return true
  end, "it moves elements")
  return named(y, Transpose(x, {perm = perm})), function(m) return reshape(x, m.y.shape) end
end
