-- Lists the shipped rules, passes and internal ops, with what their files say about them.
local mf = require "moonfuse"

local TARGETS = {"ort", "cpu", "cuda", "onnx", "moonfuse", "executor", "provider"}
local LIBRARY = {"lua/moonfuse/library/ops.lua", "lua/moonfuse/library/fallback.lua", "lua/moonfuse/library/halves.lua"}

local function lines_of(file)
  local lines = {}
  for line in io.lines(file) do lines[#lines + 1] = line end
  return lines
end

local function comment_above(lines, at)
  local words = {}
  while at > 1 and lines[at - 1]:find "^%s*%-%- " do
    at = at - 1
    table.insert(words, 1, lines[at]:match "%-%- (.*)")
  end
  return words[1] and table.concat(words, " ")
end

-- `line` is that of the function, which a helper may have made; the comment is where the name is.
local function describe(name, file, line, targets)
  local lines, named_at = lines_of(file), line
  for at, text in ipairs(lines) do
    if text:find("rule%." .. name .. " *=") then named_at = at end
  end
  local body = table.concat(lines, "\n", line):match "^.-\n *end\n\n" or table.concat(lines, "\n", line)
  local entry = {
    name = name, file = file, line = named_at, targets = targets, stage = "none",
    kind = lines[named_at]:match "function (%l+)%." or "rule",
    parameters = body:match "function[^(]*%((.-)%)",
    comment = comment_above(lines, named_at),
    trust_if_unchecked = body:match '\n *trust_if_unchecked "(.-)"',
    trust = body:match '\n *trust "(.-)"',
  }
  for at = 1, named_at do entry.stage = lines[at]:match '^stage "(%l+)"' or entry.stage end
  return entry
end

local entries, by_name = {}, {}
for _, target in ipairs(TARGETS) do
  local report = mf.rewrite(mf.parse "g (float x) => (y) { y = Relu(x) }", {target = target})
  for name, outcome in pairs(report.rules) do
    if not by_name[name] then
      by_name[name] = describe(name, outcome.file, outcome.line, {})
      table.insert(entries, by_name[name])
    end
    table.insert(by_name[name].targets, target)
  end
end
table.sort(entries, function(a, b)
  if a.file ~= b.file then return a.file < b.file end
  return a.line < b.line or a.line == b.line and a.name < b.name
end)

-- A report names the library's rules only if they have done something.
for _, file in ipairs(LIBRARY) do
  local targets = TARGETS
  for at, text in ipairs(lines_of(file)) do
    if text == 'target{except = "moonfuse"}' then targets = {table.unpack(TARGETS, 1, 4)} end -- nor its children
    if text:find '^target "' then targets = {text:match '"(.*)"'} end
    local name = text:match "^function %l+%.([%w_]+)"
    entries[#entries + 1] = name and describe(name, file, at, targets)
  end
end

return entries
