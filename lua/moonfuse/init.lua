-- The module `moonfuse`. In a rule file it lacks all that reaches outside the sandbox: files, engines, kernels.
local core = require "moonfuse.core"

local mf = {}
for name, member in pairs(core.functions) do
  mf[name] = member
end

return mf
