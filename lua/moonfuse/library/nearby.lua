-- Looks for an op nearby, along views and the light ops that scores go through.
local set = require "moonfuse.set"

local nearby = {}

local MOST_NODES = 32
local IS_LIGHT = set [[Reshape Transpose Squeeze Unsqueeze Flatten Expand Tile Identity
                       Mul Div Add Sum Sub Where Tanh Max Clip Cast QuantizeLinear DequantizeLinear]]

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
function nearby.leads_to(value, op) return search(value.readers, op, readers) end

---Whether `value` has just come from a node of the type `op`.
function nearby.comes_from(value, op) return search({value.producer}, op, producers) end

---Whether `value` comes from exactly such ops, each of which makes an input of the one named before it.
function nearby.comes_through(value, op, ...)
  if value.op ~= op then return false end
  for _, input in ipairs(value.producer.inputs) do
    if not ... or input and nearby.comes_through(input, ...) then return true end
  end
  return false
end

local function has_no_weights(product)
  return product and not product.inputs[1].is_constant and not (product.inputs[2] or {}).is_constant
end

---Whether a Softmax may be attention's. That of a router or a classifier comes after a product with weights.
function nearby.may_be_attention(softmax)
  local scores = softmax.inputs[1]
  local before = nearby.comes_from(scores, "MatMul") or nearby.comes_from(scores, "Gemm")
      or nearby.comes_from(scores, "Einsum")
  return has_no_weights(before or nearby.leads_to(softmax.outputs[1], "MatMul"))
end

return nearby
