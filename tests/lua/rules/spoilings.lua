-- Mistakes that a rule's author might make. Each changes the terms that a replacement has built, so none depends
-- on how a rule is spelt. spoiled_rules_spec.lua puts this module beside a copy of each rule file.
local spoilings = {}

local function is_term(x) return type(x) == "table" and rawget(x, "kind") ~= nil end

local function gather(term, seen, list)
  if not is_term(term) or seen[term] then return list end
  seen[term], list[#list + 1] = true, term
  for _, arg in ipairs(term.args) do gather(arg, seen, list) end
  return list
end

local function attr_at(term, name)
  for i = 1, term.attrs and #term.attrs or 0, 2 do
    if term.attrs[i] == name then return i + 1 end
  end
end

-- Each of these spoils one term and returns true, or leaves it.

local function attribute(name, choose)
  return function(term)
    if not (term.signature and term.signature.attrs[name]) then return false end
    term.attrs = term.attrs or {}
    local at = attr_at(term, name) or #term.attrs + 2
    term.attrs[at - 1], term.attrs[at] = name, choose(term.attrs[at])
    return true
  end
end

local function input(positions, change)
  return function(term)
    local at = term.kind == "op" and positions[term.name]
    if not at or not term.args[at] then return false end
    change(term.args, at)
    return true
  end
end

local function head_order(term)
  local from, to = (term.kind == "view" and term.name or ""):match "(.*)%->(.*)"
  if not from then return false end
  local side, count = (to:find "%(" and to or from):gsub("%((%w+) (%w+)%)", "(%2 %1)", 1)
  term.name = to:find "%(" and from .. "->" .. side or side .. "->" .. to
  return count > 0
end

local function larger(x) return x and x * 1.25 or 0.123 end
local function flipped(x) return x == true and 0 or 1 - (x or 0) end

local OF_A_TERM = {
  -- onnxruntime ignores the scale of its RotaryEmbedding.
  scale = function(term) return term.name ~= "RotaryEmbedding" and attribute("scale", larger)(term) end,
  cap = attribute("softcap", function() return 0.7 end),
  causality = attribute("is_causal", flipped),
  diagonal = function(term)
    return attr_at(term, "offset") and attribute("offset", function(x) return x + 1 end)(term)
  end,
  epsilon = attribute("epsilon", function(x) return x and x * 2 or 0.123 end),
  alpha = attribute("alpha", larger),
  pairs = attribute("interleaved", flipped),
  approximation = attribute("approximate", function(x) return x == "tanh" and "none" or "tanh" end),
  axis = attribute("axis", function() return -2 end),
  head_order = head_order,
  dropped_mask = input({SDPA = 4, Attention = 4, MultiHeadAttention = 6}, function(args, at) args[at] = false end),
  dropped_bias = input({LayerNorm = 3, LayerNormalization = 3, SkipLayerNormalization = 4, FastGelu = 2},
                       function(args, at) args[at] = false end),
  swapped_operands = input({SDPA = 3, Attention = 3, MultiHeadAttention = 3, RoPE = 3, LayerNorm = 3, MatMul = 2},
                           function(args, at) args[at - 1], args[at] = args[at], args[at - 1] end),
  constant = input({Mul = 2, Div = 2}, function(args, at) args[at] = args[at] * 1.25 end),
}

local OF_THE_RESULT = {
  factor = function(y) return y * 2 end,
  shift = function(y) return y + 1 end,
  reversal = function(y) return Slice(y, -1, math.mininteger, -1, -1) end,
}

local function spoil(name, pattern, replacement)
  local results = is_term(pattern) and {replacement} or replacement
  if OF_THE_RESULT[name] then
    results[1] = OF_THE_RESULT[name](results[1])
    return is_term(pattern) and results[1] or results
  end
  local seen, built = {}, {}
  for _, result in ipairs(is_term(pattern) and {pattern} or pattern) do gather(result, seen, {}) end
  for _, result in ipairs(results) do gather(result, seen, built) end
  for _, term in ipairs(built) do
    if OF_A_TERM[name](term) then break end
  end
  return replacement
end

local NAMES = {}
for _, kinds in ipairs{OF_A_TERM, OF_THE_RESULT} do
  for name in pairs(kinds) do table.insert(NAMES, name) end
end

-- Stand-ins for a file's `rule` and `example`, which define NAME__SPOILING in place of NAME. `callers[NAME](f)` is
-- a function with that rule's parameters that calls f.
function spoilings.stand_ins(rule, example, callers)
  local rules = setmetatable({}, {__newindex = function(_, rule_name, body)
    for _, name in ipairs(callers[rule_name] and NAMES or {}) do
      rule[rule_name .. "__" .. name] = callers[rule_name](function(...)
        local pattern, replacement = body(...)
        if type(replacement) ~= "function" then return pattern, spoil(name, pattern, replacement) end
        return pattern, function(m)
          local built, why = replacement(m)
          return built and spoil(name, pattern, built), why
        end
      end)
    end
  end})
  local examples = setmetatable({}, {__index = function(_, rule_name)
    return function(fields)
      for _, name in ipairs(callers[rule_name] and fields.after and NAMES or {}) do
        example[rule_name .. "__" .. name](fields)
      end
    end
  end})
  return rules, examples
end

return spoilings
