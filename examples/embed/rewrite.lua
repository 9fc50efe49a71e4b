-- Rewrites a model from any Lua 5.4, and says which rules fired.
--
--   lua5.4 rewrite.lua model.onnx fused.onnx [FILE_OR_DIR]...
local moonfuse = require "moonfuse"

local input, output = arg[1], assert(arg[2], "usage: rewrite.lua IN OUT [FILE_OR_DIR]...")
local engine <close> = moonfuse.engine { rules = { table.unpack(arg, 3) } }
local model <close> = moonfuse.load(input)
local report = engine:rewrite(model, { target = "ort" })
model:save(output)

local fired = {}
for name, outcome in pairs(report.rules) do
  if outcome.applied > 0 then
    fired[#fired + 1] = ("%s x%d"):format(name, outcome.applied)
  end
end
table.sort(fired)
print(("%d nodes became %d: %s"):format(report.nodes.before, report.nodes.after, table.concat(fired, ", ")))
