-- A module: looks for an op nearby, along views and the light ops that scores go through.
local views = {}

local MOST_NODES = 32
local IS_LIGHT = {}
for op in ([[Reshape Transpose Squeeze Unsqueeze Flatten Expand Tile Identity
             Mul Div Add Sum Sub Where Tanh Max Clip Cast QuantizeLinear DequantizeLinear]]):gmatch "%a+" do
  IS_LIGHT[op] = true
end

-- Searches from `nodes`, nearest first. `beyond` lists a node's neighbours.
local function search(nodes, op, beyond)
  for at = 1, MOST_NODES do
    local node = nodes[at]
    if not node or node.op == op then return node end
    for _, neighbour in ipairs(IS_LIGHT[node.op] and beyond(node) or {}) do table.insert(nodes, neighbour) end
  end
end

local function readers(node) return node.outputs[1].readers end

local function producers(node)
  local nodes = {}
  for _, input in ipairs(node.inputs) do
    if input and input.producer and not input.elements then table.insert(nodes, input.producer) end
  end
  return nodes
end

---Whether `value` soon reaches a node of the type `op`.
function views.leads_to(value, op) return search(value.readers, op, readers) end

---Whether `value` has just come from a node of the type `op`.
function views.comes_from(value, op) return search({value.producer}, op, producers) end

local function has_no_weights(product)
  return product and not product.inputs[1].is_constant and not (product.inputs[2] or {}).is_constant
end

---Whether a Softmax may be attention's. That of a router or a classifier comes after a product with weights.
function views.may_be_attention(softmax)
  local scores = softmax.inputs[1]
  local before = views.comes_from(scores, "MatMul") or views.comes_from(scores, "Gemm")
      or views.comes_from(scores, "Einsum")
  return has_no_weights(before or views.leads_to(softmax.outputs[1], "MatMul"))
end

return views
