local nearby = require "moonfuse.nearby"

stage "finish"

local FUSED = {"Attention", "MultiHeadAttention", "GroupQueryAttention"}

local function count_nodes(model, op, test)
  local count = 0
  for node in model:nodes(op) do count = count + ((not test or test(node)) and 1 or 0) end
  return count
end

-- The summary says how many attention blocks are fused, out of how many.
function pass.count_attention(model)
  local own, fused = count_nodes(model, "SDPA"), 0
  for _, op in ipairs(FUSED) do fused = fused + count_nodes(model, op) end
  local total = fused + own + count_nodes(model, "Softmax", nearby.may_be_attention)
  if total > 0 then tally("Attention blocks fused", fused + (target.allows "fused.SDPA" and own or 0), total) end
end
