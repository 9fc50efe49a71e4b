-- `--rules last_token`: a language model gives the logits of its last position alone, as [batch, 1, vocabulary].
--
-- Generating needs no others, and for a long prompt they take much of the time and most of the memory. The others are
-- dropped before the product with the vocabulary. Prompts must then be padded on the left.
stage "cleanup"

local POSITIONS = 1 -- the axis
local ROW_BY_ROW = {MatMul = true, MatMulNBits = true, Add = true, Sub = true, Mul = true, Div = true, Tanh = true,
                    Cast = true, Identity = true}

-- The output named so, or else the only one that has three axes.
local function find_logits(graph)
  local found = {}
  for position, output in ipairs(graph.outputs) do
    if output.rank == 3 and output.name == "logits" then return position end
    found[#found + 1] = output.rank == 3 and position or nil
  end
  return #found == 1 and found[1]
end

-- Which input of the value's node holds the positions, if the node treats each by itself and serves nothing else.
local function input_with_positions(value, readers)
  local node = value.producer
  local map = node and ROW_BY_ROW[node.op] and #value.readers == readers and node:axes()
  local label, found = map and map.outputs[1][POSITIONS + 1], nil
  for i, axes in ipairs(label and map.inputs or {}) do
    for axis, own in ipairs(axes or {}) do
      if own and own.label == label.label and node.inputs[i].shape[axis] ~= 1 then
        if found or #axes ~= 3 or axis ~= POSITIONS + 1 then return nil end
        found = i
      end
    end
  end
  return found
end

local function last_position(value)
  return value.graph:add("Gather", {value, value.graph:constant{-1}}, {axis = POSITIONS})
end

local function last_of(value, readers)
  local graph, node, at = value.graph, value.producer, input_with_positions(value, readers)
  if at then
    local inputs = node.inputs
    -- Going further than the product would gain little, and would cut a norm in two.
    inputs[at] = node.op:find "^MatMul" and last_position(inputs[at]) or last_of(inputs[at], 1)
    return graph:add(node.op, inputs, node.attrs, {domain = node.domain})
  end
  return last_position(value)
end

function pass.last_token(model)
  local position = find_logits(model.graph)
  if not position then return note "last_token finds no output of three axes that is the logits" end
  local logits = model.graph.outputs[position]
  if logits.shape[POSITIONS + 1] ~= 1 then model.graph:set_output(position, last_of(logits, 0)) end
end

example.last_token {name = "no logits", before = "g (float[B, 4] x) => (y) { y = Relu(x) }"}
