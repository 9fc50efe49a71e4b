-- Collects rules that the checker must pass, reject or leave unchecked, each with a graph that it matches.
--
-- A graph is "(inputs) <constants> { nodes }" with the output y, unless it states its own. A rule is
-- "(parameters) body". `says` is a pattern that the finding must match.
local Cases = {}
Cases.__index = Cases

function Cases.new()
  return setmetatable({}, Cases)
end

local function add(cases, verdict, case)
  local name, graph, rule = table.unpack(case)
  local header = '<ir_version: 10, opset_import: ["" : %d, "com.microsoft" : 1, "moonfuse" : 1, "acme" : 1]>\ng '
  cases[#cases + 1] = {
    name = name,
    verdict = verdict,
    says = case.says,
    graph = header:format(case.opset or 20) .. (graph:find "=>" and graph or graph:gsub("%b()", "%0 => (y)", 1)),
    rule = ("%s\nfunction rule.tried%s\nend"):format(case.before or "", rule),
  }
end

function Cases:right(case) add(self, "applied", case) end
function Cases:wrong(case) add(self, "rejected", case) end
function Cases:unchecked(case) add(self, "unchecked", case) end

return Cases
