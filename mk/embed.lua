-- Prints the C source of mf_embedded_files for the files named on the command line.
-- They are compiled now, so that no start of the library has to.
local function literal(text)
  local escaped = text:gsub('[^ -~]', function(c) return ("\0%03o"):format(c:byte()) end)
  return '"' .. escaped:gsub('[\\"?]', "\\%0"):gsub("\0", "\\") .. '"'
end

print '#include "script/sandbox/vm.h"\n\nconst mf_embedded_file mf_embedded_files[] = {'
for _, path in ipairs(arg) do
  local file <close> = assert(io.open(path, "rb"))
  local text = file:read("a"):gsub("^\xEF\xBB\xBF", "")
  -- "@" marks the rule files, which errors are to name.
  local is_rule_file = path:find "^rules/" or path:find "/library/" or path:find "/optional/"
  local code = string.dump(assert(load(text, (is_rule_file and "@" or "=") .. path)))
  print(("  {%s, %s, %d},"):format(literal(path), literal(code), #code))
end
print "  {NULL, NULL, 0}};"
