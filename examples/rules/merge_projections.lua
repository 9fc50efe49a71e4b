-- A whole-graph pass. Products of one input with several weights, such as those for query, key and value, become
-- one wider product and a Split. No pattern can say "however many readers", so this walks the IR.
-- A pass is not checked numerically as it runs: test it with examples, and with `moonfuse verify`.

local function projections_of(x, graph)
  local found = {}
  for _, node in ipairs(x.readers) do
    local weight = node.op == "MatMul" and node.domain == "" and node.graph == graph and node.inputs[2]
    if weight and node.inputs[1] == x and weight.is_constant and weight.rank == 2 then table.insert(found, node) end
  end
  table.sort(found, function(a, b) return a.name < b.name end)
  return found
end

local function merge(graph, x, projections)
  local weights, widths = {}, {}
  for i, node in ipairs(projections) do weights[i], widths[i] = node.inputs[2], node.inputs[2].shape[2] end
  local product = graph:add("MatMul", {x, graph:add("Concat", weights, {axis = 1})})
  local parts = {graph:add("Split", {product, graph:constant(widths, "int64")}, {axis = -1}, {outputs = #widths})}
  for i, node in ipairs(projections) do node.outputs[1]:replace_with(parts[i]) end
end

function pass.merge_projections(model)
  for node in model:nodes("MatMul") do
    local projections = projections_of(node.inputs[1], node.graph)
    if #projections > 1 and node.graph:opset() < 13 then
      note("projections are not merged: before opset 13, Split takes its sizes another way", node)
    elseif #projections > 1 then
      merge(node.graph, node.inputs[1], projections)
    end
  end
end

local function graph(body)
  return [[g (float[N, 2] x, float[N, 2] z) => (q, k)
    <float[2, 2] wq = {1, 2, 3, 4}, float[2, 1] wk = {5, 6}, int64[2] widths = {2, 1}> {]] .. body .. "}"
end

example.merge_projections {
  name = "two weights",
  before = graph "[first] q = MatMul(x, wq)  [second] k = MatMul(x, wk)",
  after = graph "w = Concat <axis = 1> (wq, wk)  both = MatMul(x, w)  q, k = Split <axis = -1> (both, widths)",
}

example.merge_projections {name = "two inputs", before = graph "q = MatMul(x, wq)  k = MatMul(z, wk)"}
