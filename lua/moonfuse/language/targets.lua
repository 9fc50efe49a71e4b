-- Targets: records of what a saved model may hold, and the word `target`, which defines, selects and asks them.
local terms = require "moonfuse.language.terms"

local targets = {names = {}}
local fail = terms.fail

local FIELDS = {parent = "string", types = "table", ops = "table", prefers = "table"}
local FILTERS = {except = true, has = true}

local records, current, wanted_opset, grants = {}, nil, nil, nil

local function find_or_add(name)
  if not records[name] then
    records[name] = {name = name, ops = {}, prefers = {}}
    table.insert(targets.names, name)
  end
  return records[name]
end

local function descends_from(record, name)
  return record ~= nil and (record.name == name or descends_from(record.parent, name))
end

local function set_parent(record, name)
  local parent = records[name] or fail(("there is no target \"%s\"%s"):format(name, terms.suggest(name, records)))
  if descends_from(parent, record.name) then fail(("target %s cannot be its own ancestor"):format(record.name)) end
  record.parent = parent
  setmetatable(record.ops, {__index = parent.ops})
  setmetatable(record.prefers, {__index = parent.prefers})
end

-- Defines a target, or amends the one of that name.
local function define(_, name, fields)
  if targets.is_sealed then fail("a target cannot be defined while rules run") end
  if type(name) ~= "string" or type(fields) ~= "table" then fail("a target is defined as target.NAME = {...}") end
  for field, value in pairs(fields) do
    if not FIELDS[field] then fail(("a target has no field %s%s"):format(field, terms.suggest(field, FIELDS))) end
    if type(value) ~= FIELDS[field] then fail(("a target's %s is a %s"):format(field, FIELDS[field])) end
  end
  local record = find_or_add(name)
  if fields.parent then set_parent(record, fields.parent) end
  record.types = fields.types or record.types
  for op, types in pairs(fields.ops or {}) do
    if type(op) ~= "string" or type(types) ~= "boolean" and type(types) ~= "table" then
      fail("a target's ops give true, false or a list of types for each name, as in {Gelu = true}")
    end
    record.ops[op] = types
  end
  for key, value in pairs(fields.prefers or {}) do record.prefers[key] = value end
end

local function types_of(record)
  return record and (record.types or types_of(record.parent))
end

local function allows(op, element_type)
  local types = current.ops[op]
  if types == true then types = types_of(current) or true end
  if type(types) ~= "table" or not element_type then return types and true or false end
  for _, allowed in ipairs(types) do
    if allowed == element_type then return true end
  end
  return false
end

local function ask(_, key)
  if not current then fail(("target.%s is known only in a condition, a replacement function or a pass"):format(key)) end
  if key == "name" or key == "prefers" then return current[key] end
  if key == "opset" then return wanted_opset end
  if key == "grants" then return grants end
  if key == "allows" then return allows end
  fail(("target has name, prefers, opset, allows and grants, but no %s"):format(key))
end

local function read_filter(first, ...)
  local is_table = type(first) == "table"
  local filter = is_table and {} or {first, ...}
  for key, value in pairs(is_table and first or {}) do filter[key] = value end
  for key, value in pairs(filter) do
    if type(value) ~= "string" or is_table and not FILTERS[key] then
      fail("target takes names, {except = NAME} or {has = OP}")
    end
  end
  for _, name in ipairs(filter) do find_or_add(name) end
  return next(filter) and filter or nil
end

-- The word for one rule file. `on_filter` hears each call of it, such as `target "onnx"`; nil means all targets.
function targets.word(on_filter)
  return setmetatable({}, {__metatable = "target", __newindex = define, __index = ask,
                           __call = function(_, ...) on_filter(read_filter(...)) end})
end

local function passes(record, filter)
  local is_named = not filter[1]
  for _, name in ipairs(filter) do is_named = is_named or descends_from(record, name) end
  return is_named and not descends_from(record, filter.except) and (not filter.has or record.ops[filter.has])
end

-- The names of the targets that pass a filter. Those that it names itself come first.
function targets.matching(filter)
  local names = table.move(filter, 1, #filter, 1, {})
  for _, name in ipairs(targets.names) do
    if name ~= filter[1] and passes(records[name], filter) then names[#names + 1] = name end
  end
  return names
end

-- Makes it the target that rules ask about. Returns whether its models may keep moonfuse's own ops.
function targets.select(name, opset, granted, grants_all)
  grants = function(assumption) return grants_all or granted[assumption] or false end
  current, wanted_opset = records[name], opset ~= 0 and opset or nil
  return allows "fused.SDPA"
end

return targets
