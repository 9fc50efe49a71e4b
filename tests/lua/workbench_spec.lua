-- verify, bench, suggest, show, draft and test, as the module offers them.
local mf = require "moonfuse"
local support = require "support"

local LAYER = "g (float[n, 4] x) => (y) { a = Neg(x)  b = Tanh(a)  y = Add(b, x) }"

describe("the workbench", function()
  it("says where two models part", function()
    local model, other = support.model(LAYER), support.model((LAYER:gsub("Tanh", "Sin")))
    assert.is_true((mf.verify(model, model, { sizes = { n = 3 } })))
    local agree, outcome = mf.verify(model, other)
    assert.same({ false, "b" }, { agree, outcome.runs[1].parts_at })
  end)

  it("times a model at the given sizes", function()
    local timing = mf.bench(support.model(LAYER), { sizes = { n = 5 }, seconds = 0, threads = 1 })
    assert.same({ "n=5", 1, 1 }, { timing.inputs, timing.threads, #timing.models })
    support.raises('option "threads" is out of range', mf.bench, support.model(LAYER), { threads = -1 })
  end)

  it("drafts a rule that passes its test", function()
    local rule, remark = mf.draft(support.model(LAYER), "x", "y")
    assert.matches("matches 1 time", remark)
    local tested = mf.test { text = rule }
    assert.same({ 0, true }, { tested.failed, tested.generated[1].passed })
  end)

  it("marks the same fusions for a model that was rewritten in memory as for the saved one", function()
    local before = mf.load "tests/cases/exports/llama-dynamo18/model.onnx"
    local after = before:copy()
    mf.rewrite(after)
    local function left_half(other) return mf.show(before, other):match "^[^\n]*(.-)\n\n" end
    assert.matches("Softmax[^\n]*%[rule ", left_half(after))
    assert.equal(left_half(mf.decode(after:bytes())), left_half(after))
  end)

  it("draws no function that has lost its last call", function()
    local model = support.model [[g (float[2] x) => (y) { t = local.F(x)  y = Neg(t) }
      <domain: "local", opset_import: ["" : 18]> F (p) => (q) { q = Relu(p) }]]
    assert.matches("function local.F", mf.show(model))
    model.graph:value("t"):replace_with(model.graph.inputs[1])
    assert.is_nil(mf.show(model):find "function")
  end)
end)
