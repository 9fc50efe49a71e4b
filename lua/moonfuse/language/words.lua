-- The words of the rule language that build patterns and replacements. docs/rules.md is their reference.
local analysis = require "moonfuse.language.analysis"
local definitions = require "moonfuse.language.definitions"
local native = require "moonfuse.language.native"
local ops = require "moonfuse.language.ops"
local terms = require "moonfuse.language.terms"
local trace = require "moonfuse.language.trace"

local words = {ms = ops.ms, domain = ops.domain, rely_on = native.rely_on, same_axis = native.same_axis,
               analysis = analysis, is_internal = definitions.is_internal}
local fail, is_term, new, operand = terms.fail, terms.is_term, terms.new, terms.operand

local function check_variable(word, x)
  if not is_term(x) or x.kind ~= "variable" then fail(word .. " takes one of the rule's parameters") end
  return x
end

local function check_given(word, x)
  return operand(x) or fail(word .. " was given nil")
end

function words.optional(x)
  return x and new("optional", {operand(x)})
end

function words.scalar(c)
  return new("scalar", {check_variable("scalar", c)})
end

function words.many(xs)
  return new("many", {check_variable("many", xs)})
end

function words.view(x, notation, sizes)
  local names, about
  if notation ~= nil then names, about = terms.parse_notation(notation, true) end
  local source = check_given("view", x)
  local term = new("view", {source}, notation)
  if is_term(source) and source.kind == "list" and source.args[1] and type(source.args[1]) ~= "number" then
    local count = #source.args
    if not about or about.parts_in ~= count then
      fail(("a view of %d values needs a notation that starts with %d, for their stack"):format(count, count))
    end
    term.kind, term.args = "join", source.args
  end
  for name in pairs(sizes or {}) do
    if not names or names[name] == nil then fail("the view has no size named " .. tostring(name)) end
  end
  term.attrs = sizes and terms.pairs_of(sizes) or false
  return term
end

function words.repeated(x, notation)
  local rule, _, about = trace.current("repeated"), terms.parse_notation(notation, true)
  if not about.is_repeat then fail("repeated takes a notation that only adds one name, as in \"h t -> (h g) t\"") end
  table.insert(rule.unrepeated, check_variable("repeated", x))
  return new("repeated", {x}, notation)
end

