-- The rule language, as C calls it: to load a set of rules, and to ask a rule about a match.
local describe_reads = require "moonfuse.language.reads"
local definitions = require "moonfuse.language.definitions"
local loader = require "moonfuse.language.loader"
local targets = require "moonfuse.language.targets"
local native = require "moonfuse.language.native"
local terms = require "moonfuse.language.terms"
local trace = require "moonfuse.language.trace"

local language = {select_target = targets.select, expand = definitions.expand}
local rules = {}

-- Reading a name that the pattern cannot bind is a slip, where nil would pass for a branch not taken.
local function match_metatable(rule)
  return {__metatable = "match", __index = function(_, name)
    if not rule.names[name] then
      terms.fail(("the pattern of rule %s binds no %s%s"):format(rule.name, name, terms.suggest(name, rule.names)))
    end
  end}
end

local builtin, library

-- Loads and traces the rules that are compiled in, before any user's code has run.
function language.load_own(with_builtin)
  builtin, library = loader.load_own(with_builtin)
  definitions.learn_all()
  for _, layer in ipairs{builtin, library} do
    for _, rule in ipairs(layer.rules) do
      if not rule.is_pass then trace.run(rule, layer == builtin) end
    end
  end
end

-- Returns the definitions, the rules in the order in which they run within a stage, the examples, and the targets.
function language.load(sources)
  local users = loader.load_users(sources)
  definitions.learn_all()
  targets.is_sealed = true
  local by_name = {}
  for _, layer in ipairs{users, builtin, library} do
    for _, rule in ipairs(layer.rules) do
      if not by_name[rule.name] then
        by_name[rule.name], rules[#rules + 1] = rule, rule
        rule.is_quiet, rule.is_users = layer == library, layer == users
        rule.targets = rule.filter and targets.matching(rule.filter)
        if layer == users and not rule.is_pass then trace.run(rule) end
      end
    end
  end
  for _, example in ipairs(users.examples) do
    local rule = by_name[example.rule]
        or terms.fail(("there is no rule %s%s"):format(example.rule, terms.suggest(example.rule, by_name)), example)
    example.target = example.target or rule.targets and rule.targets[1] or "ort"
    example.name, example.tolerance = example.name or "line " .. example.line, rule.tolerance
  end
  return definitions.all, rules, users.examples, targets.names
end

-- Puts the variables of each step that matched into one list, `m[chain.name]`.
local function gather_steps(m, chain)
  local steps = {}
  for _, keys in ipairs(chain) do
    if m[keys.value] then
      local step = {}
      for parameter, key in pairs(keys) do step[parameter] = m[key] end
      steps[#steps + 1] = step
    end
  end
  m[chain.name] = steps
end

local function consult(rule, m, is_explaining)
  for _, need in ipairs(rule.needs) do
    local holds, why = need.condition(m)
    if not holds then
      why = type(why) == "string" and why or need.why
      return is_explaining and why .. describe_reads(need.condition, m) or why, need.file, need.line
    end
  end
  if not rule.build then return end
  local replacement, why = rule.build(m)
  if replacement then return trace.results(rule, replacement) end
  return type(why) == "string" and why or "the replacement function returned nothing", rule.file, rule.line
end

local function keep_place(problem)
  return debug.getmetatable(problem) == terms.Declined and problem or native.locate_error(problem)
end

-- Returns an objection with its file and line; or the replacement's terms; or nothing, for the traced ones.
function language.consult(index, m, is_explaining)
  local rule = rules[index]
  for _, chain in ipairs(rule.chains) do gather_steps(m, chain) end
  -- The graph has no value for these, so the variable itself stands for one.
  for _, variable in ipairs(rule.unrepeated) do m[variable.name] = m[variable.name] and variable end
  rule.match_metatable = rule.match_metatable or match_metatable(rule)
  setmetatable(m, rule.match_metatable)
  local ok, answer, file, line = xpcall(consult, keep_place, rule, m, is_explaining)
  if ok then return answer, file, line end
  if debug.getmetatable(answer) ~= terms.Declined then error(answer, 0) end
  return answer.why, answer.file, answer.line
end

function language.is_expected(index, node)
  return not rules[index].expects_only or rules[index].expects_only(node)
end

function language.run_pass(index, model)
  rules[index].body(model)
end

return language
