local mf = require "moonfuse"
local support = require "support"
local ops, raises = support.ops, support.raises

local LAYER = [[
layer (float[batch, seq, 8] x, float[batch, past, 8] cache) => (float[batch, ?, 8] y)
<float[1] half = {0.5}, int64[2] sizes = {3, 4}> {
  [join] all = Concat <axis = 1> (cache, x)
  squared = Mul(all, all)
  scaled = Mul(squared, half)
  clipped = Clip(scaled, , half)
  extent = Shape(clipped)
  y = Softmax(clipped)
}]]

local NESTED = [[
main (bool c, float[2] x) => (float[2] y) {
  doubled = local.Twice(x)
  y = If <then_branch = yes () => (float[2] a) { a = Relu(doubled) },
          else_branch = no () => (float[2] b) { b = Neg(x) }> (c)
}
<domain: "local", opset_import: ["" : 18]>
Twice (p) => (q) { r = Relu(p)  q = Add(r, r) }]]

describe("reading a model", function()
  local model, graph
  before_each(function()
    model = support.model(LAYER)
    graph = model.graph
  end)

  it("gives a value's facts and neighbours", function()
    local all, x = graph:value "all", graph.inputs[1]
    assert.same({ "all", "float32", 3, 1 }, { all.name, all.type, all.rank, all.index })
    assert.equal(all.producer.op, all.op)
    assert.equal(all.shape[1] * all.shape[2] * all.shape[3], all.count)
    assert.equal("float32[batch, seq, 8]", tostring(x):match "^x: (.*)")
    assert.equal(graph:node "join", all.producer)
    assert.equal(graph, all.graph)
    assert.same({ graph:node "squared" }, all.readers)
    assert.same({ true, false, false }, { x.is_input, x.is_output, x.is_constant })
    assert.is_true(graph:value("y").is_output)
    assert.is_nil(x.producer or x.op or x.index or x.tensor or x.number or x.elements)
    assert.same(all.shape, graph:value("extent").elements)
    assert.is_nil(graph:value "missing" or graph:node "missing")
  end)

  it("reads constants", function()
    assert.equal(0.5, graph:value("half").number)
    assert.is_nil(graph:value("sizes").number)
    assert.same({ 3, 4 }, graph:value("sizes").tensor:totable())
    assert.equal("integer", math.type(graph:constant(true).number))
    raises("read-only", function() graph:value("sizes").tensor[1] = 0 end)
  end)

  it("gives a node's ports, and its attributes with their defaults", function()
    local clip = graph:node "clipped"
    assert.same({ graph:value "scaled", false, graph:value "half" }, clip.inputs)
    assert.same({ "Clip", "", true, false }, { clip.op, clip.domain, clip.is_known, clip.removed })
    assert.same({ axis = -1 }, graph:node("y").attrs)
    assert.matches("all = Concat <axis = 1> (cache, x)", tostring(graph:node "join"), 1, true)
  end)

  it("gives the axis map", function()
    local map = graph:node("join"):axes()
    assert.equal("part", map.inputs[1][2].role)
    assert.equal(map.outputs[1][2].label, map.inputs[2][2].label)
    assert.not_equal(map.outputs[1][1].label, map.outputs[1][3].label)
  end)

  it("has one handle for each thing, and allocates nothing to give it again", function()
    local y = graph:value "y"
    local function walk() return y.producer.graph.model, y.name, y.type, y.producer.op end
    walk()
    collectgarbage "stop"
    walk()
    local before = collectgarbage "count"
    for _ = 1, 1000 do walk() end
    local after = collectgarbage "count"
    collectgarbage "restart"
    assert.equal(before, after)
    assert.is_true(({ [y] = true })[graph.outputs[1]])
    assert.same({ "value", "node", "graph", "model", "dim" },
      { mf.type(y), mf.type(y.producer), mf.type(graph), mf.type(model), mf.type(y.shape[1]) })
    assert.is_nil(mf.type(io.stdout))
  end)

  it("refuses a misspelt field, an assignment and the wrong object", function()
    raises('a value has no field "shpae"', function() return graph.inputs[1].shpae end)
    raises("cannot be assigned", function() graph.name = "other" end)
    raises("graph expected, got model", graph.nodes, model)
    raises("graph expected, got FILE*", graph.nodes, io.stdout)
  end)

  it("walks nested graphs and functions", function()
    local nested = support.model(NESTED)
    assert.equal("Twice If Relu Add Relu Neg", ops(nested))
    assert.equal("Relu Relu", ops(nested, "Relu"))
    assert.equal("Twice", ops(nested, nil, "local"))
    assert.equal(4, #nested:graphs())
    local choice = nested.graph:node "y"
    local branch = choice.attrs.then_branch
    assert.equal(choice, branch.owner)
    assert.equal(branch, choice.subgraphs[1])
    assert.equal(nested.graph:value "doubled", branch:value "doubled")
    local twice = nested.graph:node("doubled").callee
    assert.same({ twice }, nested.functions)
    assert.same({ "Twice", "local", "Relu Add" }, { twice.name, twice.domain, ops(twice.body) })
    assert.same({ 18, 1 }, { branch:opset(), nested.graph:opset "local", nested.graph:opset "other" })
  end)

  it("evaluates a node of constants, or says why not", function()
    local sizes = graph:value "sizes"
    local product = graph:add("Mul", { sizes, sizes }).producer
    assert.same({ 9, 16 }, product:evaluate()[1]:totable())
    assert.is_nil((product:evaluate(1)))
    assert.same({ nil, 'input "all" is not a constant' }, { graph:node("squared"):evaluate() })
  end)
end)

describe("a symbolic size", function()
  local graph = support.model(LAYER).graph
  local seq, past, total = graph.inputs[1].shape[2], graph.inputs[2].shape[2], graph:value("all").shape[2]

  it("is equal where that is proved", function()
    assert.is_true(total == seq + past and past + seq == total and seq ~= past)
    assert.equal(0, total - past - seq)
    assert.equal(seq, -(-seq))
    assert.equal("size seq", "size " .. seq)
  end)

  it("divides only exactly", function()
    assert.equal(6, 6 * total // (past + seq))
    assert.is_true(seq * 4 % 2 == 0 and seq % 2 ~= 0)
    raises("seq is not proved to be a multiple of 2", function() return seq // 2 end)
    raises("not proved to be a multiple of 0", function() return seq // 0 end)
    raises("not with nil", function() return seq // nil end)
    raises("not with 0.5", function() return 0.5 * seq end)
    raises("seq is not fixed", function() return seq ^ -0.5 end)
  end)

  it("is ordered where that is proved", function()
    assert.is_true(seq <= total and seq < total + 1 and 0 <= seq)
    assert.is_false(seq < total or seq <= past or past <= seq)
  end)

  it("leaves arithmetic with a table to that table", function()
    local expression = setmetatable({}, { __mul = function(a, b) return { a, b } end })
    assert.same({ seq, expression }, seq * expression)
  end)

  it("does not mix with another model's", function()
    local other = support.model(LAYER).graph.inputs[1].shape[2]
    assert.is_false(seq == other)
    raises("different models", function() return seq + other end)
  end)
end)

describe("editing a model", function()
  local model, graph, x
  before_each(function()
    model = support.model "g (float[n, 4] x) => (float[n, 4] y) { a = Relu(x)  b = Neg(a)  y = Softmax(b) }"
    graph, x = model.graph, model.graph.inputs[1]
  end)

  it("adds inferred nodes, and removes what a replacement leaves unread", function()
    local relu = graph:node "a"
    local scaled = graph:add("Mul", { x, graph:constant(2.0) }, nil, { name = "scale" })
    assert.same({ x.shape, "scale" }, { scaled.shape, scaled.producer.name })
    assert.is_true(graph:value("b"):replace_with(scaled))
    assert.equal("Mul Softmax", ops(graph))
    assert.is_true(relu.removed)
    raises('Relu "a" has been removed', function() return relu.op end)
    assert.equal(ops(graph), ops(mf.decode(model:bytes())))
  end)

  it("gives all of a node's outputs", function()
    local left, right = graph:add("Split", { x }, { axis = 1, num_outputs = 2 }, { outputs = { "left", "right" } })
    assert.same({ "left", 2, 2 }, { left.name, right.shape[2], right.index })
    assert.equal(right, left[2])
  end)

  it("imports another domain", function()
    local made = graph:add("Foo", { x }, { k = 2, f = { 1, 0.5 }, s = "text" }, { domain = "com.acme" })
    assert.same({ 1, false }, { graph:opset "com.acme", made.producer.is_known })
    assert.same({ k = 2, f = { 1, 0.5 }, s = "text" }, made.producer.attrs)
  end)

  it("refuses a bad edit and changes nothing", function()
    local before, stranger = model:text { shapes = true }, support.model(LAYER).graph.inputs[1]
    local softmax = graph:node "y"
    raises('no op "Sofmax"; did you mean "Softmax"?', graph.add, graph, "Sofmax", { x })
    raises('no attribute "axes"; did you mean "axis"?', graph.add, graph, "Softmax", { x }, { axes = 1 })
    raises('"axis" takes an integer, not 1.5', graph.add, graph, "Softmax", { x }, { axis = 1.5 })
    raises('takes "axes" as input 2', graph.add, graph, "Unsqueeze", { x }, { axes = { 0 } })
    raises("newer than this model's opset 18", graph.add, graph, "Gelu", { x })
    raises("MatMul", graph.add, graph, "MatMul", { x })
    raises("FastGelu", graph.add, graph, "FastGelu", {}, nil, { domain = "com.microsoft" })
    raises("expected a value, got number", graph.add, graph, "Relu", { 1 })
    raises("another model", graph.add, graph, "Relu", { stranger })
    raises('no option "domian"', graph.add, graph, "Relu", { x }, nil, { domian = "" })
    raises("axis", softmax.set_attr, softmax, "axis", 7)
    raises("Softmax", softmax.set_input, softmax, 1, nil)
    raises("own result", x.replace_with, graph:value "a", graph:value "b")
    raises("own result", softmax.set_input, graph:node "a", 1, graph:value "b")
    raises("still read", softmax.remove, graph:node "a")
    assert.equal(before, model:text { shapes = true })
  end)

  it("infers a node again when it changes", function()
    local sum = graph:add("ReduceSum", { x })
    assert.same({ 1, 1 }, sum.shape)
    sum.producer:set_input(2, graph:constant { 1 })
    assert.same({ x.shape[1], 1 }, sum.shape)
    sum.producer:set_attr("keepdims", false)
    assert.same({ x.shape[1] }, sum.shape)
    sum.producer:set_attr("keepdims", nil)
    assert.equal(2, sum.rank)
    sum.producer:remove()
    assert.same({}, graph.initializers)
  end)

  it("infers again what a change has made wrong", function()
    graph:node("a"):set_input(1, graph:add("Unsqueeze", { x, graph:constant { 0 } }))
    assert.equal(3, graph:value("b").rank)
    graph:value("a"):replace_with(graph:add("Transpose", { x }))
    model:infer()
    assert.same({ 4, x.shape[1] }, graph:value("b").shape)
    assert.equal("Transpose Neg Softmax", ops(graph))
  end)

  it("walks the nodes that it began with, less those removed meanwhile", function()
    local seen = {}
    for node in graph:nodes() do
      seen[#seen + 1] = node.op
      if node.op == "Relu" then graph:value("b"):replace_with(graph:add("Abs", { x })) end
    end
    assert.same({ "Relu", "Softmax" }, seen)
  end)

  it("changes the graph's inputs and outputs", function()
    local bias = graph:add_input("bias", "float32", { "n", 1 })
    assert.equal(x.shape[1], bias.shape[1])
    graph:add_output(graph:value "a")
    graph:set_output(1, graph:add("Add", { x, bias }))
    local outputs = mf.decode(model:bytes()):run { x = mf.tensor { { -1.0, 2, 3, 4 } }, bias = mf.tensor { { 10.0 } } }
    assert.same({ { 9, 12, 13, 14 } }, outputs.y:totable())
    assert.same({ { 0, 2, 3, 4 } }, outputs.a:totable())
  end)

  it("saves an output's new type", function()
    graph:set_output(1, graph:add("Shape", { x }))
    assert.matches("=> (int64[2] y)", mf.decode(model:bytes()):text(), 1, true)
  end)

  it("copies a value that cannot take an output's name", function()
    graph:value("y"):replace_with(x)
    assert.same({ "Identity", true }, { ops(graph), graph.outputs[1].producer.is_known })
  end)

  it("inlines a call, and drops the function with its last one", function()
    local nested = support.model(NESTED)
    local body = nested.functions[1].body
    local copies = nested.graph:node("doubled"):inline()
    assert.same({ "Add", { 2 } }, { copies[2].op, copies[2].outputs[1].shape })
    nested:infer()
    assert.equal("Relu Add If Relu Neg", ops(nested))
    raises("has been removed", function() return body.name end)
  end)

  it("keeps scopes apart and calls finite", function()
    local nested = support.model(NESTED)
    local inner = nested.graph:node("y").subgraphs[1].outputs[1]
    raises("not in scope", nested.graph.add, nested.graph, "Relu", { inner })
    local body = nested.functions[1].body
    raises("inside a function", body.add, body, "Twice", body.inputs, nil, { domain = "local" })
    raises("is a graph", inner.producer.set_attr, nested.graph:node "y", "then_branch", nil)
  end)

  it("moves to another opset, with its functions", function()
    local nested = support.model(NESTED)
    nested:set_opset("", 23)
    assert.same({ 23, 23 }, { nested.graph:opset(), nested.functions[1].body:opset() })
    assert.same({ 2 }, nested.graph:value("doubled").shape)
    assert.is_true(nested.graph:add("Gelu", { nested.graph.inputs[2] }).producer.is_known)
  end)
end)

describe("a model's life", function()
  it("goes through a file and through text", function()
    local folder <close> = support.folder()
    local model, path = support.model(LAYER), folder.path .. "/modèle.onnx"
    model:save(path)
    assert.equal(model:text(), mf.load(path):text())
    assert.equal(model:text(), mf.parse(tostring(model)):text())
    raises("absent.onnx", mf.load, folder.path .. "/absent.onnx")
    raises("mine.txt:2:", mf.parse, "\n?", "mine.txt")
  end)

  it("lasts as long as any handle", function()
    local half = support.model(LAYER).graph:value("half").tensor
    local value = support.model(LAYER).graph:value "all"
    collectgarbage()
    collectgarbage()
    assert.same({ 0.5, "Concat" }, { half[1], value.producer.op })
  end)

  it("ends when it is closed", function()
    local model = support.model(LAYER)
    local graph, walk = model.graph, model:nodes()
    local size, half = graph.inputs[1].shape[1], graph:value("half").tensor
    model:close()
    model:close()
    for _, use in ipairs { walk, function() return graph.name end, function() return half[1] end,
      function() return size + 1 end, function() return model:bytes() end } do
      raises("the model is closed", use)
    end
    assert.matches("closed", mf.inspect { graph })
  end)
end)
