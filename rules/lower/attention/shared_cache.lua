-- Where past and present are one buffer, the cache's length is its capacity, and says nothing of what it holds.
local padding = require "attention.padding"

stage "finish"
target{has = "ms.GroupQueryAttention"}

local LENGTH = 2 -- the cache's axis

-- The padding mask's width less the new tokens, as a list of one; nil if no input tells their number.
-- Inference knows that to be the cache's length, and would have it read there again, but for the detour through floats.
local function count_past(graph, real_tokens, new_tokens)
  local function width(x) return graph:add("Gather", {graph:add("Shape", {x}), graph:constant{1}}) end
  for _, input in ipairs(graph.inputs) do
    if (input.rank or 0) > 1 and input.shape[2] == new_tokens then
      local past = graph:add("Sub", {width(real_tokens), width(input)})
      return graph:add("Cast", {graph:add("Cast", {past}, {to = "float32"})}, {to = "int64"})
    end
  end
end

-- Has a Shape node of the cache give that count for its length. False if it cannot.
local function correct(node, real_tokens, new_tokens)
  local graph, sizes, is_length, has_length = node.graph, node.outputs[1], {}, false
  local first = (node.attrs.start or 0) % 4
  for i = 1, sizes.shape[1] do
    is_length[i] = first + i - 1 == LENGTH
    has_length = has_length or is_length[i]
  end
  local past = has_length and count_past(graph, real_tokens, new_tokens)
  if not past then return not has_length end
  local own = graph:add("Shape", node.inputs, node.attrs)
  sizes:replace_with(graph:add("Where", {graph:constant(is_length, "bool"), past, own}))
  return true
end

-- With `--assume`: positions that count from the length of a cache count from the width of the padding mask.
function pass.measure_shared_cache(model)
  local real_tokens = padding.is_assumed() and padding.input_of_causal_masks(model)
  if not real_tokens then return end
  for attention in model:nodes("GroupQueryAttention") do
    for i = 4, attention.made_by == "sdpa_via_shared_cache" and 5 or 0 do
      for _, reader in ipairs(attention.inputs[i].readers) do
        local is_mended = reader.op == "GroupQueryAttention" or reader.op == "Shape" and reader.graph == model.graph
            and correct(reader, real_tokens, attention.inputs[1].shape[2])
        if not is_mended then note("this reads the cache too, so past and present cannot share a buffer", reader) end
      end
    end
  end
end
