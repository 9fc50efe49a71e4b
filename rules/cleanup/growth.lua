-- What folding does to the size of the file.
local growth = {}

-- About what a node and its names take in a file, so a result this small costs nothing.
local FREE_BYTES = 256
-- Scalars and lists of axes have very many readers, and are not worth counting.
local TINY_BYTES = 32
-- How far to look for the steps that make up for one that grows.
local MOST_NODES, MOST_DEPTH = 128, 16

-- The elements of a value, or nil if its shape is not fixed.
function growth.count(value)
  local count = value.count
  return math.type(count) and count
end

local function bytes_of(value)
  local count, element_type = growth.count(value), value.type
  local bytes = count and element_type and count * (element_type:match "%d+" or 8) / 8 or math.huge
  return bytes > TINY_BYTES and bytes or 0
end

local function total_bytes(values)
  local sum = 0
  for _, value in ipairs(values) do sum = sum + (value and bytes_of(value) or 0) end
  return sum
end

local function is_read_outside(value, folded)
  for _, reader in ipairs(value.readers) do
    if not folded[reader] then return true end
  end
  return value.is_output
end

-- The bytes that the file gains if this set of nodes is folded: the results that are still read, less the
-- constants that no longer are, and a node's own bytes.
function growth.of(folded)
  local gain, counted = -FREE_BYTES, {}
  for node in pairs(folded) do
    for _, output in ipairs(node.outputs) do
      if output and is_read_outside(output, folded) then gain = gain + bytes_of(output) end
    end
    for _, input in ipairs(node.inputs) do
      local bytes = input and input.is_constant and not counted[input] and bytes_of(input) or 0
      if bytes > 0 and not is_read_outside(input, folded) then gain = gain - bytes end
      counted[input] = true
    end
  end
  return gain
end

-- Whether the node depends on constants alone, through nodes that may be folded.
local function is_derived(node, may_fold, known, depth)
  if known[node] ~= nil then return known[node] end
  local holds = depth <= MOST_DEPTH and node.outputs[1] and growth.count(node.outputs[1]) and may_fold(node)
  for _, input in ipairs(holds and node.inputs or {}) do
    holds = holds and (not input or input.is_constant or
                       input.producer and is_derived(input.producer, may_fold, known, depth + 1))
  end
  known[node] = holds or false
  return known[node]
end

-- The nodes on constants that `start` is joined to by large values, as a list and as a set.
local function surroundings(start, may_fold)
  local list, set, known = {start}, {[start] = true}, {}
  local function add(node)
    if set[node] or #list >= MOST_NODES or not is_derived(node, may_fold, known, 1) then return end
    list[#list + 1], set[node] = node, true
  end
  local function follow(value)
    if not value or bytes_of(value) <= FREE_BYTES then return end
    if not value.is_constant then add(value.producer) end
    for _, reader in ipairs(value.readers) do add(reader) end
  end
  for _, node in ipairs(list) do
    for _, value in ipairs(node.outputs) do follow(value) end
    for _, value in ipairs(node.inputs) do follow(value) end
  end
  return list, set
end

local function is_last(node, set)
  for _, output in ipairs(node.outputs) do
    for _, reader in ipairs(output and output.readers or {}) do
      if set[reader] then return false end
    end
  end
  return true
end

-- A step may grow the file if later ones make up for it: the product of an adapter's matrices is large until it is
-- added to the weights. Returns the set of nodes around `node` that can all be folded at no cost, or nil.
function growth.repaid_by(node, may_fold)
  local list, set = surroundings(node, may_fold)
  repeat -- Last steps that save nothing, such as a Cast of the result to a wider type, are left out.
    local has_trimmed = false
    for _, member in ipairs(list) do
      if set[member] and is_last(member, set) and total_bytes(member.outputs) >= total_bytes(member.inputs) then
        set[member], has_trimmed = nil, true
      end
    end
  until not has_trimmed
  return set[node] and growth.of(set) <= 0 and set or nil
end

return growth
