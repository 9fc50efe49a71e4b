stage "cleanup"

local function holds_softmax(graph)
  for node in graph:nodes() do
    if node.op == "Softmax" or node.op == "Attention" or node.callee and holds_softmax(node.callee.body) then return true end
    for _, inner in ipairs(node.subgraphs) do
      if holds_softmax(inner) then return true end
    end
  end
  return false
end

-- Inlines the local functions that hold attention: fusing it takes the caller's sizes, masks and caches.
-- Other functions are rewritten where they are.
function pass.inline_attention(model)
  local wanted = {}
  for _, callee in ipairs(model.functions) do
    wanted[callee] = callee.domain ~= "moonfuse" and holds_softmax(callee.body) or nil
  end
  local function visit(node)
    for _, inner in ipairs(node.subgraphs) do
      for member in inner:nodes() do visit(member) end
    end
    if not wanted[node.callee] then return end
    local ok, copies = pcall(node.inline, node)
    if not ok then return note(copies, node) end
    for _, copy in ipairs(copies) do
      if not copy.removed then visit(copy) end
    end
  end
  if not next(wanted) then return end
  for node in model.graph:nodes() do visit(node) end
end
