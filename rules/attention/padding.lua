-- A module: the input that marks a sequence's real tokens with 1 and its padding with 0.
local padding = {}

local MOST_VALUES = 400

local function is_padding_mask(x)
  return x.is_input and not x.graph.owner and x.rank == 2 and x.name:find "attention_mask$"
end

function padding.is_assumed() return target.grants "no-padding" or target.grants "right-padding" end

local inputs_by_mask = setmetatable({}, {__mode = "k"})

-- The one such input whose contents `mask` is computed from; or false.
function padding.input_of(mask)
  if inputs_by_mask[mask] ~= nil then return inputs_by_mask[mask] end
  local queue, seen, found = {mask}, {}, {}
  for at = 1, MOST_VALUES do
    local x = queue[at]
    if not x then break end
    found[#found + 1] = is_padding_mask(x) and x or nil
    for _, input in ipairs(x.producer and not x.elements and x.producer.inputs or {}) do
      if input and not seen[input] then queue[#queue + 1], seen[input] = input, true end
    end
  end
  inputs_by_mask[mask] = #found == 1 and found[1]
  return inputs_by_mask[mask]
end

-- The one such input that causal attention has lost, as the model's metadata has it; or nil.
function padding.input_of_causal_masks(model)
  local name = (model.metadata["moonfuse.assume.right-padding"] or ""):match "^ones: ([^\n]*)$"
  for _, input in ipairs(name and model.graph.inputs or {}) do
    if input.name == name then return input end
  end
end

return padding
