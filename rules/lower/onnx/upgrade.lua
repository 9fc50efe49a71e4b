local mf = require "moonfuse"

stage "lower"
target "onnx"

local OLDEST, WANTED = 11, 23

-- A converter looks at a node in its old opset. It returns a function that mends the node once the model has
-- the new one, or nil and the reason why the node cannot be kept, or nothing if all is well.

local function to_input(attr, position, type)
  return function(node)
    local value = node.attrs[attr]
    return value and function()
      node:set_input(position, node.graph:constant(value, type))
      node:set_attr(attr, nil)
    end
  end
end

local function with_attr(attr, choose)
  return function(node)
    local value = choose(node)
    return value and function() node:set_attr(attr, value) end
  end
end

local function refuse_if(condition, why)
  return function(node)
    if condition(node) then return nil, why end
  end
end

-- These used to flatten their input to a matrix at `axis`.
local function along_one_axis(node)
  local x, axis = node.inputs[1], node.attrs.axis
  if axis == -1 or x.rank and axis == x.rank - 1 then return function() node:set_attr("axis", -1) end end
  return function()
    local graph, input = node.graph, node.inputs[1] -- an earlier mend may have replaced x
    local flat = graph:add(node.op, {graph:add("Flatten", {input}, {axis = axis})}, {axis = -1})
    node.outputs[1]:replace_with(graph:add("Reshape", {flat, graph:add("Shape", {input})}, {allowzero = 1}))
  end
end

-- Its scale and bias used to be one for each group of channels.
local function per_channel(node)
  local channels = node.inputs[1].rank and node.inputs[1].shape[2]
  if not math.type(channels) then return nil, "its number of channels is not fixed" end
  return function()
    local graph, size, groups = node.graph, channels // node.attrs.num_groups, {}
    for channel = 1, channels do groups[channel] = (channel - 1) // size end
    local indices = graph:constant(mf.tensor(groups, "int64"))
    for position = 2, 3 do node:set_input(position, graph:add("Gather", {node.inputs[position], indices})) end
  end
end

local function dropout(node)
  local mask = node.outputs[2]
  if mask and (mask.is_output or mask.readers[1]) then return nil, "its mask would change from false to true" end
  return to_input("ratio", 2, "float32")(node)
end

local function may_be_integer(node) return not (node.inputs[1].type or ""):find "float" end
local function has_old_mode(node) return node.attrs.coordinate_transformation_mode == "tf_half_pixel_for_nn" end
local function equal_parts(node) return not (node.inputs[2] or node.attrs.split) and #node.outputs end

local GRID_MODES = {bilinear = "linear", bicubic = "cubic"}

-- For each op, the opsets at which it changed in more than optional additions.
local CHANGES = {
  BatchNormalization = {[14] = refuse_if(function(node) return #node.outputs > 1 end, "it is in training mode")},
  DFT = {[20] = to_input("axis", 3, "int64")},
  Dropout = {[12] = dropout},
  Erf = {[13] = refuse_if(may_be_integer, "its input may be an integer")},
  GridSample = {[20] = with_attr("mode", function(node) return GRID_MODES[node.attrs.mode] end)},
  GroupNormalization = {[21] = per_channel},
  Resize = {[13] = refuse_if(has_old_mode, "the mode tf_half_pixel_for_nn is gone")},
  Split = {[13] = to_input("split", 2, "int64"), [18] = with_attr("num_outputs", equal_parts)},
}
for op in ("Softmax LogSoftmax Hardmax"):gmatch "%S+" do CHANGES[op] = {[13] = along_one_axis} end
for op in ("Squeeze Unsqueeze ReduceSum"):gmatch "%S+" do CHANGES[op] = {[13] = to_input("axes", 2, "int64")} end
for kind in ("Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare"):gmatch "%S+" do
  CHANGES["Reduce" .. kind] = {[18] = to_input("axes", 2, "int64")}
end
for op in ([[GlobalLpPool MaxRoiPool RoiAlign Bernoulli Multinomial
             RandomNormal RandomNormalLike RandomUniform RandomUniformLike]]):gmatch "%S+" do
  CHANGES[op] = {[22] = refuse_if(function() return true end, "onnxruntime has no kernel for it from opset 22 on")}
end

local RETIRED = {Upsample = true, Scatter = true}

local function plan(node, mends)
  local changes, opset = CHANGES[node.op], node.graph:opset()
  if opset < OLDEST then return ("it is of opset %d"):format(opset) end
  if RETIRED[node.op] then return "the op was retired" end
  -- In a function, a node that takes an attribute from its caller is not known, and is fine if its op is the same.
  if not node.is_known and not node.callee and (changes or not node.graph.model.functions[1]) then
    return "it is not a node that moonfuse knows"
  end
  for version = opset + 1, changes and WANTED or 0 do
    if changes[version] then
      local mend, why = changes[version](node)
      if why then return why end
      mends[#mends + 1] = mend or nil
    end
  end
end

-- An older model moves to opset 23, which has Attention, RMSNormalization and RotaryEmbedding; or it stays whole.
function pass.upgrade_opset(model)
  local opset, mends = model.graph:opset(), {}
  if not opset or opset >= WANTED then return end
  for node in model:nodes(nil, "") do
    local why = plan(node, mends)
    if why then
      return note(("the model stays at opset %d because of this %s: %s"):format(opset, node.op, why), node)
    end
  end
  model:set_opset("", WANTED)
  for _, mend in ipairs(mends) do mend() end
end
