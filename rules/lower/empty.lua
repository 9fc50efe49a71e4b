-- A module. onnxruntime's attention kernels refuse empty tensors, or crash on them, where plain ops give a result.
-- If one of the model's inputs is empty, the run may end with an error. Otherwise it has to go on.
local empty = {}

local WINDOW_OPS = {"Conv", "ConvTranspose", "ConvInteger", "MaxPool", "AveragePool"}

-- A convolution refuses an input that is smaller than its window. A pool gives an empty result, unless it pads enough.
local function always_fits(node)
  local a = node.attrs
  if not node.op:find "Pool" or a.auto_pad:find "SAME" then return true end
  for axis, size in ipairs(a.kernel_shape) do
    local padding = a.pads and a.pads[axis] + a.pads[axis + #a.kernel_shape] or 0
    if padding < (size - 1) * (a.dilations and a.dilations[axis] or 1) then return false end
  end
  return true
end

local sizes_by_model = setmetatable({}, {__mode = "k"})

-- The sizes that are not 0 unless an input is empty.
local function given_sizes(model)
  if sizes_by_model[model] then return sizes_by_model[model] end
  local sizes, seen = {}, {}
  local function add(value, first_axis)
    for axis = first_axis, value and value.rank or 0 do
      local size = value.shape[axis]
      if not math.type(size) and not seen[tostring(size)] then sizes[#sizes + 1], seen[tostring(size)] = size, true end
    end
  end
  for _, input in ipairs(model.graph.inputs) do add(input, 1) end
  for _, op in ipairs(WINDOW_OPS) do
    for node in model:nodes(op, "") do add(node.is_known and always_fits(node) and node.outputs[1], 3) end
  end
  sizes_by_model[model] = sizes
  return sizes
end

local function is_given(size, given)
  if 1 <= size then return true end
  local left, right = analysis.broadcast_of(size)
  if left then return is_given(left, given) and is_given(right, given) end
  for _, other in ipairs(given) do
    if other <= size or size ~= 0 and size % other == 0 and is_given(size // other, given) then return true end
  end
  return false
end

-- Whether the graph is the branch that sdpa_unless_empty takes when there is something to compute.
local function is_protected(graph)
  return graph.owner and (graph.owner.made_by or ""):find "^sdpa_unless_empty"
end

-- Whether one of the sizes may be 0 although no input is empty, as after NonZero.
function empty.may_arise(graph, sizes)
  if is_protected(graph) then return false end
  for _, size in ipairs(sizes) do
    if not is_given(size, given_sizes(graph.model)) then return true end
  end
  return false
end

-- Zeros, from a Gather that fails if one of the sizes is 0; nil if all are fixed. These ops stay off a GPU.
-- An op that is gone by now may have taught inference that a size is not 0, so a detour through floats hides it.
function empty.test(graph, sizes)
  local open = {}
  for _, size in ipairs(sizes) do open[#open + 1] = not math.type(size) and size ~= open[#open] and size or nil end
  if #open == 0 or is_protected(graph) then return nil end
  local is_some = Cast(Cast(Cast(shape(open), {to = "float32"}), {to = "bool"}), {to = "int64"})
  return Gather(constant({0}, "int64"), 1 - is_some)
end

-- `x`, by way of a Reshape that copies nothing but waits for that test. It needs three axes or four.
function empty.refuse(graph, sizes, x, rank)
  local zero = empty.test(graph, sizes)
  return zero and Reshape(x, Gather(zero, {0, 0, 0, rank == 4 and 0 or nil})) or x
end

return empty
