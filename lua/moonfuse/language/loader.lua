-- Running rule files. They come in layers: users' files, the built-in rules, and the library that both stand on.
local definitions = require "moonfuse.language.definitions"
local environment = require "moonfuse.language.environment"
local native = require "moonfuse.language.native"
local terms = require "moonfuse.language.terms"

local loader = {}

local LIBRARY, BUILTIN = "lua/moonfuse/library/", "rules/"
-- The files of the library that always run; the others are modules.
local ALWAYS = {"ops.lua", "fallback.lua"}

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

local function compile(file, globals)
  local text = (file.text or native.read(file.path)):gsub("^\xEF\xBB\xBF", ""):gsub("^#![^\n]*", "")
  if text:byte() == 27 then error(file.path .. ": this is compiled Lua, and rules must be source text", 0) end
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

-- A module lies beside the file or in a folder above it, up to the one that was given; or it is built in.
function find_module(name, from, layer, root)
  if type(name) ~= "string" or name:find("[/\\%z]") or ("." .. name .. "."):find("..", 1, true) then
    terms.fail("a module's name is words joined by dots, such as \"helpers.masks\"")
  end
  local relative = name:gsub("%.", "/") .. ".lua"
  local of_library = embedded_file(LIBRARY .. (relative:match("^moonfuse/(.*)") or "/"))
  if of_library then return of_library, library, LIBRARY end
  local folder = root and folder_of(from.path)
  while folder and #folder >= #root do
    local path = folder .. relative
    local key = not from.code and native.identity(path)
    local file = key and {path = path, key = key} or from.code and embedded_file(path)
    if file then return file, layer, root end
    folder = folder ~= "" and folder_of(folder:sub(1, -2))
  end
  return embedded_file(BUILTIN .. relative)
             or terms.fail(("there is no module \"%s\": %s is not beside the rules"):format(name, relative)),
         builtin, BUILTIN
end

local function run_source(source, layer)
  if source.text then return run({path = source.path, key = source, text = source.text}, layer) end
  local paths, is_folder = native.list(source.path)
  if #paths == 0 then error(source.path .. ": there is no .lua file in this folder", 0) end
  table.sort(paths)
  local root = is_folder and (source.path:gsub("/*$", "/", 1)) or folder_of(source.path)
  for _, path in ipairs(paths) do run({path = path, key = native.identity(path) or path}, layer, root) end
end

-- Runs the files that are compiled in. Returns the built-in layer and the library.
function loader.load_own(with_builtin)
  embedded = native.embedded(LIBRARY)
  for path, code in pairs(native.embedded(BUILTIN)) do embedded[path] = code end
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
