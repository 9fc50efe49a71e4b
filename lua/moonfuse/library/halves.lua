-- onnxruntime's CPU kernels compute float16 models in float32, and round only what they move or give back. A model may
-- rely on that range, so the provider does the same.
local set = require "moonfuse.set"

stage "finish"
target "provider"

local MOVES = set [[
  Cast CastLike Concat Constant ConstantOfShape DepthToSpace Expand Flatten Gather GatherElements GatherND
  Identity Pad Reshape Shape Size Slice SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze
  QuantizeLinear DequantizeLinear]]
local PRODUCTS = set "MatMul Gemm FusedMatMul"

local function computes_halves(node)
  if node.callee or not (PRODUCTS[node.op] or node.has_formula and not MOVES[node.op]) then return false end
  for _, input in ipairs(node.inputs) do
    if input and input.type == "float16" then return true end
  end
end

-- Arithmetic on float16 => the same on float32, with a Cast back for whatever else reads its result.
function pass.widen_halves(model)
  local unrounded = {} -- by the Cast that rounds it
  local function widen(node)
    local graph, inputs, outputs = node.graph, node.inputs, node.outputs
    for i, x in ipairs(inputs) do
      if x and x.type == "float16" then inputs[i] = unrounded[x] or graph:add("Cast", {x}, {to = "float32"}) end
    end
    local results = {graph:add(node.op, inputs, node.attrs, {domain = node.domain, outputs = #outputs})}
    for i, old in ipairs(outputs) do
      if node.removed then break end -- with its last reader
      local new = old and old.type == "float16" and graph:add("Cast", {results[i]}, {to = "float16"}) or results[i]
      unrounded[new] = new ~= results[i] and results[i] or nil
      if old then old:replace_with(new) end
    end
  end
  local function visit(node)
    local first, mask = node.inputs[1], node.op == "SDPA" and node.inputs[4]
    if computes_halves(node) then
      widen(node)
    elseif unrounded[mask] then
      node:set_input(4, unrounded[mask])
    elseif node.op == "Cast" and unrounded[first] and node.outputs[1].type ~= "float16" then
      node:set_input(1, unrounded[first])
    end
  end
  local nodes = {}
  for node in model:nodes() do nodes[#nodes + 1] = node end
  for _, node in ipairs(nodes) do
    if not node.removed then visit(node) end
  end
end
