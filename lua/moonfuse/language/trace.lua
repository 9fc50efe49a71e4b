-- Running a rule once on symbolic values, and checking what it returns.
local terms = require "moonfuse.language.terms"

local trace = {}
local fail, is_term = terms.fail, terms.is_term

-- The rule that is being traced; `need` and its like add to it.
function trace.current(word)
  return trace.rule or fail(word .. " belongs in the body of a rule, not in a function that it returns")
end

function trace.add_variable(rule, name)
  local variable = terms.variable(name)
  variable.file, variable.line = rule.file, rule.line
  rule.variables[#rule.variables + 1], rule.names[name] = variable, variable
  return variable
end

local DEEPEST = 500

-- Calls visit on each term under `x` that is not in `seen` yet, and adds it there.
local function walk(x, seen, visit, depth)
  if seen[x] or not is_term(x) then return end
  seen[x], depth = true, (depth or 0) + 1
  if depth > DEEPEST then fail(("an expression may be %d deep"):format(DEEPEST), x) end
  visit(x)
  local args, attrs = x.args, x.attrs
  for i = 1, #args do walk(args[i], seen, visit, depth) end
  for i = 2, attrs and #attrs or 0, 2 do walk(attrs[i], seen, visit, depth) end
  if x.other_attrs then walk(x.other_attrs, seen, visit, depth) end
end

-- `term.attrs` lists names and values in turn. A variable for the other attributes may hold any name.
local function has_attr(term, name)
  for i = 1, term.attrs and #term.attrs or 0, 2 do
    if term.attrs[i] == name then return true end
  end
  return term.other_attrs
end

local NO_ATTRS = {}

local function check_op(term)
  local signature = rawget(term, "signature")
  for attr, spec in next, signature and signature.attrs or NO_ATTRS do
    if spec.required and not has_attr(term, attr) and not (spec.input and (term.has_many or term.args[spec.input])) then
      fail(("%s needs its attribute \"%s\", as in {%s = ...}"):format(term.name, attr, attr), term)
    end
  end
  for i = 1, #term.args do
    local arg = term.args[i]
    if type(arg) == "string" then fail(("input %d of %s is a string"):format(i, term.name), term) end
    if type(arg) == "table" and (arg.kind == "attrs" or arg.kind == "variable" and terms.is_attrs_variable(arg)) then
      fail("attributes come last, after all inputs", term)
    end
  end
end

local BUILT_ONLY = {shape = "shape{...}", reshape = "reshape(...)", shortest = "shortest(...)",
                    typed = "constant(value, type)", replay = "replay(...)", again = "again(...)",
                    aligned = "aligned(...)",
                    call = "a call of a subgraph",
                    folded = "folded(...)"}
local HAS_NOTATION = {shaped = true, view = true, join = true, repeated = true}
local ATTR_PATTERNS = {variable = true, list = true, optional = true, scalar = true}

local function check_pattern_term(term, sizes)
  local kind = term.kind
  if BUILT_ONLY[kind] then fail(BUILT_ONLY[kind] .. " belongs in a replacement", term) end
  if kind == "op" then check_op(term) end
  for i = 2, kind == "op" and term.attrs and #term.attrs or 0, 2 do
    if is_term(term.attrs[i]) and not ATTR_PATTERNS[term.attrs[i].kind] then
      fail("in a pattern, an attribute is a literal or a parameter; use need for more", term)
    end
  end
  local manys = 0
  for i = 1, #term.args do
    if is_term(term.args[i]) and term.args[i].kind == "many" then manys = manys + 1 end
    if manys > 1 then fail("in a pattern, an op can have only one many(...)", term) end
    if type(term.args[i]) == "userdata" or kind == "list" and is_term(term.args[i]) then
      fail("in a pattern, a constant is a number or a list of numbers; use constant(c) for any", term)
    end
  end
  if HAS_NOTATION[kind] and term.name then
    for name in pairs(terms.parse_notation(term.name)) do sizes[name] = true end
  end
end

local function check_replacement_term(term, sizes, bound)
  if term.kind == "op" then check_op(term) end
  if term.kind == "variable" and not sizes[term.name] then
    fail(("%s is not a variable of this rule"):format(term.name), term)
  elseif term.kind == "shortest" and not bound[term.args[1]] then
    fail("shortest takes a view(x) of the pattern", term)
  elseif term.kind == "elementwise" then
    fail("elementwise belongs in a pattern; a replacement does its ops again with replay", term)
  elseif term.kind == "repeated" then
    fail("repeated belongs in a pattern; a replacement repeats with view", term)
  elseif term.kind == "view" or term.kind == "join" then
    if not term.name then fail("a view in a replacement needs a notation", term) end
    for name, is_on_left in pairs(terms.parse_notation(term.name)) do
      if not is_on_left and not sizes[name] and not has_attr(term, name) then
        fail(("nothing gives the size of %s: name it in the pattern, or pass {%s = ...}"):format(name, name), term)
      end
    end
  elseif term.kind == "shape" then
    for _, size in ipairs(term.args) do
      if type(size) == "string" and not sizes[size] then fail("the pattern names no size " .. size, term) end
    end
  end
end

-- Returns the pattern's terms and the sizes that it names, as sets.
local function check_pattern(rule)
  local bound, sizes = {}, {}
  for i, result in ipairs(rule.pattern) do
    if not is_term(result) or result.kind == "variable" and i == 1 then
      fail("a pattern has to end in an op or a view", rule)
    end
    local is_tied = i == 1
    if not is_tied then walk(result, {}, function(term) is_tied = is_tied or bound[term] end) end
    if not is_tied then fail(("result %d of the pattern shares nothing with those before it"):format(i), result) end
    walk(result, bound, function(term) check_pattern_term(term, sizes) end)
  end
  return bound, sizes
end

-- Each variable must be bound by the pattern, or be one of its sizes. One with a `first_use` is no parameter.
local function check_variables(rule, bound, sizes)
  for _, variable in ipairs(rule.variables) do
    local name, at = variable.name, variable.first_use or rule
    variable.is_size = not bound[variable] and sizes[name]
    if variable.first_use and not variable.is_size then
      local known = {}
      for other, term in pairs(rule.names) do known[other] = not term.first_use or nil end
      fail(("%s is not a parameter of rule %s%s"):format(name, rule.name, terms.suggest(name, known)), at)
    elseif not bound[variable] and not variable.is_size and not variable.is_of_step then
      local hint = name == "self" and "; write rule." .. rule.name .. " with a dot, not a colon" or ""
      fail(("the pattern of rule %s does not bind its variable %s%s"):format(rule.name, name, hint), at)
    end
    bound[variable] = true
  end
  for name in pairs(sizes) do rule.names[name] = rule.names[name] or true end
end

-- What check_variables finds out, for a rule without faults. False if it takes the pattern to tell a parameter from a
-- size of its name.
local function name_sizes(rule)
  for _, variable in ipairs(rule.variables) do
    if terms.sizes_named[variable.name] and not variable.first_use then return false end
    variable.is_size = variable.first_use and true
  end
  for name in pairs(terms.sizes_named) do rule.names[name] = rule.names[name] or true end
  return true
end

local function one_result(rule, returned)
  if type(returned) == "string" then fail("the replacement of rule " .. rule.name .. " is a string", rule) end
  if type(returned) == "table" and not is_term(returned) and is_term(returned[1]) then
    fail(("rule %s matches one result, and its replacement is a list"):format(rule.name), rule)
  end
  return terms.operand(returned)
end

-- A pattern of several results, and its replacement, are lists.
function trace.results(rule, returned)
  if not rule.has_several then return {one_result(rule, returned)} end
  if type(returned) ~= "table" or is_term(returned) or #returned ~= #rule.pattern then
    fail(("rule %s matches %d results, and needs a list of as many to replace them"):format(rule.name, #rule.pattern),
         rule)
  end
  local results = {}
  for i = 1, #returned do results[i] = one_result(rule, returned[i]) end
  return results
end

-- Fills in the rule's `variables`, `pattern`, `needs` and `chains`, and either its `replacement`, which is terms, or
-- its `build`, which is a function of the match. `names` has all that such a function may read of the match.
-- The built-in rules are searched for faults by their tests, and not at each start: for them, `is_tested` is true.
function trace.run(rule, is_tested)
  rule.variables, rule.names, rule.needs, rule.chains, rule.unrepeated = {}, {}, {}, {}, {}
  local arguments = {}
  for i, name in ipairs(terms.parameters(rule)) do arguments[i] = trace.add_variable(rule, name) end
  trace.rule, terms.sizes_named = rule, {}
  local pattern, replacement = rule.body(table.unpack(arguments))
  rule.has_several = type(pattern) == "table" and not is_term(pattern)
  rule.pattern = rule.has_several and pattern or {pattern}
  local removes = replacement == false and is_term(pattern) and pattern.name == "unread"
  if not rule.pattern[1] or not replacement and not removes then
    fail("rule " .. rule.name .. " must return a pattern and its replacement", rule)
  end
  if type(replacement) == "function" then
    rule.build = replacement
  elseif not removes then
    rule.replacement = trace.results(rule, replacement)
  end
  trace.rule = nil

  rule.consults = rule.build ~= nil or #rule.needs > 0
  if is_tested and name_sizes(rule) then return end
  local bound, sizes = check_pattern(rule)
  check_variables(rule, bound, sizes)
  local seen = setmetatable({}, {__index = bound})
  for _, result in ipairs(rule.replacement or {}) do
    walk(result, seen, function(term) check_replacement_term(term, sizes, bound) end)
  end
end

return trace
