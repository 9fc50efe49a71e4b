-- What the specs of the rule language share: rewriting a text graph by a rule's text, and reading the result.
local mf = require "moonfuse"
local assert = require "luassert"
local support = require "support"

local rewriting = {}

local function constant_text(tensor)
  if tensor.rank == 0 then return ("%g"):format(tensor:totable()) end
  local items = tensor:copy():reshape({ -1 }):totable()
  for i, item in ipairs(items) do
    items[i] = ("%g"):format(item)
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

local function formula_of(value)
  if not value then return "_" end
  if value.is_constant and not value.is_output then return constant_text(value.tensor) end
  local node = value.producer
  if not node then return value.name end
  local inputs = node.inputs
  if node.name:find "^size_guard_" then return formula_of(inputs[1]) end
  for i, input in ipairs(inputs) do
    inputs[i] = formula_of(input)
  end
  return ("%s(%s)%s"):format(node.op, table.concat(inputs, ", "), value.index > 1 and "[" .. value.index .. "]" or "")
end

-- A graph's outputs as expressions without attributes or a size guard: "Mul(x, 0.5); Split(x, {1, 3})[2]".
function rewriting.formula(graph)
  local outputs = graph.outputs
  for i, output in ipairs(outputs) do
    outputs[i] = formula_of(output)
  end
  return table.concat(outputs, "; ")
end

function rewriting.engine(rules, builtin)
  return mf.engine { rules = { text = rules, name = "mine.lua" }, builtin = builtin or false }
end

-- Returns the model and the report. `options` has opset, builtin, target and check.
function rewriting.rewrite(rules, graph, options)
  options = options or {}
  local engine <close> = rewriting.engine(rules, options.builtin)
  local model = support.model(graph, options.opset)
  return model, engine:rewrite(model, { target = options.target, check = options.check })
end

local function assert_same_numbers(original, model, options)
  local feeds = original:sample()
  local found = mf.decode(model:bytes()):run(feeds)
  for name, expected in pairs(original:run(feeds)) do
    assert(mf.compare(expected, found[name], { relative = options.relative or 1e-3 }))
  end
end

local function assert_no_refusal(report)
  for _, outcome in pairs(report.rules) do
    assert(outcome.rejected + outcome.unchecked == 0, mf.inspect(outcome))
  end
end

-- The result has this formula and, saved and loaded, computes what the original does (unless `runs` is false).
function rewriting.gives(formula, rules, graph, options)
  options = options or {}
  local model, report = rewriting.rewrite(rules, graph, options)
  assert_no_refusal(report)
  assert.equal(formula, rewriting.formula(model.graph))
  if options.runs ~= false then assert_same_numbers(support.model(graph, options.opset), model, options) end
  return model, report
end

-- The rule does not match, which is more than that the check would refuse it.
function rewriting.leaves(rules, graph, options)
  options = options or {}
  local model, report = rewriting.rewrite(rules, graph, options)
  assert_no_refusal(report)
  assert.equal(support.model(graph, options.opset):text(), model:text())
end

-- What `m` holds at each match of a pattern, as `describe`, the text of an expression, gives it.
function rewriting.matches(parameters, pattern, describe, graph, opset)
  local seen, lines = {}, {}
  local text = ("function rule.r(%s) need(function(m) print(%s) end) return %s, function() end end")
    :format(parameters, describe, pattern)
  local engine <close> = mf.engine { rules = { text = text }, builtin = false, log = function(line)
    if not seen[line] then seen[line], lines[#lines + 1] = true, (line:gsub("\t", " ")) end
  end }
  engine:rewrite(support.model(graph, opset))
  return table.concat(lines, "; ")
end

-- The node that gives the graph's first output.
function rewriting.last(model)
  return model.graph.outputs[1].producer
end

return rewriting
