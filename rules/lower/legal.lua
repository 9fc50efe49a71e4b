-- A module: the condition that the target has an op for the type of the named variables.
return function(op, first, second)
  need(function(m)
    local type = m[first].type
    return type and target.allows(op, type) and (not second or m[second].type == type)
  end, "the target has no kernel for this type")
end
