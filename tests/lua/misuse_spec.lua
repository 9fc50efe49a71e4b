-- Whatever Lua does with the API, each call must work or raise, and the model must stay sound.
local mf = require "moonfuse"
local misuse = require "misuse"
local support = require "support"

local MODEL = [[
main (bool c, float[n, 4] x, float[4, 4] w) => (float[n, 4] y, float[?, ?] z)
<int64[2] sizes = {-1, 2}, float[1] half = {0.5}> {
  doubled = local.Twice(x)
  product = MatMul(doubled, w)
  flipped = Transpose <perm = [1, 0]> (product)
  z = Reshape(flipped, sizes)
  one = Constant <value = float {1}> ()
  scaled = Clip(product, half, one)
  y = If <then_branch = yes () => (float[n, 4] a) { t = Relu(doubled)  a = Softmax(t) },
          else_branch = no () => (float[n, 4] b) { b = Neg(scaled) }> (c)
}
<domain: "local", opset_import: ["" : 18]>
Twice (p) => (q) { r = Relu(p)  q = Add(r, r) }]]

local SEEDS = tonumber(os.getenv "MOONFUSE_SEEDS" or 200)

-- An unknown node may be edited freely, and saving then says that it is not valid.
local function assert_sound(model, seed)
  local saved, bytes = pcall(model.bytes, model)
  if not saved then return assert.matches("the model would not be valid", bytes) end
  local loaded, why = pcall(mf.decode, bytes)
  if not loaded then error(("seed %d: %s\n%s"):format(seed, why, model:text())) end
end

describe("the API, called at random", function()
  it("leaves a model that loads again, if it can be saved", function()
    local succeeded = 0
    for seed = 1, SEEDS do
      local model <close> = support.model(MODEL)
      succeeded = succeeded + misuse(model, seed)
      assert_sound(model, seed)
    end
    assert.is_true(succeeded > 20 * SEEDS)
  end)

  it("leaves a model that the rules after a pass can work on", function()
    local engine <close> = mf.engine { rules = { text = ([[
      local misuse, seed = (function() %s end)(), 0
      local done = {}
      stage "cleanup"
      function pass.misuse(model)
        if done[model] then return end
        done[model], seed = true, seed + 1
        misuse(model, seed)
      end]]):format(support.read "tests/lua/misuse.lua") } }
    local edits = 0
    for seed = 1, SEEDS do
      local model <close> = support.model(MODEL)
      edits = edits + engine:rewrite(model).rules.misuse.applied
      assert_sound(model, seed)
    end
    assert.is_true(edits > 5 * SEEDS)
  end)
end)
