---Whether two values are proved to have one shape.
---@param a moonfuse.Value
---@param b moonfuse.Value
---@return boolean
return function(a, b)
  local sizes, others = a.shape, b.shape
  if not sizes or not others or #sizes ~= #others then return false end
  for axis, size in ipairs(sizes) do
    if others[axis] ~= size then return false end
  end
  return true
end
