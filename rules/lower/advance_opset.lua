local forms = require "lower.attention.forms"
local opsets = require "lower.opsets"

stage "lower"

-- For each internal op, the standard op that it becomes, and the first opset that has it.
local STANDARD = {
  LayerNorm = {"LayerNormalization", 17}, Gelu = {"Gelu", 20}, RMSNorm = {"RMSNormalization", 23},
  RoPE = {"RotaryEmbedding", 23}, SDPA = {"Attention", 23},
}

local function gains_from(node, op, opset)
  local type = node.inputs[1].type
  if not type or not (target.prefers.newer_opset_for or {})[op] or not target.allows(op, type) then return false end
  if node.op ~= "SDPA" then return is_internal(node.callee) end
  local attention = forms.describe(node)
  return attention and forms.choose(attention, opset) == op
end

-- The opsets above the model's that some node needs, newest first.
local function needed(model)
  local own, is_needed, list = model.graph:opset(), {}, {}
  for node in model:nodes(nil, "moonfuse") do
    local op, opset = table.unpack(STANDARD[node.op] or {})
    if op and opset > own and not is_needed[opset] then is_needed[opset] = gains_from(node, op, opset) end
    if node.op == "SDPA" and not target.allows "fused.SDPA" then is_needed[opsets.FOR_ATTENTION] = true end
  end
  for opset = opsets.NEWEST, own + 1, -1 do list[#list + 1] = is_needed[opset] and opset or nil end
  return list
end

local function move_as_asked(model, opset)
  local own = model.graph:opset()
  if own == opset then return end
  if own and opset < own or opset > opsets.NEWEST or opset < opsets.OLDEST then
    local text = "--opset %d: a model moves only up, to opset %d at most, and this one has opset %s"
    error(text:format(opset, opsets.NEWEST, own), 0)
  end
  local move, why, node = opsets.plan(model, opset)
  if not move then error(("--opset %d: %s \"%s\" cannot move: %s"):format(opset, node.op, node.name, why), 0) end
  move()
end

-- The model moves to the opset that --opset asks for. Without that, it moves to a newer one if one of its new ops
-- needs it, and if every node can follow.
function pass.upgrade_opset(model)
  if target.opset then return move_as_asked(model, target.opset) end
  for _, opset in ipairs(model.graph:opset() and needed(model) or {}) do
    local move, why, node = opsets.plan(model, opset, target.prefers.lost_kernels)
    if move then return move() end
    note(("the model cannot move to opset %d because of this %s: %s"):format(opset, node.op, why), node)
  end
end

-- The summary says so if the model has ops of onnxruntime's own, which a standard model should not.
function pass.report_foreign_ops(model)
  local seen = {}
  for node in model:nodes(nil, "com.microsoft") do
    if target.prefers.standard_only and not seen[node.op] then
      note(("the model's own com.microsoft %s stays, so it still needs onnxruntime"):format(node.op), node)
    end
    seen[node.op] = true
  end
end
