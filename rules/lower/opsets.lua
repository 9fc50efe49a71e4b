-- A module: moves a model to a newer opset, with its subgraphs and functions.
local mf = require "moonfuse"

-- Attention needs Range, for the positions in its masks.
local opsets = {OLDEST = 7, FOR_ATTENTION = 11, NEWEST = 23}

local function lists(names, op) return (" " .. names .. " "):find(" " .. op .. " ", 1, true) end

-- A converter looks at a node in its old opset. It returns a function that mends the node once the model has
-- the new one, or nil and the reason why the node cannot be kept, or nothing if all is well.

-- For a mend that makes a new node: the check needs to know which value took the old one's place.
local function replace(node, value)
  node.outputs[1]:replace_with(value)
  return value
end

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
    return replace(node, graph:add("Reshape", {flat, graph:add("Shape", {input})}, {allowzero = 1}))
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

local function is_mask_read(node)
  local mask = node.outputs[2]
  return mask and (mask.is_output or mask.readers[1])
end

local function dropout(node)
  if is_mask_read(node) then return nil, "its mask would change from false to true" end
  return to_input("ratio", 2, "float32")(node)
end

-- Inference stops at an op in an old form. Before opset 11, a float's type is that of its producer's data input.
local function float_type(x)
  while x and not x.type and x.producer and x.producer.domain == "" do
    x = x.producer.inputs[x.op == "Where" and 2 or 1]
  end
  return x and x.type and x.type:find "^float" and x.type
end

-- Each of these attributes becomes an input, from the second on. Numbers take the type of the first input.
local function to_inputs(...)
  local attrs = {...}
  return function(node)
    local values, type = node.attrs, float_type(node.inputs[1])
    for _, attr in ipairs(attrs) do
      if attr ~= "k" and math.type(values[attr]) and not type then return nil, "the type of its input is not known" end
    end
    return function()
      for i, attr in ipairs(attrs) do
        local value = attr == "k" and {values.k} or values[attr]
        if value then
          node:set_input(i + 1, node.graph:constant(value, math.type(value) and type or "int64"))
          node:set_attr(attr, nil)
        end
      end
    end
  end
end

