-- The checks that passes ask for, and rules that are trusted only where no check can run.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"

local function counts(outcome)
  return { outcome.applied, outcome.trusted, outcome.rejected, outcome.unchecked }
end

describe("replace_checked", function()
  local HALVING = "g (float[N,4] x) => (y) <float two = {2}> { r = Relu(x)  h = Div(r, two)  y = Tanh(h) }"
  local function halve(factor)
    return ([[function pass.halve(model)
      for div in model:nodes("Div") do
        local product = div.graph:add("Mul", {div.inputs[1], div.graph:constant(%s, "float32")})
        local replaced, why = replace_checked(div.outputs[1], product)
        if not replaced then note(why) end
      end
    end]]):format(factor)
  end

  it("replaces a value by an equal one, and counts one checked rewrite", function()
    local _, report = rewriting.gives("Tanh(Mul(Relu(x), 0.5))", halve(0.5), HALVING)
    assert.same({ 1, 0, 0, 0 }, counts(report.rules.halve))
  end)

  it("leaves the graph as it was for one that differs", function()
    local model, report = rewriting.rewrite(halve(0.51), HALVING)
    assert.same({ 0, 0, 1, 0 }, counts(report.rules.halve))
    assert.matches('"h" differs', report.rules.halve.rejections[1].text)
    assert.equal(report.rules.halve.rejections[1].text, report.notes[1].text)
    assert.equal("Tanh(Div(Relu(x), 2))", rewriting.formula(model.graph))
    assert.equal(3, model.node_count)
  end)

  it("trusts the pass when checks are off", function()
    local _, report = rewriting.rewrite(halve(0.51), HALVING, { check = false })
    assert.same({ 1, 1, 0, 0 }, counts(report.rules.halve))
  end)

  it("computes both values from what they share", function()
    local pass = [[function pass.p(model)
      replace_checked(model.graph:value "again", model.graph:value "r")
      replace_checked(model.graph:value "both", model.graph:value "x")
    end]]
    local graph = "g (float[N] x) => (y) { r = Relu(x)  n = Neg(x)  s = Relu(n)  both = Sub(r, s)  "
      .. "again = Max(x, r)  y = Mul(both, again) }"
    local _, report = rewriting.gives("Mul(x, Relu(x))", pass, graph)
    assert.same({ 2, 0, 0, 0 }, counts(report.rules.p))
  end)

  it("counts a pass's other edits as trusted", function()
    local pass = halve(0.5):gsub("end$",
                                 'for y in model:nodes("Tanh") do y:set_input(1, model.graph.inputs[1]) end end')
    assert.same({ 2, 1, 0, 0 }, counts(select(2, rewriting.rewrite(pass, HALVING)).rules.halve))
  end)

  it("belongs in a pass", function()
    local rule = "function rule.r(x) need(function(m) return replace_checked(m.x, m.x) end) return Relu(x), x end"
    assert.error_matches(function() rewriting.rewrite(rule, HALVING) end, "replace_checked belongs in a pass")
  end)
end)

describe("the opset upgrade", function()
  local OLD = "g (float[2,3,4] x) => (y) { s = Softmax <axis = 1> (x)  y = ReduceSum <axes = [1]> (s) }"

  it("checks each node that it converts", function()
    local report = mf.rewrite(support.model(OLD, 11), { opset = 18 })
    assert.same({ 3, 1, 0, 0 }, counts(report.rules.upgrade_opset)) -- the new version number is the trusted edit
  end)

  it("stops at a conversion that changes the results", function()
    local careless = [[function pass.careless(model)
      model:set_opset("", 13)
      for node in model:nodes("Softmax") do convert_checked(node, 11, function() node:set_attr("axis", 1) end) end
    end]]
    assert.error_matches(function() rewriting.rewrite(careless, OLD, { opset = 11 }) end,
      'converting Softmax "s" from opset 11 would change its results')
  end)
end)

describe("trust_if_unchecked", function()
  local function drop(pattern)
    return ('function rule.r(x) trust_if_unchecked "so" return %s, x end'):format(pattern)
  end
  local function outcome(pattern, node)
    local graph = "g (float[N] x) => (y) { a = " .. node .. "(x)  y = Tanh(a) }"
    return counts(select(2, rewriting.rewrite(drop(pattern), graph)).rules.r)
  end

  it("checks what it can", function()
    assert.same({ 1, 0, 0, 0 }, outcome("Identity(x)", "Identity"))
    assert.same({ 0, 0, 1, 0 }, outcome("Relu(x)", "Relu"))
  end)

  it("trusts the rest", function()
    assert.same({ 1, 1, 0, 0 }, outcome('domain("com.acme").Copy(x)', "com.acme.Copy"))
  end)
end)
