local mf = require "moonfuse"
local support = require "support"
local ops, raises = support.ops, support.raises

local function model()
  return support.model "g (float[n] x) => (float[n] y) { a = Neg(x)  b = Neg(a)  y = Relu(b) }"
end

local RIGHT = "function rule.twice(x) return -(-x), x end"
local WRONG = "function rule.once(x) return Relu(x), x end"

describe("running a model", function()
  it("gives outputs by name, which outlast the next run and follow edits", function()
    local m, feeds = model(), { x = mf.tensor { -1.0, 2 } }
    local first = m:run(feeds).y
    m.graph:set_output(1, m.graph:value "a")
    assert.same({ 1, -2 }, m:run(feeds, { threads = 1 }).y:totable())
    assert.same({ 0, 2 }, first:totable())
  end)

  it("samples inputs", function()
    assert.same({ 7 }, model():sample({ sizes = { n = 7 } }).x.shape)
  end)

  it("shows its plan", function()
    local m = model()
    local plan = m:plan()
    assert.same({ 1, "region", 3 }, { #plan, plan[1].scheduler, #plan[1].nodes })
    assert.equal(m.graph:node "a", plan[1].nodes[1])
    assert.is_string(plan[1].refusals.expression)
  end)

  it("names a bad input", function()
    local m = model()
    raises('"x"', m.run, m, {})
    raises('"x" must be a tensor', m.run, m, { x = { 1 } })
    raises("go by name", m.run, m, { mf.tensor { 1.0 } })
  end)
end)

describe("an engine", function()
  it("rewrites in place and reports", function()
    local m = model()
    local negation = m.graph:node "a"
    m:run(m:sample())
    local report = mf.rewrite(m, { builtin = false, rules = { { text = RIGHT, name = "mine.lua" }, { text = WRONG } } })
    assert.equal("Relu", ops(m))
    assert.is_true(negation.removed)
    assert.equal(1, #m:plan()[1].nodes)
    assert.same({ before = 3, after = 1 }, report.nodes)
    local twice, once = report.rules.twice, report.rules.once
    assert.same({ 1, 0, "mine.lua", 1 }, { twice.applied, twice.rejected, twice.file, twice.line })
    assert.same({ 0, { "y" } }, { once.applied, once.rejections[1].nodes })
  end)

  it("comes to an end where an output is constant", function()
    local m = support.model("g (float[2, 3] x) => (int64[1, 2] y) { s = Shape(x)  y = Unsqueeze <axes = [0]> (s) }", 11)
    mf.rewrite(m)
    assert.equal("Identity", ops(m))
    assert.same({ { 2, 3 } }, m:run(m:sample()).y:totable())
  end)

  it("applies a wrong rule only without the check", function()
    local m = model()
    mf.rewrite(m, { builtin = false, rules = { text = WRONG }, check = false, target = "onnx" })
    assert.equal("Neg Neg", ops(m))
  end)

  it("reloads, and keeps the last good rules", function()
    local folder <close> = support.folder()
    local path = support.write(folder.path .. "/rule.lua", WRONG)
    local engine <close> = mf.engine { rules = folder.path, builtin = false }
    support.write(path, RIGHT)
    assert.is_nil(engine:rewrite(model()).rules.twice)
    assert.is_true(engine:reload())
    support.write(path, "\nfunction rule.broken(")
    local reloaded, why = engine:reload()
    assert.is_nil(reloaded)
    assert.matches(path .. ":2:", why, 1, true)
    assert.equal(1, engine:rewrite(model()).rules.twice.applied)
  end)

  it("passes on what rules print, once it is safe to", function()
    local m, lines = model(), {}
    local text = "print('loaded', 1) function rule.r(x) need(function() print 'asked' end, 'no') return -(-x), x end"
    local engine = mf.engine { builtin = false, rules = { text = text }, log = function(line)
      lines[#lines + 1] = line
      if line == "asked" then m:close() end
    end }
    engine:rewrite(m)
    assert.same({ "loaded\t1", "asked" }, { lines[1], lines[2] })
  end)

  it("holds rules to its limits, and out of the caller's state", function()
    local function load(text, limits)
      limits.builtin, limits.rules = false, { text = text, name = "hog.lua" }
      return mf.engine(limits)
    end
    raises("hog.lua:1: the rule ran past its time limit", load, "while true do end", { seconds = 0.2 })
    raises("hog.lua:1: the rule passed its memory limit", load, "local t while true do t = {t} end", { memory = 4e6 })
    raises("hog.lua:1:", load, "os.exit(1)", {})
    raises("hog.lua:1:", load, "require('moonfuse').load 'model.onnx'", {})
  end)

  it("refuses bad options, and use once it is closed", function()
    raises('no option "rule"', mf.rewrite, model(), { rule = "x" })
    raises("absent.lua", mf.engine, { rules = "absent.lua" })
    raises("nowhere", mf.rewrite, model(), { builtin = false, target = "nowhere" })
    local engine = mf.engine { builtin = false }
    engine:close()
    raises("the engine is closed", engine.reload, engine)
  end)
end)