-- The names on the left of a notation of `aligned`, and for each axis on its right the place of its name: negated
-- if the axis is optional, and 0 for a 1.
local function parse_alignment(notation)
  local left, right = tostring(notation):match "^([%w_%s]*)%->([%w_%s?]*)$"
  if not left then fail("aligned takes a notation of plain names, as in \"b h s t -> b? h? s t\"") end
  local names, places, kept = {}, {["1"] = 0}, {}
  for name in left:gmatch "%S+" do
    names[#names + 1] = name
    places[name] = #names
  end
  for name, mark in right:gmatch "([%w_]+)(%??)" do
    local place = places[name] or fail(("%s is not on the left of \"%s\", or comes twice"):format(name, notation))
    kept[#kept + 1] = mark == "?" and -place or place
    if place > 0 then places[name] = nil end
  end
  return {names = names, kept = kept}
end

local alignments = {}

function words.aligned(x, reader, target, notation, sizes)
  alignments[notation or ""] = alignments[notation] or parse_alignment(notation)
  local names, given = alignments[notation].names, {}
  if type(sizes) ~= "table" then fail("aligned takes a table of sizes by name, after its notation") end
  for i, name in ipairs(names) do
    if sizes[name] == nil then break end
    given[i] = sizes[name]
  end
  local args = {check_given("aligned", x), check_given("aligned", reader), check_given("aligned", target),
                words.shape(given), operand(alignments[notation].kept)}
  local term = new("aligned", args, notation)
  term.index = #names
  return term
end

function words.shortest(chain)
  if not is_term(chain) or chain.kind ~= "view" then fail("shortest takes a view(x) of the pattern") end
  return new("shortest", {chain})
end

function words.shape(sizes)
  if type(sizes) ~= "table" or is_term(sizes) then fail("shape takes a list of sizes, as in shape{1, m.s}") end
  local args = {}
  for i = 1, #sizes do args[i] = check_given("shape", sizes[i]) end
  return new("shape", args)
end

function words.reshape(x, sizes)
  return new("reshape", {check_given("reshape", x), words.shape(sizes)})
end

function words.replay(to, from, instead)
  return new("replay", {operand(to), operand(from), check_given("replay", instead)})
end

function words.again(value, inputs)
  if type(inputs) ~= "table" or is_term(inputs) then fail("again takes a value, and a list of inputs") end
  local args = {check_given("again", value)}
  for i = 1, #inputs do args[i + 1] = operand(inputs[i]) end
  return new("again", args)
end

function words.elementwise(x) return new("elementwise", {check_given("elementwise", x)}) end

function words.folded(y) return new("folded", {check_given("folded", y)}) end

function words.constant(x, element_type)
  if element_type then return new("typed", {check_given("constant", x == false and 0 or x)}, element_type) end
  if not is_term(x) then fail("constant takes a parameter, or a number or list and its type") end
  return new("guard", {x}, "constant")
end

for _, guard in ipairs{"foldable", "sizes", "unread"} do
  words[guard] = function(y) return new("guard", {check_given(guard, y)}, guard) end
end

function words.duplicate(y, first)
  return new("guard", {check_given("duplicate", y), check_variable("duplicate", first)}, "duplicate")
end

function words.named(y, pattern)
  return new("guard", {check_given("named", pattern), check_variable("named", y)}, "any")
end

local MOST_STEPS = 16

-- Step i's variables are called "NAME.i.PARAMETER" until a match gathers them into a list.
function words.chain(steps, start, most, step)
  local rule, name = trace.current("chain"), check_variable("chain", steps).name
  if math.type(most) ~= "integer" or most < 1 or most > MOST_STEPS or type(step) ~= "function" then
    fail(("chain takes a parameter, a pattern, at most how many steps (up to %d) and a function"):format(MOST_STEPS))
  end
  local parameters = terms.parameters{name = "a step", body = step, file = rule.file, line = rule.line}
  parameters[1] = "value"
  local chain, x = {name = name}, start
  steps.is_of_step = true
  for i = 1, most do
    local variables, keys = {}, {}
    for k, parameter in ipairs(parameters) do
      variables[k] = trace.add_variable(rule, ("%s.%d.%s"):format(name, i, parameter))
      keys[parameter] = variables[k].name
    end
    x = words.named(variables[1], step(x, table.unpack(variables, 2))) | start
    chain[i] = keys
  end
  table.insert(rule.chains, chain)
  return x
end

function words.need(condition, why)
  local rule = trace.current("need")
  if type(condition) ~= "function" then
    fail("need takes a function of the match: need(function(m) ... end, \"why\")")
  end
  local file, line = native.place()
  table.insert(rule.needs, {condition = condition, why = tostring(why or "a condition fails"),
                            file = file, line = line})
end

function words.decline(why)
  if trace.rule then fail("decline belongs in a condition or a replacement function") end
  local file, line = native.place()
  error(setmetatable({why = tostring(why or "the rule declines"), file = file, line = line}, terms.Declined))
end

function words.tolerance(error_allowed)
  if type(error_allowed) ~= "number" or error_allowed < 0 or error_allowed ~= error_allowed then
    fail("tolerance takes a number from 0 up")
  end
  trace.current("tolerance").tolerance = error_allowed
end

function words.trust(why)
  if type(why) ~= "string" then fail("trust takes the reason why the rule needs no check") end
  trace.current("trust").is_trusted = true
end

function words.trust_if_unchecked(why)
  if type(why) ~= "string" then fail("trust_if_unchecked takes the reason why the rule is right") end
  trace.current("trust_if_unchecked").is_trusted_if_unchecked = true
end

local ASSUMED_FORMS = {["ones"] = true, ["ones then zeros"] = true, ["consecutive"] = true}

-- A form's name, or the two ends of a range.
local function assumed_form(form)
  if ASSUMED_FORMS[form] then return form end
  local is_range = type(form) == "table" and not is_term(form) and (form.min or form.max)
  local least, most = is_range and (form.min or -math.huge), is_range and (form.max or math.huge)
  if math.type(least) and math.type(most) and least <= most then return least, most end
  fail("an assumption is \"ones\", \"ones then zeros\", \"consecutive\" or a range such as {min = 0, max = 1}")
end

function words.assume(name, x, form)
  if type(name) ~= "string" or not name:find "^[%w_-]+$" then
    fail("assume takes a name of letters, digits and dashes, which the user grants with --assume")
  end
  local least, most = assumed_form(form)
  if not trace.rule then return native.assume(name, x, least, most) end
  local parameter = type(x) ~= "function" and check_variable("assume", x).name
  trace.rule.assumes = trace.rule.assumes or {}
  table.insert(trace.rule.assumes, name)
  words.need(function(m)
    local value
    if parameter then value = m[parameter] else value = x(m) end
    if value then native.assume(name, value, least, most) end
    return true
  end)
end

function words.expect(op_name, heading, otherwise, only)
  if type(op_name) ~= "string" or type(heading) ~= "string" then fail("expect takes an op's name and a heading") end
  if only ~= nil and type(only) ~= "function" then fail("expect picks its nodes with a function") end
  local rule = trace.current("expect")
  rule.expects_only = only
  rule.expects, rule.expects_heading = op_name, heading
  rule.expects_otherwise = tostring(otherwise or "no part of the pattern reaches it")
end

words.replace_checked, words.convert_checked = native.replace_checked, native.convert_checked

function words.note(text, node)
  local file, line = native.place()
  native.note(file, line, tostring(text), node)
end

function words.tally(what, count, total) native.tally(tostring(what), count, total) end

for name, word in pairs(words) do
  if type(word) == "function" then words[name] = native.placed(word) end
end

return words
