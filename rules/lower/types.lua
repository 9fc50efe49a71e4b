-- A module: the condition that onnxruntime has a kernel for the type of the named variables.
return function(first, second)
  need(function(m)
    local type = m[first].type
    return (type == "float32" or type == "float16") and (not second or m[second].type == type)
  end, "onnxruntime has no kernel for this type")
end
