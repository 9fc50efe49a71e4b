-- Any Lua value as text for people: tables with their contents, and handles as they print themselves.
local WIDTH, DEEPEST, MOST_ITEMS = 100, 6, 100

local function is_name(key)
  return type(key) == "string" and key:find "^[%a_][%w_]*$"
end

local function in_order(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" then return a < b end
  return tostring(a) < tostring(b)
end

-- The keys that lie outside the table's list part, and the length of that part.
local function named_keys(subject)
  local length, keys = 0, {}
  while rawget(subject, length + 1) ~= nil do
    length = length + 1
  end
  for key in next, subject do
    if math.type(key) ~= "integer" or key < 1 or key > length then keys[#keys + 1] = key end
  end
  table.sort(keys, in_order)
  return keys, length
end

local function layout(items, depth)
  local line = "{" .. table.concat(items, ", ") .. "}"
  if #line + 2 * depth <= WIDTH and not line:find "\n" then return line end
  return "{\n  " .. table.concat(items, ",\n"):gsub("\n", "\n  ") .. "\n}"
end

local function prints_itself(subject)
  local metatable = getmetatable(subject)
  return type(metatable) == "table" and metatable.__tostring ~= nil
end

local function describe(subject, depth, open)
  if type(subject) == "string" then return (("%q"):format(subject):gsub("\\\n", "\\n")) end
  if type(subject) ~= "table" or prints_itself(subject) then
    local printed, text = pcall(tostring, subject) -- a stale handle raises
    return printed and text or ("<%s>"):format(text)
  end
  if open[subject] or depth == DEEPEST then return "{...}" end
  open[subject] = true
  local keys, length = named_keys(subject)
  local items, count = {}, length + #keys
  for i = 1, math.min(count, MOST_ITEMS) do
    local key, label = i, ""
    if i > length then
      key = keys[i - length]
      label = (is_name(key) and key or "[" .. describe(key, depth + 1, open) .. "]") .. " = "
    end
    items[i] = label .. describe(rawget(subject, key), depth + 1, open)
  end
  if count > MOST_ITEMS then items[#items + 1] = ("... %d more"):format(count - MOST_ITEMS) end
  open[subject] = nil
  return layout(items, depth)
end

return function(subject)
  return describe(subject, 0, {})
end
