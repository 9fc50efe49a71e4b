stage "cleanup"

-- What an earlier node already computes is not computed again.
function rule.common_subexpression(y, first)
  trust "the two nodes are the same"
  return duplicate(y, first), first
end

stage "finish"

-- Constant nodes become initializers, and equal constants are stored once.
-- This comes last, since a weight that two nodes share cannot be folded into either.
function pass.share_constants(model)
  model:share_constants()
end
