-- Prints the manual page. The commands' part comes from their own --help, so the two cannot drift apart.
-- Usage: lua mk/manual.lua PROGRAM TEMPLATE
local program, template = ...

local function ask(words)
  local pipe = assert(io.popen(program .. " " .. words))
  local text = pipe:read "a"
  assert(pipe:close())
  return text
end

-- \& keeps a line that begins with a dot from being read as a request.
local function roff(text)
  return (("\n" .. text):gsub("\\", "\\e"):gsub("%-", "\\-"):gsub("\n([.'])", "\n\\&%1"):sub(2))
end

local function section(name)
  local help = ask(name .. " --help")
  local usage, about, flags, example = help:match "^Usage: (.-)\n\n(.-)\n\nFlags:\n(.-\n)\nExample:\n  (.-)\n$"
  local lines = { ".SS " .. roff(usage), roff(about) }
  for flag, meaning in flags:gmatch "  (.-)  +(.-)\n" do
    if flag ~= "-h, --help" then
      lines[#lines + 1] = ".TP\n.B " .. roff(flag) .. "\n" .. roff(meaning)
    end
  end
  lines[#lines + 1] = ".PP\nExample:\n.IP\n.EX\n" .. roff(example) .. "\n.EE"
  return table.concat(lines, "\n")
end

local sections = {}
for name in ask("--help"):match("Commands:(.-)\n\n"):gmatch "\n  (%w+)" do
  sections[#sections + 1] = section(name)
end
local page = assert(io.open(template)):read "a"
io.write((page:gsub("@(%u+)@", { VERSION = ask("--version"):match "[^\n]*", COMMANDS = table.concat(sections, "\n") })))
