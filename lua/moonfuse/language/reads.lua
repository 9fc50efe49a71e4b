-- What a failed condition looked at, for its near miss: " (d = 20, q = float64[batch, 6, seq, 20])".
local core = require "moonfuse.core"

-- A value goes by its type and shape, so that layers which fail alike read alike.
local function describe(x)
  if math.type(x) == "float" then return ("%.7g"):format(x) end
  if type(x) == "string" then return ("%q"):format(x) end
  if core.functions.type(x) == "value" then return x.number and describe(x.number) or tostring(x):sub(#x.name + 3) end
  if type(x) ~= "table" then return tostring(x) end
  local items = {}
  for i, item in ipairs(x) do items[i] = describe(item) end
  return "{" .. table.concat(items, ", ") .. "}"
end

return function(condition, m)
  local reads, seen = {}, {}
  local function watched(fields, prefix)
    return setmetatable({}, {__pairs = function() return pairs(fields) end, __index = function(_, key)
      local x, name = fields[key], prefix .. tostring(key)
      if type(x) == "table" and x[1] == nil and next(x) then return watched(x, name .. ".") end
      if not seen[name] then seen[name], reads[#reads + 1] = true, name .. " = " .. describe(x) end
      return x
    end})
  end
  condition(watched(m, ""))
  return reads[1] and " (" .. table.concat(reads, ", ") .. ")" or ""
end
