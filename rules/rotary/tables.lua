-- A module: tables of cosines and sines that hold each entry twice, once for each element of a pair.
local halves = require "rotary.halves"

local tables = {}

-- Where the doubling happens, followed by steps that treat all columns alike.
function tables.doubled(steps, single, stored, interleaved)
  local twice = interleaved == 1 and (view(single, "... n -> ... (n 2)") | halves.interleave(single, single))
      or Concat(single, single, {axis = -1}) | view(single, "... n -> ... (2 n)")
  local start = twice | constant(stored)
  return chain(steps, start, 7, function(x, factor, rest, attrs)
    return Cos(x) | Sin(x) | Cast(x, attrs) | x * scalar(factor) | Unsqueeze(x, many(rest), attrs)
        | Squeeze(x, many(rest), attrs) | Reshape(x, many(rest), attrs) | Expand(x, many(rest))
        | Gather(x, many(rest), attrs) | Slice(x, many(rest))
  end) | start
end

local function stored_half(stored, interleaved)
  local sizes = stored.shape
  local n = sizes[#sizes] // 2
  local all = stored.tensor:reshape(interleaved == 1 and {-1, 2} or {-1, 2, n})
  local first = all:slice(1, 1, 1):copy()
  sizes[#sizes] = n
  return first:bytes() == all:slice(1, 2, 2):bytes() and first:reshape(sizes)
end

local function touches_columns(step)
  local node = step.value.producer
  local last = node.inputs[1].rank - 1
  if node.op == "Gather" then return node.attrs.axis % (last + 1) == last end
  if node.op ~= "Slice" then return false end
  for _, axis in ipairs(node.inputs[4] and node.inputs[4].elements or {last}) do
    if not math.type(axis) or axis % (last + 1) == last then return true end
  end
end

local function replay(step, half, columns)
  local node, sizes = step.value.producer, step.value.shape
  sizes[#sizes] = columns
  if node.op == "Mul" then return half * step.factor end
  if node.op == "Reshape" or node.op == "Unsqueeze" or node.op == "Squeeze" then return reshape(half, sizes) end
  if node.op == "Expand" then return Expand(half, shape(sizes)) end
  local arguments = {half, table.unpack(step.rest or {})}
  arguments[#arguments + 1] = step.attrs
  return domain("")[node.op](table.unpack(arguments))
end

-- The table with each entry once, for pairs within `size` elements; or nil.
function tables.half(steps, single, stored, interleaved, size)
  local function is_full(value) return value.rank and value.shape[value.rank] == size end
  for _, step in ipairs(steps) do
    if not is_full(step.value) or not is_full(step.value.producer.inputs[1]) and not step.factor
        or touches_columns(step) then return nil end
  end
  local half = single and single.rank and single.shape[single.rank] == size // 2 and single
      or stored and is_full(stored) and stored_half(stored, interleaved)
  for _, step in ipairs(half and steps or {}) do half = replay(step, half, size // 2) end
  return half or nil
end

return tables
