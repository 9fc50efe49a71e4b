-- Loading: errors, folders, modules and reloading.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"
local raises, write = support.raises, support.write

local RELU = "g (float[n] x) => (y) { y = Relu(x) }"

describe("a mistake is an error at load, with file and line:", function()
  local IN_A_RULE = {
    ["return Rellu(x), x"] = "there is no op Rellu; did you mean",
    ["return FastGelu(x), x"] = "did you mean ms.FastGelu?",
    ["return ms.FastGlu(x), x"] = "there is no op ms.FastGlu; did you mean",
    ["return Relu(x), fused.SPDA(x)"] = "there is no op fused.SPDA",
    ["return Softmax(x, {axes = 1}), x"] = 'Softmax has no attribute "axes"; did you mean',
    ['return Relu(x), Softmax(x, {axis = "last"})'] = "axis",
    ['return Relu(x), Cast(x, {to = "flaot32"})'] = "flaot32",
    ['return Cast(x, {to = "flaot32"}), x'] = "flaot32",
    ["return Cast(x), x"] = 'Cast needs its attribute "to"',
    ["return Relu(x, x), x"] = "Relu takes at most 1",
    ["return MatMul(x), x"] = "MatMul takes at least 2",
    ["return Softmax({axis = 1}, x), x"] = "attributes come last",
    ["return Relu(x), x + z"] = "z is not a parameter of rule r",
    ["return Relu(x) + z, x"] = "z is not a parameter of rule r",
    ["return Relu(x)[2], x"] = "Relu has no output 2",
    ["return x[1], x"] = "only an op has outputs",
    ["if x < 1 then return Relu(x), x end"] = "use need(",
    ["if x.rank == 2 then return Relu(x), x end"] = "use need(",
    ['return Relu(x "b (h"), x'] = 'a ")" is missing',
    ['return Relu(x "a -> a"), x'] = "only view(",
    ['return view(x, "a b"), x'] = 'a view needs "->"',
    ['return view(x, "a b -> a"), x'] = "b is missing on the right",
    ['return Relu(x), view(x, "a -> a g")'] = "nothing gives the size of g",
    ['return Relu(x), view(x, "a -> a", {h = 2})'] = "no size named h",
    ["return Relu(x), view(x)"] = "needs a notation",
    ["return Expand(x, shape{1}), x"] = "belongs in a replacement",
    ["return Relu(x), Expand(x, shape{n})"] = "n is not a parameter",
    ["return x * scalar(2), x"] = "scalar takes one of the rule's parameters",
    ["return x * (1 | 2.5), x"] = "number",
    ["return Relu, x"] = "a pattern has to end in an op",
    ["return Relu(x), Abs(Relu)"] = "did you forget to call it?",
    ["return Relu(x), constant(1, 'flaot')"] = "flaot",
    ["need(true) return Relu(x), x"] = "need takes a function",
    ["tolerance(-1) return Relu(x), x"] = "tolerance takes a number",
    ["trust() return Relu(x), x"] = "trust takes the reason",
    ["return Relu(scaler(x)), x"] = "did you mean",
    ["return Relu(x)"] = "must return a pattern and its replacement",
    ["return x, Relu(x)"] = "a pattern has to end in an op",
    ["return {Sin(x), Cos(x)}, x"] = "matches 2 results",
    ["return Relu(x), {x, x}"] = "result",
    ["return Relu(x), 'x'"] = "string",
    ["return Relu(x) x"] = "expected",
  }
  for body, message in pairs(IN_A_RULE) do
    it(body, function()
      local loaded, why = pcall(rewriting.engine, "\nfunction rule.r(x) " .. body .. " end")
      assert.is_false(loaded)
      assert.matches("mine.lua:2: ", why, 1, true)
      assert.matches(message, why, 1, true)
    end)
  end

  local IN_A_FILE = {
    ["function rule.r(x, z) return Relu(x), z end"] = "does not bind its variable z",
    ["function rule:r(x) return Relu(x), x end"] = "with a dot, not a colon",
    ["function rule.r(x) need(x.rank == 2) end"] = "in that function m.x.rank",
    ["function rule.r(x) return Relu(x 'a, b'), x end"] = "separated by spaces",
    ["function rule.r(x, z) return {Relu(x), Relu(z)}, {x, z} end"] = "result 2 of the pattern shares nothing",
    ["function rule.r(a, b) return Max(many(a), many(b)), 0 end"] = "only one many",
    ["function rule.r(...) end"] = "use many(xs)",
    ["rule.r = 1"] = "rule.r must be a function",
    ["for _ = 1, 2 do function rule.r(x) return Relu(x), x end end"] = "rule r is already defined at mine.lua:2",
    ['stage "rase"'] = 'there is no stage "rase"; did you mean',
    ["target(1)"] = "target takes names",
    ['need(print, "why")'] = "need belongs in the body of a rule",
    ["function op.F(x) return Rellu(x) end"] = "there is no op Rellu",
    ["function op.F(x) end"] = "op F returns nothing",
    ["function op.SDPA(x) return x end"] = "fused.SDPA is built in",
    ["function op.F(x) return -x end function rule.r(x) return -x, fused.F(x, x) end"] = "F takes at most 1",
    ["function op.F(x) return -x end function rule.r(x) return -x, fused.F(x, {a = 1}) end"] = 'no attribute "a"',
    ["function op.F(x) return -x end function rule.r(x) return -x, fused.F(x)[2] end"] = "F has no output 2",
    ['require "absent"'] = 'there is no module "absent"',
    ['require "../secret"'] = "words joined by dots",
    ['example.absent {before = ""}'] = "there is no rule absent",
  }
  for text, message in pairs(IN_A_FILE) do
    it(text, function()
      local loaded, why = pcall(rewriting.engine, "\n" .. text)
      assert.is_false(loaded)
      assert.matches("mine.lua:2: ", why, 1, true)
      assert.matches(message, why, 1, true)
    end)
  end
end)

