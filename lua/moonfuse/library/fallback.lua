-- An internal op that no rule has lowered goes back to plain ops, so that a saved model always runs.
local attention = require "moonfuse.attention"
local plain = require "moonfuse.plain"

stage "finish"

-- The other internal ops => their definitions.
-- Users' own ops stay calls of model-local functions, which a runtime may have kernels for.
function pass.inline_internal_ops(model)
  local internal = {}
  for _, callee in ipairs(model.functions) do internal[callee] = is_internal(callee) or nil end
  local function inline(node)
    if not internal[node.callee] then return end
    for _, copy in ipairs(node:inline()) do inline(copy) end
  end
  if not next(internal) then return end
  for node in model:nodes() do inline(node) end
end

target{except = "moonfuse"}

-- SDPA => plain ops.
function rule.expand_sdpa(q, k, v, mask, past_k, past_v, attrs)
  expect("SDPA", "attention stays moonfuse's own op, which onnxruntime runs only with the plugin")
  return plain.pattern(q, k, v, optional(mask), past_k, past_v, attrs), plain.attention
end

target "moonfuse"

-- The same for an SDPA with functions, which the plugin could not read.
function rule.expand_variant(q, k, v, mask, past_k, past_v, attrs)
  need(function(m) return not target.prefers.functions and attention.has_functions(m.attrs) end,
       "the target has this SDPA")
  return plain.pattern(q, k, v, optional(mask), past_k, past_v, attrs), plain.attention
end
