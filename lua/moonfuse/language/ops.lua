-- Op calls: `Softmax(x, {axis = -1})`, `ms.FastGelu(x)`, `fused.SDPA(...)`, `domain("com.acme").Foo(x)`.
local native = require "moonfuse.language.native"
local terms = require "moonfuse.language.terms"

local ops = {MS = "com.microsoft", FUSED = "moonfuse"}
local fail, is_term, operand = terms.fail, terms.is_term, terms.operand

-- As MF_MAX_TERM_ARGS and MF_ATTR_INT.
local MOST_INPUTS, INT_ATTR = 256, 2
-- The signature of an op that we know nothing about.
local OPEN = {min_inputs = 0, max_inputs = MOST_INPUTS, max_outputs = 64, attrs = {}, is_open = true}

-- The named attributes and the variable for the others, if `last` is not an input.
local function split_attrs(last)
  if terms.is_attrs_variable(last) then return {}, last end
  if is_term(last) and last.kind == "attrs" then return last.given, last.other_attrs end
  if is_term(last) then return nil end
  return type(last) == "table" and rawget(last, 1) == nil and last
end

local function check_attrs(name, signature, given)
  local attrs = {}
  for attr, value in next, given do
    local spec = signature.attrs[attr]
    if not spec and not signature.is_open then
      fail(("%s has no attribute \"%s\"%s"):format(name, attr, terms.suggest(attr, signature.attrs)))
    end
    if spec and spec.kind == INT_ATTR and type(value) == "string" then
      value = native.type_number(value)
          or fail(("the %s of %s is an integer or an element type, not \"%s\""):format(attr, name, value))
    end
    attrs[attr] = value == false and spec and spec.kind == INT_ATTR and 0 or value
  end
  return terms.pairs_of(attrs)
end

local function has_many(args)
  for i = 1, #args do
    if is_term(args[i]) and args[i].kind == "many" then return true end
  end
  return false
end

-- An input may also be given as the attribute that it was in older opsets.
local function check_enough(name, signature, count, given, others)
  for attr, spec in pairs(signature.attrs) do
    if spec.input and spec.input > count and (others or given and given[attr]) then count = spec.input end
  end
  if count < signature.min_inputs then
    fail(("%s takes at least %d inputs, not %d"):format(name, signature.min_inputs, count))
  end
end

-- The term for a call of an op. Its arguments are inputs, and then perhaps attributes.
local function call(domain, name, signature, ...)
  local args, count = {...}, select("#", ...)
  local given, others = split_attrs(args[count])
  if given then args[count], count = nil, count - 1 end
  for i = 1, count do args[i] = operand(args[i]) end
  while count > 0 and not args[count] do args[count], count = nil, count - 1 end
  local most = math.min(signature.max_inputs, MOST_INPUTS)
  if count > most then fail(("%s takes at most %d inputs, not %d"):format(name, most, count)) end

  local term = terms.new("op", args, name)
  term.domain, term.signature, term.max_outputs = domain, signature, signature.max_outputs
  term.definition, term.version = signature.definition, signature.version
  term.attrs, term.other_attrs = given and check_attrs(name, signature, given) or false, others or false
  term.has_many = has_many(args)
  if count < signature.min_inputs and not term.has_many then check_enough(name, signature, count, given, others) end
  return term
end

local constructors = {}

-- The function that builds an op of the table, or nil.
function ops.known(domain, name)
  local key = domain .. ":" .. name
  if not constructors[key] then
    local signature = native.op(domain, name)
    constructors[key] = signature and native.placed(function(...) return call(domain, name, signature, ...) end)
  end
  return constructors[key]
end

local function no_such_op(prefix, name, known)
  fail(("there is no op %s%s%s"):format(prefix, name, terms.suggest(name, known)))
end

local function namespace(lookup)
  return setmetatable({}, {__metatable = "namespace", __index = function(_, name) return lookup(tostring(name)) end})
end

ops.ms = namespace(function(name)
  return ops.known(ops.MS, name) or no_such_op("ms.", name, native.op_names(ops.MS))
end)

-- `definitions` gives the `op.` definitions that a file sees. A name is looked up when it is called, since its
-- definition may come in a later file.
function ops.fused(definitions)
  return namespace(function(name)
    return ops.known(ops.FUSED, name) or native.placed(function(...)
      local signature = definitions.signature(name)
      if not signature then no_such_op("fused.", name, definitions.names(native.op_names(ops.FUSED))) end
      return call(ops.FUSED, name, signature, ...)
    end)
  end)
end

function ops.domain(domain, version)
  if type(domain) ~= "string" then fail("domain takes a name, such as domain(\"com.acme\")") end
  if domain == "ai.onnx" then domain = "" end
  local open = setmetatable({version = math.tointeger(version)}, {__index = OPEN})
  local is_closed = domain == "" or domain == ops.MS
  return namespace(function(name)
    return ops.known(domain, name) or is_closed and no_such_op(domain .. ".", name, native.op_names(domain))
        or native.placed(function(...) return call(domain, name, open, ...) end)
  end)
end

return ops
