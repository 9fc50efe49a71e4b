-- Local functions are rewritten where they are, unless a fusion needs them inlined.

local function holds(graph, ops)
  for node in graph:nodes() do
    if ops[node.op] or node.callee and holds(node.callee.body, ops) then return true end
    for _, inner in ipairs(node.subgraphs) do
      if holds(inner, ops) then return true end
    end
  end
  return false
end

local function inline_holders(model, ops)
  local wanted = {}
  for _, callee in ipairs(model.functions) do
    wanted[callee] = callee.domain ~= "moonfuse" and holds(callee.body, ops) or nil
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
  model:share_constants() -- each call has brought a copy of the function's weights
end

stage "cleanup"

-- Inlines the local functions that hold attention: fusing it takes the caller's sizes, masks and caches.
function pass.inline_attention(model)
  inline_holders(model, {Softmax = true, Attention = true})
end

stage "absorb"
target("ort", "moonfuse")

-- Inlines the local functions that hold a raised norm, which can then take in the sum before it.
function pass.inline_norms(model)
  inline_holders(model, {RMSNorm = true, LayerNorm = true})
end
