-- Converters from channels-last frameworks put a Transpose on each side of every Conv. Between two Convs these
-- cancel, once the ops between them work in the other layout. Residual sums tie many such ops together, so this
-- is a pass over whole regions of them.
local set_of = require "moonfuse.set"

stage "cleanup"

-- The ops that work in any layout.
local FOLLOWERS = set_of [[
  Abs Add And Cast Ceil Celu Clip Concat Cos Div Elu Equal Erf Exp Floor Gelu Greater GreaterOrEqual
  HardSigmoid HardSwish LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mul Neg Not Or Pad Pow PRelu Reciprocal Relu
  Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Sub Sum Tanh ThresholdedRelu Where]]

local function is_transpose(node, order)
  local own = node and node.op == "Transpose" and node.is_known and node.attrs.perm
  return own and table.concat(own, " ") == table.concat(order, " ")
end

local function inverse(order)
  local back = {}
  for to, from in ipairs(order) do back[from + 1] = to - 1 end
  return back
end

-- The inputs that have the region's layout. The others are single numbers, or a Pad's amounts.
local function data_of(node)
  local data = {}
  for i, input in ipairs(node.inputs) do
    local is_data = input and (node.op == "Concat" or input.count ~= 1) and (i == 1 or node.op ~= "Pad")
    data[#data + 1] = is_data and input or nil
  end
  return data
end

local function can_follow(node, graph, rank)
  if not FOLLOWERS[node.op] or node.domain ~= "" or not node.is_known or node.graph ~= graph then return false end
  local _, amounts, _, axes = table.unpack(node.inputs)
  if node.op == "Pad" and (not amounts or not amounts.is_constant or axes) then return false end
  for _, input in ipairs(data_of(node)) do
    if input.rank ~= rank and not (input.is_constant and input.count > 0) then return false end
  end
  return node.outputs[1].rank == rank
end

-- The nodes that can follow and are joined to `start`, as a list and as a set.
local function region_around(start, rank)
  local list, set = {}, {}
  local function add(node)
    if not node or set[node] or not can_follow(node, start.graph, rank) then return end
    list[#list + 1], set[node] = node, true
  end
  add(start)
  for _, node in ipairs(list) do
    for _, input in ipairs(data_of(node)) do add(input.producer) end
    for _, reader in ipairs(node.outputs[1].count ~= 1 and node.outputs[1].readers or {}) do add(reader) end
  end
  return list, set
end

-- How many Transposes go if the region's values are all transposed by `order`.
local function saving(list, set, order)
  local saved, seen, back = 0, {}, inverse(order)
  for _, node in ipairs(list) do
    for _, input in ipairs(data_of(node)) do
      if not seen[input] and not set[input.producer] and not input.is_constant then
        local goes = not input.is_output
        for _, reader in ipairs(input.readers) do goes = goes and set[reader] end
        saved = saved + (not is_transpose(input.producer, back) and -1 or goes and 1 or 0)
      end
      seen[input] = true
    end
    local is_needed = node.outputs[1].is_output
    for _, reader in ipairs(node.outputs[1].readers) do
      local cancels = is_transpose(reader, order)
      saved, is_needed = saved + (cancels and 1 or 0), is_needed or not cancels and not set[reader]
    end
    if is_needed then saved = saved - 1 end
  end
  return saved
end

local function transposed_input(graph, value, order)
  if is_transpose(value.producer, inverse(order)) then return value.producer.inputs[1] end
  if value.rank < #order then
    local sizes = value.shape
    while #sizes < #order do table.insert(sizes, 1, 1) end
    value = graph:add("Reshape", {value, graph:constant(sizes, "int64")})
  end
  return graph:add("Transpose", {value}, {perm = order})
end

-- Adds the node in the other layout. `turned` holds the values that exist in that layout.
local function add_turned(node, order, turned)
  local graph, inputs, attrs, rank = node.graph, node.inputs, node.attrs, #order
  for _, value in ipairs(data_of(node)) do turned[value] = turned[value] or transposed_input(graph, value, order) end
  for i, value in ipairs(inputs) do inputs[i] = turned[value] or value end
  if node.op == "Clip" and graph:opset() >= 11 then attrs = {} end -- its bounds are inputs
  if node.op == "Concat" then attrs.axis = inverse(order)[attrs.axis % rank + 1] end
  if node.op == "Pad" then
    local amounts, moved = node.inputs[2].tensor:totable(), {}
    for to, from in ipairs(order) do moved[to], moved[rank + to] = amounts[from + 1], amounts[rank + from + 1] end
    inputs[2], attrs = graph:constant(moved, "int64"), {mode = attrs.mode}
  end
  turned[node.outputs[1]] = graph:add(node.op, inputs, attrs)
end

local function turn(graph, set, order)
  local turned, results = {}, {}
  for node in graph:nodes() do
    if set[node] then
      add_turned(node, order, turned)
      table.insert(results, {node, node.outputs[1], turned[node.outputs[1]]})
    end
  end
  -- From the last node back, so that each is read only from outside by now. Transposes that undo each other then go.
  for i = #results, 1, -1 do
    local node, old, new = table.unpack(results[i])
    if not node.removed then old:replace_with(graph:add("Transpose", {new}, {perm = inverse(order)})) end
  end
end

local function cancel(model)
  local tried = {}
  for node in model:nodes("Transpose", "") do
    local start, order = node.inputs[1].producer, node.is_known and node.attrs.perm
    if start and order and FOLLOWERS[start.op] and not tried[start] then
      local list, set = region_around(start, #order)
      for _, member in ipairs(list) do tried[member] = true end
      if saving(list, set, order) > 0 then turn(start.graph, set, order) end
    end
  end
end

-- Transposes that undo each other across elementwise ops, Concats and Pads go.
function pass.cancel_transposes(model) cancel(model) end

stage "finish"

-- The same, for the Transposes that lowering has made.
function pass.cancel_new_transposes(model) cancel(model) end
