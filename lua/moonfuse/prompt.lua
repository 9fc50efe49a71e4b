-- The loop of `moonfuse lua`: reads a statement or an expression, runs it and shows its results.
local inspect = require "moonfuse.inspect"

local MOST_LINES = 200

local function compile(source, globals)
  local expression = load("return " .. source, "=prompt", "t", globals)
  if expression then return expression end
  return load(source, "=prompt", "t", globals)
end

-- A function, or false and why not; nil at the end of the input.
local function read_chunk(terminal, globals)
  local source = terminal.read "> "
  while source do
    local chunk, why = compile(source, globals)
    if chunk or not why:find "<eof>$" then return chunk or false, why end
    local more = terminal.read ">> "
    if not more then return false, why end
    source = source .. "\n" .. more
  end
end

-- A large model would scroll all else away.
local function shorten(text)
  local lines = {}
  for line in text:gmatch "[^\n]*" do
    lines[#lines + 1] = line
  end
  if #lines <= MOST_LINES then return text end
  local half = MOST_LINES // 2
  return ("%s\n... %d more lines, which print() shows\n%s"):format(
    table.concat(lines, "\n", 1, half), #lines - 2 * half, table.concat(lines, "\n", #lines - half + 1))
end

local function run(terminal, chunk)
  local results = table.pack(chunk())
  for i = 1, results.n do
    results[i] = shorten(type(results[i]) == "string" and results[i] or inspect(results[i]))
  end
  if results.n > 0 then terminal.show(table.concat(results, "\t")) end
end

-- `terminal` has read(prompt), show(text), complain(text) and call(f, ...), a pcall that Ctrl-C ends.
return function(terminal, globals)
  while true do
    local chunk, why = read_chunk(terminal, globals)
    if chunk == nil then return end
    if chunk then chunk, why = terminal.call(run, terminal, chunk) end
    if not chunk then terminal.complain(type(why) == "string" and why or inspect(why)) end
  end
end
