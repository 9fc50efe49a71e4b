-- Prints docs/builtin-rules.md.
local entries = dofile "mk/rule_list.lua"

local function text_of(entry)
  local comment = entry.comment or error(("%s:%d: %s has no comment above it"):format(entry.file, entry.line,
                                                                                      entry.name), 0)
  return (comment:gsub("[|*<]", "\\%0"):gsub("=>", "→"))
end

print [[
# Built-in rules

`make docs/builtin-rules.md` writes this page from the comments in the rule files. Rules are listed in the order in
which they run. Each has examples beside its file, in `NAME_test.lua`, and `moonfuse explain MODEL --rule NAME` says
why one does not match. A rule of your own replaces the built-in one of its name.]]

for _, stage in ipairs{"none", "cleanup", "raise", "absorb", "lower", "finish"} do
  local rows = {}
  for _, entry in ipairs(entries) do
    if entry.stage == stage and entry.kind ~= "op" then
      rows[#rows + 1] = ("| [`%s`](../%s)%s | %s | %s%s |"):format(
        entry.name, entry.file, entry.kind == "pass" and " (pass)" or "",
        #entry.targets == 7 and "all" or table.concat(entry.targets, ", "), text_of(entry),
        entry.trust and (" Not checked: %s."):format(entry.trust)
          or entry.trust_if_unchecked and " Applied even where its check cannot run." or "")
    end
  end
  if rows[1] then
    print(("\n## Stage `%s`\n\n| rule | targets | what it does |\n|---|---|---|\n%s"):format(stage,
                                                                                             table.concat(rows, "\n")))
  end
end

print [[

## Internal ops

Rules raise to these ops and lower from them. [attention.md](attention.md) specifies `fused.SDPA`, and
[ops.lua](../lua/moonfuse/library/ops.lua) defines the others by what they compute.

| op | notes |
|---|---|]]
for _, entry in ipairs(entries) do
  if entry.kind == "op" then print(("| `fused.%s(%s)` | %s |"):format(entry.name, entry.parameters, text_of(entry))) end
end
