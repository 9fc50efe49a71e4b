-- Running rule files. They come in layers: users' files, the built-in rules, and the library that both stand on.
local definitions = require "moonfuse.language.definitions"
local environment = require "moonfuse.language.environment"
local native = require "moonfuse.language.native"
local terms = require "moonfuse.language.terms"

local loader = {}

local LIBRARY, BUILTIN, OPTIONAL = "lua/moonfuse/library/", "rules/", "lua/moonfuse/optional/"
-- The files of the library that always run; the others are modules.
local ALWAYS = {"targets.lua", "ops.lua", "fallback.lua", "halves.lua"}

local function new_layer(beneath)
  local layer = {rules = {}, examples = {}, definitions = definitions.scope(beneath and beneath.definitions)}
  local by_name = {}
  function layer.add_rule(rule)
    local known = by_name[rule.name]
    if loader.is_sealed then terms.fail("a rule cannot be defined while rules run") end
    if known then
      terms.fail(("rule %s is already defined at %s:%d"):format(rule.name, known.file, known.line), rule)
    end
    by_name[rule.name] = rule
    table.insert(layer.rules, rule)
  end
  return layer
end

local BYTE_ORDER_MARK, BYTECODE_MARK = "\xEF\xBB\xBF", "\27"

local function compile(file, globals)
  local text = (file.text or native.read(file.path)):gsub("^" .. BYTE_ORDER_MARK, ""):gsub("^#![^\n]*", "")
  if text:sub(1, 1) == BYTECODE_MARK then
    error(file.path .. ": this is compiled Lua, and rules must be source text", 0)
  end
  local chunk, problem = load(text, "@" .. file.path, "t", globals)
  -- Lua shortens a long path in its message.
  if not chunk then error(file.path .. (problem:match("^.-(:%d+: .*)$") or ": " .. problem), 0) end
  return chunk
end

-- A file is {path, key, and its text or code if we have it}. Each runs once, whether listed or required first.
local results, RUNNING = {}, {}
local find_module

local function run(file, layer, root)
  if results[file.key] == RUNNING then terms.fail(file.path .. " requires itself") end
  if results[file.key] == nil then
    results[file.key] = RUNNING
    local globals = environment(layer, function(name) return run(find_module(name, file, layer, root)) end)
    local chunk = file.code and assert(load(file.code, file.path, "b", globals)) or compile(file, globals)
    results[file.key] = chunk() or true
  end
  return results[file.key]
end

local embedded, library, builtin

local function embedded_file(path)
  return embedded[path] and {path = path, key = path, code = embedded[path]}
end

local function folder_of(path)
  return path:match("^(.*/)") or ""
end

-- "helpers.masks" is "helpers/masks.lua". No name can lead out of a folder.
local function module_path(name)
  if type(name) ~= "string" or name:find("[/\\%z]") or ("." .. name .. "."):find("..", 1, true) then
    terms.fail("a module's name is words joined by dots, such as \"helpers.masks\"")
  end
  return name:gsub("%.", "/") .. ".lua"
end

-- A file that is compiled in has only such files around it.
local function neighbour(from, path)
  if from.code then return embedded_file(path) end
  local key = native.identity(path)
  return key and {path = path, key = key}
end

-- Looks beside the file `from`, and then in each folder above it up to `root`.
local function find_nearby(relative, from, root)
  local folder = root and folder_of(from.path)
  while folder and #folder >= #root do
    local file = neighbour(from, folder .. relative)
    if file then return file end
    folder = folder ~= "" and folder_of(folder:sub(1, -2))
  end
end

-- Returns the module's file, and the layer and the root that it runs in.
function find_module(name, from, layer, root)
  local relative = module_path(name)
  local in_library = relative:match("^moonfuse/(.*)")
  local file = in_library and embedded_file(LIBRARY .. in_library)
  if file then return file, library, LIBRARY end
  file = find_nearby(relative, from, root)
  if file then return file, layer, root end
  file = embedded_file(BUILTIN .. relative)
  if file then return file, builtin, BUILTIN end
  terms.fail(("there is no module \"%s\": %s is not beside the rules"):format(name, relative))
end

local function run_source(source, layer)
  if source.text then return run({path = source.path, key = source, text = source.text}, layer) end
  -- A bare name, such as float16, is one of the optional rule files; ./float16 is a path.
  local optional = embedded_file(OPTIONAL .. source.path .. ".lua")
  if optional then return run(optional, layer, OPTIONAL) end
  local paths, is_folder = native.list(source.path)
  if #paths == 0 then error(source.path .. ": there is no .lua file in this folder", 0) end
  table.sort(paths)
  local root = is_folder and (source.path:gsub("/*$", "/", 1)) or folder_of(source.path)
  for _, path in ipairs(paths) do run({path = path, key = native.identity(path) or path}, layer, root) end
end

-- Runs the files that are compiled in. Returns the built-in layer and the library.
function loader.load_own(with_builtin)
  embedded = native.embedded(LIBRARY)
  for _, folder in ipairs{BUILTIN, OPTIONAL} do
    for path, code in pairs(native.embedded(folder)) do embedded[path] = code end
  end
  library = new_layer()
  builtin = new_layer(library)
  for _, name in ipairs(ALWAYS) do run(embedded_file(LIBRARY .. name), library, LIBRARY) end
  for _, path in ipairs(with_builtin and terms.sorted_keys(embedded) or {}) do
    if path:sub(1, #BUILTIN) == BUILTIN then run(embedded_file(path), builtin, BUILTIN) end
  end
  return builtin, library
end

-- Returns the users' layer.
function loader.load_users(sources)
  local users = new_layer(builtin)
  for _, source in ipairs(sources) do run_source(source, users) end
  loader.is_sealed = true
  return users
end

return loader
