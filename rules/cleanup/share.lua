stage "cleanup"

-- What an earlier node already computes is not computed again.
function rule.common_subexpression(y, first)
  trust "the two nodes are the same"
  return duplicate(y, first), first
end
