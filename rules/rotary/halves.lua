-- A module: which elements a rotary embedding pairs up, and the tables of its angles.
local halves = {}

-- A part of x, to be identified by `halves.range`.
function halves.part(y, x, bounds, attrs)
  local split = Split(x, many(bounds), attrs)
  return named(y, Slice(x, many(bounds)) | split | split[2])
end

-- The first index, the step and the count of a part of x's last axis; nothing if it is cut in another way.
function halves.range(part, x)
  if not part.rank or not x.rank then return end
  local node, size, count = part.producer, x.shape[x.rank], part.shape[part.rank]
  for axis = 1, x.rank - 1 do
    if part.shape[axis] ~= x.shape[axis] then return end
  end
  if not math.type(size) or not math.type(count) or count == size then return end
  if node.op == "Split" then return part.index == 1 and 0 or node.outputs[1].shape[x.rank], 1, count end
  local starts = node.inputs[2].elements
  local steps = node.inputs[5] and node.inputs[5].elements or not node.inputs[5] and {1}
  if not starts or #starts ~= 1 or not math.type(starts[1]) or not steps then return end
  return starts[1] < 0 and math.max(starts[1] + size, 0) or starts[1], steps[1], count
end

-- Whether `first` and `second` are the halves of x or, with `interleaved`, its even and odd elements.
function halves.are_paired(first, second, x, interleaved)
  local start, step, count = halves.range(first, x)
  local next_start, next_step, next_count = halves.range(second, x)
  return start == 0 and step == interleaved + 1 and 2 * count == x.shape[x.rank]
     and next_start == (interleaved == 1 and 1 or count) and next_step == step and next_count == count
end

-- a0 b0 a1 b1 ...
function halves.interleave(a, b)
  local function column(x) return view(x, "... -> ... 1") end
  return view(Concat(column(a), column(b), {axis = -1}), "... n 2 -> ... (n 2)")
end

return halves
