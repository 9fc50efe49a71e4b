-- Calls the API on a model at random, rightly and wrongly. It needs nothing that a rule file lacks.
local mf = require "moonfuse"

local OPS = { "Add", "Relu", "MatMul", "Transpose", "Reshape", "Concat", "Split", "Shape", "If", "Twice", "Gather" }
local NAMES = { "axis", "perm", "value", "then_branch", "x", "", "local", "float32", "int64", "int4" }
local NUMBERS = { -1, 0, 1, 2, 3, 11, 13, 23, 0.5, 1 << 40, math.mininteger }

local function pick(list) return list[math.random(math.max(#list, 1))] end

-- The handles seen so far, by kind, stale ones included.
local function new_pool(model)
  local pool, seen = { model = {}, graph = {}, node = {}, value = {}, tensor = {}, dim = {}, ["function"] = {} }, {}
  local function keep(...)
    for _, item in pairs { ... } do
      if type(item) == "table" then
        keep(table.unpack(item, 1, math.min(#item, 8)))
      elseif mf.type(item) and not seen[item] then
        seen[item] = true
        table.insert(pool[mf.type(item)], item)
      end
    end
  end
  keep(model, model:graphs(), mf.tensor { { 1, 2 }, { 3, 4 } })
  for node in model:nodes() do keep(node, node.inputs, node.outputs) end
  return pool, keep
end

local function new_calls(pool)
  local function value() return pick(pool.value) end
  local function number() return pick(NUMBERS) end
  local function anything()
    return pick { number(), number(), pick(NAMES), { number(), number() }, value(), pick(pool.tensor), false, {} }
  end
  return {
    function(graph) return graph:add(pick(OPS), { value() }, nil, { domain = pick { "", "", "local" } }) end,
    function(graph) return graph:add(pick(OPS), { value(), value() }) end,
    function(graph) return graph:add(pick(OPS), { value(), anything() }, { [pick(NAMES)] = anything() }) end,
    function(graph) return graph:constant(anything(), pick { pick(NAMES), "float32", "int64" }) end,
    function(graph) return graph:set_output(number(), value()) end,
    function(graph) return graph:add_output(value()) end,
    function(graph) return graph:add_input(pick(NAMES), "float32", { anything(), pick(pool.dim) }) end,
    function(graph) return graph.model:set_opset("", number()) end,
    function(graph) return graph.model:infer(), graph.initializers, tostring(graph) end,
    function(_, node) return node:set_input(number(), value()) end,
    function(_, node) return node:set_input(number(), nil) end,
    function(_, node) return node:set_attr(pick(NAMES), anything()) end,
    function(_, node) return node:remove() end,
    function(_, node) return node:inline() end,
    function(_, node) return node:evaluate(), node:axes(), node.attrs, tostring(node) end,
    function() return value():replace_with(value()) end,
    function() return value().shape, value().tensor, value().elements, value().readers, value().producer end,
    function() return pick(pool.dim) * (pick(pool.dim) + number()) // number() end,
    function() return pick(pool.tensor):slice(number(), number()), tostring(pick(pool.tensor):reshape(anything())) end,
    function() return mf.concat({ pick(pool.tensor), pick(pool.tensor):transpose() }, number())[number()] end,
  }
end

-- Returns how many calls succeeded.
return function(model, seed)
  math.randomseed(seed)
  local pool, keep = new_pool(model)
  local calls, succeeded = new_calls(pool), 0
  for _ = 1, 150 do
    local results = { pcall(pick(calls), pick(pool.graph), pick(pool.node)) }
    if results[1] then succeeded = succeeded + 1 end
    keep(results)
  end
  return succeeded
end