describe("rule files", function()
  local function turning(to, name)
    return ('function rule.%s(x) trust "a marker" return Relu(x), %s(x) end'):format(name or "to_" .. to, to)
  end
  local function ends_as(engine)
    local model = support.model(RELU)
    engine:rewrite(model)
    return support.ops(model)
  end
  local function folder_of(files)
    local folder = support.folder()
    for path, text in pairs(files) do
      os.execute("mkdir -p " .. support.quote((folder.path .. "/" .. path):match "(.*)/"))
      write(folder.path .. "/" .. path, text)
    end
    return folder
  end

  it("load from a folder in path order, and from a list in its order", function()
    local folder <close> = folder_of { ["b.lua"] = turning "Cos", ["a/z.lua"] = turning "Sin", ["notes.txt"] = "(" }
    assert.equal("Sin", ends_as(mf.engine { rules = folder.path, builtin = false }))
    assert.equal("Cos", ends_as(mf.engine { rules = { folder.path .. "/b.lua", folder.path }, builtin = false }))
  end)

  it("load as editors save them", function()
    local folder <close> = folder_of { ["règle 1.lua"] = "\xEF\xBB\xBF-- größer\r\n" .. turning "Sin" .. "\r\n" }
    assert.equal("Sin", ends_as(mf.engine { rules = folder.path .. "/", builtin = false }))
    local path = write(folder.path .. "/règle 1.lua", "\xEF\xBB\xBF--\r\n\r\nstage 'x'\r\n")
    raises(path .. ":3: ", mf.engine, { rules = path })
  end)

  it("have their own globals, and share their ops", function()
    local folder <close> = folder_of {
      ["a.lua"] = "shared = 1  function rule.r(x) return Relu(x), fused.Ramp(x) end",
      ["b.lua"] = "assert(rawget(_ENV, 'shared') == nil)  function op.Ramp(x) return Max(x, 0) end",
    }
    assert.matches("^Ramp", ends_as(mf.engine { rules = folder.path, builtin = false }))
  end)

  it("require modules beside or above them, once, or built in", function()
    local folder <close> = folder_of {
      ["helpers/pick.lua"] = turning("Tan", "once") .. " return {}",
      ["a/one.lua"] = 'require("helpers.pick").seen = true  assert(require("norm.parts").mean)',
      ["b.lua"] = 'assert(require("helpers.pick").seen)',
    }
    assert.equal("Tan", ends_as(mf.engine { rules = folder.path, builtin = false }))
    raises('there is no module "helpers.pick"', mf.engine, { rules = folder.path .. "/a" })
    write(folder.path .. "/helpers/pick.lua", 'require "b"')
    raises("requires itself", mf.engine, { rules = folder.path })
  end)

  it("reload with their modules, their ops and the folder's new files", function()
    local folder <close> = folder_of {
      ["rules.lua"] = [[local floor = require "floor"
        function op.Ramp(x) return Max(x, floor) end  function rule.r(x) return Relu(x), fused.Ramp(x) end]],
      ["floor.lua"] = "return 0",
    }
    local engine <close> = mf.engine { rules = folder.path, builtin = false }
    assert.matches("^Ramp", ends_as(engine))
    write(folder.path .. "/floor.lua", "return 1")
    assert.is_true(engine:reload())
    assert.equal("Relu", ends_as(engine)) -- the verdict on the old body is not taken for the new one's
    write(folder.path .. "/first.lua", turning "Sin")
    assert.is_true(engine:reload())
    assert.equal("Sin", ends_as(engine))
  end)

  it("leave a model that outlives them whole", function()
    local model =
      rewriting.rewrite("function op.Ramp(x) return Max(x, 0) end function rule.r(x) return Relu(x), fused.Ramp(x) end",
                        RELU)
    collectgarbage()
    local lower = "function op.Ramp(x) return Max(x, 0) end function rule.r(x) return fused.Ramp(x), Clip(x, 0) end"
    assert.equal(1, rewriting.engine(lower):rewrite(model).rules.r.applied)
    assert.equal("Clip", support.ops(mf.decode(model:bytes())))
  end)

  it("are those of docs/rules.md, all of which load", function()
    local count = 0
    for text in support.read("docs/rules.md"):gmatch "```lua\n(.-)```" do
      count = count + 1
      rewriting.engine(text):close()
    end
    assert.is_true(count >= 5)
  end)
end)
