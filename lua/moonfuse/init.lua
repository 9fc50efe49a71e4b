-- The module `moonfuse`. In a rule file it lacks all that reaches outside the sandbox: files, engines, kernels.
local core = require "moonfuse.core"

local mf = {}
for name, member in pairs(core.functions) do
  mf[name] = member
end

function mf.inspect(subject)
  return require("moonfuse.inspect")(subject)
end

if not mf.engine then return mf end

function mf.prompt(terminal, globals)
  return require("moonfuse.prompt")(terminal, globals)
end

local is_for_engine = { rules = true, builtin = true, memory = true, seconds = true, log = true }

function mf.rewrite(model, options)
  local for_engine, for_rewrite = {}, {}
  for name, setting in pairs(options or {}) do
    local part = is_for_engine[name] and for_engine or for_rewrite
    part[name] = setting
  end
  local engine <close> = mf.engine(for_engine)
  return engine:rewrite(model, for_rewrite)
end

return mf
