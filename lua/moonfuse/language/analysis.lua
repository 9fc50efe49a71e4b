-- `analysis.NAME(...)`: what is proved about a mask. The check computes a value that a rule has asked about.
local native = require "moonfuse.language.native"
local terms = require "moonfuse.language.terms"

local analysis = {}

-- All layers ask about the same few masks, which may be large tables. An answer holds for the same sizes.
local function remembered(ask)
  local known = setmetatable({}, {__mode = "k"})
  return function(mask, queries, keys, ones)
    local last = known[mask]
    if not last or last.queries ~= queries or last.keys ~= keys or last.ones ~= ones then
      last = {queries = queries, keys = keys, ones = ones, answer = ask(mask, queries, keys, ones)}
      known[mask] = last
    end
    return last.answer
  end
end

local bands, can_be_dead = remembered(native.bands), remembered(native.can_be_dead)

function analysis.bands(mask, queries, keys, ones)
  local found = bands(mask, queries, keys, ones)
  if not found then return nil end
  native.rely_on(mask)
  return {edges = {table.unpack(found.edges)}, table.unpack(found)}
end

function analysis.can_be_dead(mask, queries, keys)
  local answer = can_be_dead(mask, queries, keys)
  if not answer then native.rely_on(mask) end
  return answer
end

analysis.magnitudes, analysis.range, analysis.broadcast_of = native.magnitudes, native.range, native.broadcast_of

-- Every rule file shares it, so none may change it.
return setmetatable({}, {
  __metatable = "namespace",
  __index = function(_, name)
    return analysis[name] or terms.fail(("there is no analysis.%s%s"):format(name, terms.suggest(name, analysis)))
  end,
  __newindex = function() terms.fail("analysis cannot be changed") end,
})
