-- Terms: the symbolic values on which a rule runs. Operators and op calls on them build more terms.
local core = require "moonfuse.core"
local native = require "moonfuse.language.native"

local terms = {}
local Term = {__metatable = "expression"}
local metatable_of, place = debug.getmetatable, native.place

-- Raises an error about a rule file, at a term or a rule, or else at the line that is running.
function terms.fail(message, at)
  local file, line
  if at then file, line = at.file, at.line else file, line = place() end
  terms.last_failure = ("%s:%d: %s"):format(file, line, message)
  error(terms.last_failure, 0)
end

-- The metatable of what `decline` raises. It is an error only where no match is being considered.
terms.Declined = {__metatable = "declined", __tostring = function(declined)
  return ("%s:%d: there is no match to decline: %s"):format(declined.file, declined.line, declined.why)
end}

function terms.sorted_keys(set)
  local keys = {}
  for key in pairs(set) do keys[#keys + 1] = key end
  table.sort(keys)
  return keys
end

-- The end of a message about a name that is not among the keys of `known`.
function terms.suggest(name, known)
  return native.suggest(tostring(name), terms.sorted_keys(known))
end

local function is_term(x)
  return metatable_of(x) == Term
end
terms.is_term = is_term

-- `scope.depth` counts the running functions that become subgraphs; it is nil outside them all.
local scope = {}
local new = native.term_maker(Term, scope)
terms.new = new

-- What may stand in a term: another term, a number, a string, a handle, or false for nothing.
local function operand(x)
  local kind = type(x)
  if kind == "table" and not is_term(x) then
    local items = {}
    for i = 1, #x do items[i] = operand(x[i]) end
    if #items == 0 and next(x) then terms.fail("attributes come last, after all inputs") end
    return new("list", items)
  elseif kind == "function" or kind == "thread" then
    terms.fail("a " .. kind .. " cannot stand for a tensor; did you forget to call it?")
  end
  return x == true and 1 or x or false
end
terms.operand = operand

function terms.variable(name)
  return new("variable", {}, name)
end

function terms.is_attrs_variable(x)
  return is_term(x) and x.kind == "variable" and x.name:sub(-5) == "attrs"
end

-- What a body returned, several values or one list of them, as a list of operands.
function terms.results_of(...)
  local first = ...
  local results = type(first) == "table" and not is_term(first) and first or {...}
  local list = {}
  for i = 1, #results do list[i] = operand(results[i]) end
  return list
end

-- The names of a function's parameters. `owner` has the `name`, the `body` and perhaps the place for an error.
function terms.parameters(owner)
  local about = debug.getinfo(owner.body, "u")
  if about.isvararg then
    terms.fail(owner.name .. " cannot take `...`; use many(xs) for any number of inputs", owner.file and owner)
  end
  local names = {}
  for i = 1, about.nparams do names[i] = debug.getlocal(owner.body, i) end
  return names
end

-- Runs a function that is an attribute's value. What it builds becomes a subgraph.
local function trace_function(name, body)
  local args, outer_depth = {}, scope.depth
  local term = new("function", args)
  local _ <close> = setmetatable({}, {__close = function() scope.depth = outer_depth end})
  scope.depth = (outer_depth or 0) + 1
  for i, parameter in ipairs(terms.parameters{name = name, body = body}) do
    args[i] = new("parameter", {}, parameter)
  end
  term.index = #args
  local results = terms.results_of(body(table.unpack(args)))
  if not results[1] then terms.fail("the function " .. name .. " returns nothing", term) end
  table.move(results, 1, #results, #args + 1, args)
  return term
end

-- Names and values in turn, sorted by name.
function terms.pairs_of(map)
  local list = {}
  for name in pairs(map) do
    if type(name) ~= "string" then terms.fail("a table holds attributes or a list, not both") end
  end
  for _, name in ipairs(terms.sorted_keys(map)) do
    list[#list + 1] = name
    list[#list + 1] = type(map[name]) == "function" and trace_function(name, map[name]) or operand(map[name])
  end
  return list
end

local notations = {}
-- The names in the notations of the rule that is being traced, so far.
terms.sizes_named = {}

-- The names in a notation, each true if it is on the left; and what kind it is, as `native.notation` says.
function terms.parse_notation(text, as_view)
  if type(text) ~= "string" then terms.fail("expected a notation such as \"b h s d\", got a " .. type(text)) end
  if not notations[text] then
    local ok, names, about = pcall(native.notation, text)
    if not ok then terms.fail(names) end
    notations[text] = {names, about}
  end
  local names, about = notations[text][1], notations[text][2]
  for name in pairs(names) do terms.sizes_named[name] = true end
  if as_view ~= nil and about.is_view ~= as_view then
    terms.fail(about.is_view and "only view(x, \"...\") takes a notation with \"->\"" or "a view needs \"->\"")
  end
  return names, about
end

-- Operators, for terms and for the graph's values alike. Arithmetic works on tensors too.

local function operator(name)
  return function(a, b)
    if not a or not b then terms.fail("an operand of " .. name .. " is nil") end
    local term = new("op", name == "Neg" and {a} or {operand(a), operand(b)}, name)
    term.domain = ""
    return term
  end
end

local operators = {
  __add = operator "Add", __sub = operator "Sub", __mul = operator "Mul", __div = operator "Div",
  __pow = operator "Pow", __unm = operator "Neg",
}

for event, method in pairs(operators) do core.tensor_metatable[event] = method end

function operators.__bor(a, b)
  return new("either", {operand(a), operand(b)})
end

-- A subgraph of the model can be called, which copies its nodes.
local function call_graph(graph, ...)
  local args = {graph, ...}
  for i = 2, select("#", ...) + 1 do args[i] = operand(args[i]) end
  return new("call", args)
end
core.graph_metatable.__call = call_graph

-- x "b h s d" states a shape, attrs{...} overrides attributes, and body(x) calls an attribute that holds a graph.
function operators.__call(x, argument, ...)
  if is_term(x) and x.kind == "variable" and (is_term(argument) or type(argument) == "userdata") then
    return call_graph(x, argument, ...)
  elseif terms.is_attrs_variable(x) and type(argument) == "table" then
    local overridden = new("attrs", {})
    overridden.other_attrs, overridden.given = x, argument
    return overridden
  end
  terms.parse_notation(argument, false)
  return new("shaped", {x}, argument)
end

for event, method in pairs(operators) do
  Term[event], core.value_metatable[event] = method, method
end

local LATER = "a rule runs once, before any match, so %s; use need(function(m) ... end, \"why\")"

function Term.__lt()
  terms.fail(LATER:format("its values cannot be compared"))
end
Term.__le = Term.__lt

local FACTS = {type = true, rank = true, shape = true, elements = true, producer = true, number = true,
               tensor = true, is_constant = true, count = true, op = true}

-- view(x, "... (2 n) -> 2 ... n")[1] is the first half of x.
local function part_of(view, index)
  local count = view.name and not view.index and select(2, terms.parse_notation(view.name)).parts_out or 0
  if count == 0 then terms.fail("only a view whose result starts with a number, as in \"-> 2 ... n\", has parts") end
  if index < 1 or index > count then terms.fail(("the view has no part %d; they count from 1"):format(index)) end
  local part = new("view", view.args, view.name)
  part.attrs, part.index = view.attrs, index
  view[index] = part
  return part
end

function Term.__index(term, key)
  local facts = (key == "type" or key == "rank" or key == "shape") and native.facts{term}
  if facts then return facts[key] end
  if FACTS[key] then
    local instead = term.kind == "variable" and (", and in that function m.%s.%s"):format(term.name, key) or ""
    error(LATER:format("the " .. key .. " of a value is not known yet") .. instead, 2)
  end
  if math.type(key) ~= "integer" then return nil end
  if term.kind == "view" then return part_of(term, key) end
  if term.by_opset then return key == 1 and term or term.args[1][key] end
  if term.kind ~= "op" then terms.fail("only an op has outputs to choose from") end
  if key < 1 or key > math.min(term.max_outputs or 1, 64) then
    terms.fail(("%s has no output %d; they count from 1"):format(term.name, key))
  end
  local output = new("output", {term})
  output.index = key
  return output
end

function Term.__tostring(term)
  return term.name or term.kind
end

return terms
