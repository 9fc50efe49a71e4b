stage "lower"
target{has = "ms.MultiHeadAttention"}

-- The Reshape that keeps empty tensors from MultiHeadAttention gets the name of a size guard, which rules leave alone.
-- Inference would otherwise show that it changes nothing.
function pass.keep_empty_guards(model)
  for node in model:nodes("Reshape", "") do
    local sizes = node.made_by == "mha_unless_empty" and node.inputs[2]
    if sizes and sizes.op == "Gather" and sizes.producer.inputs[1].op == "Gather" and not sizes.elements then
      node.outputs[1]:replace_with(node.graph:add("Reshape", node.inputs, {}, {name = "size_guard_not_empty"}))
    end
  end
end
