-- A module: looks along the views and other light ops that surround attention.
local views = {}

views.OPS = {Reshape = true, Transpose = true, Squeeze = true, Unsqueeze = true, Flatten = true, Expand = true,
             Tile = true, Identity = true}

---The views that lead from `from` to `to`, done to `x` instead; nil if none lead there.
function views.replay(from, to, x)
  if from == to then return x end
  local node = to.producer
  x = node and views.OPS[node.op] and views.replay(from, node.inputs[1], x)
  if not x then return nil end
  local arguments = node.inputs
  arguments[1], arguments[#arguments + 1] = x, node.attrs
  return domain("")[node.op](table.unpack(arguments))
end

local STEPS = {Mul = true, Div = true, Add = true, Sum = true, Sub = true, Where = true, Tanh = true,
               Max = true, Clip = true, Cast = true}
local MOST_STEPS = 16

-- A search, nearest first, along views and the steps that scores go through. `beyond` lists a node's neighbours.
local function search(nodes, op, beyond)
  for at = 1, MOST_STEPS * 2 do
    local node = nodes[at]
    if not node or node.op == op then return node end
    if views.OPS[node.op] or STEPS[node.op] then
      local more = beyond(node)
      table.move(more, 1, #more, #nodes + 1, nodes)
    end
  end
end

local function readers(node) return node.outputs[1].readers end

local function producers(node)
  local nodes = {}
  for _, input in ipairs(node.inputs) do nodes[#nodes + 1] = input and not input.elements and input.producer or nil end
  return nodes
end

---Whether `value` soon reaches a node of the type `op`.
function views.leads_to(value, op) return search(value.readers, op, readers) end

---Whether `value` has just come from a node of the type `op`.
function views.comes_from(value, op) return search({value.producer}, op, producers) end

return views