-- Upsample and the first Resize placed pixels asymmetrically. They rounded positions down, but up when shrinking.
local function to_resize(node)
  local scales = node.attrs.scales or node.inputs[2].is_constant and node.inputs[2].tensor:totable()
  local mode = node.attrs.mode
  local may_shrink = node.op == "Resize" and not (scales and math.min(table.unpack(scales)) >= 1)
  if may_shrink and mode ~= "linear" then return nil, "its rounding depends on its scales" end
  return function()
    local graph = node.graph
    local inputs = {node.inputs[1], graph:constant(mf.zeros{0}), node.inputs[2] or graph:constant(scales, "float32")}
    return replace(node, graph:add("Resize", inputs, {
      mode = mode, coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"}))
  end
end

-- Beside sizes, opset 11 wanted empty scales. Later ones want none.
local function resize_by_sizes(node)
  if node.attrs.coordinate_transformation_mode == "tf_half_pixel_for_nn" then
    return nil, "the mode tf_half_pixel_for_nn is gone"
  end
  local scales = node.inputs[3]
  if not node.inputs[4] then return nil end
  if scales and (scales.shape or {})[1] ~= 0 then return nil, "it may be given both scales and sizes" end
  return function() node:set_input(3, nil) end
end

local function scatter(node)
  return function()
    return replace(node, node.graph:add("ScatterElements", node.inputs, {axis = node.attrs.axis}))
  end
end

local function spatial_norm(node)
  if node.attrs.spatial == 0 then return nil, "its statistics are not by channel" end
  return node.attrs.spatial and function() node:set_attr("spatial", nil) end
end

-- onnxruntime's optimizer moves int8 quantization across these, and from opset 21 on gets its type wrong.
local function is_requantized(node)
  for _, reader in ipairs(node.inputs[1].type == "int8" and node.outputs[1].readers or {}) do
    if lists("MaxPool Reshape Slice Squeeze Transpose Unsqueeze", reader.op) then return true end
  end
end

local function always() return true end
local function may_be_integer(node) return not (node.inputs[1].type or ""):find "float" end
local function equal_parts(node) return not (node.inputs[2] or node.attrs.split) and #node.outputs end

local GRID_MODES = {bilinear = "linear", bicubic = "cubic"}

-- For each op, the opsets at which it changed in more than optional additions.
local CHANGES = {
  BatchNormalization = {[9] = spatial_norm,
                        [14] = refuse_if(function(node) return #node.outputs > 1 end, "it is in training mode")},
  Clip = {[11] = to_inputs("min", "max")},
  DequantizeLinear = {[21] = refuse_if(is_requantized, "onnxruntime's optimizer would refuse the model")},
  DFT = {[20] = to_input("axis", 3, "int64")},
  Dropout = {[10] = refuse_if(is_mask_read, "its mask would change its type"), [12] = dropout},
  Erf = {[13] = refuse_if(may_be_integer, "its input may be an integer")},
  GridSample = {[20] = with_attr("mode", function(node) return GRID_MODES[node.attrs.mode] end)},
  GroupNormalization = {[21] = per_channel},
  OneHot = {[11] = refuse_if(always, "a negative index would count from the end")},
  Pad = {[11] = to_inputs("pads", "value")},
  Resize = {[11] = to_resize, [13] = resize_by_sizes},
  Scan = {[9] = refuse_if(always, "it would lose its batch axis")},
  Scatter = {[11] = scatter},
  Slice = {[10] = to_inputs("starts", "ends", "axes")},
  Split = {[13] = to_input("split", 2, "int64"), [18] = with_attr("num_outputs", equal_parts)},
  TopK = {[10] = to_inputs "k"},
  Upsample = {[10] = to_resize},
}
for op in ("Softmax LogSoftmax Hardmax"):gmatch "%S+" do CHANGES[op] = {[13] = along_one_axis} end
for op in ("Squeeze Unsqueeze ReduceSum"):gmatch "%S+" do CHANGES[op] = {[13] = to_input("axes", 2, "int64")} end
for kind in ("Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare"):gmatch "%S+" do
  CHANGES["Reduce" .. kind] = {[18] = to_input("axes", 2, "int64")}
end
for op in ([[GlobalLpPool MaxRoiPool RoiAlign Bernoulli Multinomial
             RandomNormal RandomNormalLike RandomUniform RandomUniformLike]]):gmatch "%S+" do
  CHANGES[op] = {[22] = refuse_if(always, "onnxruntime has no kernel for it from opset 22 on")}
end

-- moonfuse has no entry for the old forms of these, or for none, but their converters need none.
local UNKNOWN_WHEN_OLD = {BatchNormalization = 9, Clip = 11, Dropout = 10, Resize = 11, TopK = 11, Upsample = 10}
local RETIRED = {Scatter = 11, Upsample = 10}

-- Adds the node's mends to the list, or returns why it cannot move.
local function plan_node(node, from, to, mends)
  local changes, has_functions = CHANGES[node.op], node.graph.model.functions[1]
  if from < opsets.OLDEST then return ("it is of opset %d"):format(from) end
  if from >= (RETIRED[node.op] or math.huge) then return "the op was retired" end
  -- In a function, a node that takes an attribute from its caller is not known, and is fine if its op is the same.
  local is_known = node.is_known or node.callee or from < (UNKNOWN_WHEN_OLD[node.op] or 0)
  if not is_known and (changes or not has_functions) then return "it is not a node that moonfuse knows" end
  local steps = {}
  for version = from + 1, changes and to or 0 do
    if changes[version] then
      local mend, why = changes[version](node)
      if why then return why end
      steps[#steps + 1] = mend or nil
    end
  end
  local function convert()
    local replacement
    for _, mend in ipairs(steps) do replacement = mend() or replacement end
    return replacement
  end
  mends[#mends + 1] = steps[1] and function() convert_checked(node, from, convert) end
end

-- Sizes are worked out on the CPU in any case.
local function lost_kernel(node, from, to, lost)
  if node.outputs[1] and node.outputs[1].elements then return nil end
  for version, ops in pairs(lost) do
    if from < version and version <= to and lists(ops, node.op) then
      return ("it would leave the GPU, where it has no kernel from opset %d on"):format(version)
    end
  end
end

-- A function that moves the model to the opset `to`; or nil, the reason and the node that cannot move. `lost` lists,
-- by opset, the ops that must not reach it.
function opsets.plan(model, to, lost)
  local from, mends = model.graph:opset(), {}
  for node in model:nodes(nil, "") do
    local why = plan_node(node, from, to, mends) or lost and lost_kernel(node, from, to, lost)
    if why then return nil, why, node end
  end
  return function()
    model:set_opset("", to)
    for _, mend in ipairs(mends) do mend() end
  end
end

-- Whether the model has an op in a form that is too old for rules and inference to know.
function opsets.has_old_form(model)
  for op, since in pairs(UNKNOWN_WHEN_OLD) do
    if (model.graph:opset() or since) < since and model:nodes(op, "")() then return true end
  end
  return false
end

local answers = setmetatable({}, {__mode = "k"})

-- Whether the model's opset has all that attention is lowered to, or can be moved to one that has.
function opsets.suit_attention(model)
  if target.opset then return target.opset >= opsets.FOR_ATTENTION end
  if (model.graph:opset() or 0) >= opsets.FOR_ATTENTION then return true end
  if answers[model] == nil then answers[model] = opsets.plan(model, opsets.FOR_ATTENTION) ~= nil end
  return answers[model]
end

return opsets
