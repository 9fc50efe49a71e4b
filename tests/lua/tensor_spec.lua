local mf = require "moonfuse"
local raises = require("support").raises

describe("a tensor", function()
  local function grid() return mf.tensor({ 1, 2, 3, 4, 5, 6 }, "int32", { 2, 3 }) end

  it("takes its type and shape from its elements, unless they are given", function()
    local t = mf.tensor { { 1, 2.5 }, { 3, 4 } }
    assert.same({ "float32", { 2, 2 }, 2, 4, 2 }, { t.type, t.shape, t.rank, t.count, #t })
    assert.same({ "int64", "bool" }, { mf.tensor(3).type, mf.tensor({ true }).type })
    assert.equal(math.maxinteger, mf.tensor(math.maxinteger):totable())
    assert.same({ { 7, 7 } }, mf.tensor(7, "float16", { 1, 2 }):totable())
    assert.same({ 2, 0 }, mf.tensor({ {}, {} }).shape)
    assert.same({ 0, 0 }, mf.zeros({ 2 }, "int8"):totable())
  end)

  it("refuses what it cannot hold", function()
    local endless = {}
    endless[1] = endless
    raises("must all have 2 items", mf.tensor, { { 1, 2 }, { 3 } })
    raises("not a string", mf.tensor, { "1" })
    raises("int8 cannot hold 200", mf.tensor, { 200 }, "int8")
    raises("int64 cannot hold 0.5", mf.tensor, { 0.5 }, "int64")
    raises('"float" is no element type', mf.tensor, 1, "float")
    raises("at most 12 axes", mf.tensor, endless)
    raises("cannot reshape int64[3] to [2,2]", mf.tensor, { 1, 2, 3 }, nil, { 2, 2 })
    raises("negative", mf.zeros, { -1 })
    raises("too large", mf.zeros, { 1 << 40, 1 << 40 })
    raises("cannot hold string", mf.zeros, { 1 }, "string")
  end)

  it("is indexed from 1 and from the end", function()
    local t = grid()
    t[2][-1] = 60
    assert.same({ 2, 60, 4 }, { t[1][2], t[2][3], t[-1][1] })
    assert.is_nil(t[3])
    raises("no position 0", function() return t[0] end)
    raises("no position 4", function() t[1][4] = 0 end)
    raises("only single elements", function() t[1] = 0 end)
  end)

  it("shares its memory with its views, which keep it alive", function()
    local t = grid()
    local column = t:transpose():slice(0, 2, 2):slice(1, 1)
    t:reshape({ -1 })[5] = 50
    t:copy()[1][2] = 0
    t = nil -- luacheck: ignore
    collectgarbage()
    assert.same({ { 2, 50 } }, column:totable())
    assert.same({ 1, 4, 2, 5, 3, 6 }, grid():transpose({ 1, 0 }):reshape({ 6 }):totable())
    assert.same({ { 2, 3 }, { 5, 6 } }, grid():slice(-1, -2):totable())
    assert.same({ 2, 0 }, grid():slice(1, 4).shape)
    raises("twice", column.transpose, column, { 0, 0 })
    raises("no axis 2", column.slice, column, 2, 1)
    raises("no positions 1 to 3", column.slice, column, 1, 1, 3)
  end)

  it("is cast, joined and turned into bytes", function()
    assert.same({ 1, -2 }, mf.tensor({ 1.9, -2.9 }):cast("int8"):totable())
    assert.same({ { 1, 2, 3, 3 }, { 4, 5, 6, 6 } }, mf.concat({ grid(), grid():slice(1, 3) }, -1):totable())
    raises("cannot join int32[2,3] and int32[3,2]", mf.concat, { grid(), grid():transpose() }, 0)
    assert.equal(string.pack("<i4i4", 1, 4), grid():transpose()[1]:bytes())
    assert.same({ -1, 2, 7 }, mf.from_bytes("\x2f\x07", "int4", { 3 }):totable())
    raises("packed", mf.concat, { mf.zeros({ 2 }, "int4") }, 0)
    raises("takes 8 bytes, not 3", mf.from_bytes, "abc", "float32", { 2 })
  end)

  it("is drawn from the standard normal distribution by a seed", function()
    local t, sum, squares = mf.random({ 10000 }, "float64", 1), 0, 0
    for _, x in ipairs(t) do
      sum, squares = sum + x, squares + x * x
    end
    assert.near(0, sum / #t, 0.05)
    assert.near(1, squares / #t, 0.05)
    assert.equal(t:bytes(), mf.random({ 10000 }, "float64", 1):bytes())
    assert.not_equal(t[1], mf.random({ 1 }, "float64", 2)[1])
  end)

  it("is compared within a tolerance", function()
    local a, b = mf.tensor { 1.0, 0 / 0 }, mf.tensor { 1.1, 0 / 0 }
    assert.is_true(mf.compare(a, a) and mf.compare(a, b, { absolute = 0.2 }))
    local agree, why = mf.compare(a, b)
    assert.is_false(agree)
    assert.matches("1 of 2", why)
  end)

  it("prints whole, or its edges", function()
    assert.equal("int32[2,3]\n{{1, 2, 3},\n {4, 5, 6}}", tostring(grid()))
    assert.equal("float32[] 0.5", tostring(mf.tensor(0.5)))
    assert.equal("float32[1000] {0, 0, 0, ..., 0, 0, 0}", tostring(mf.zeros { 1000 }))
    assert.is_true(#tostring(mf.zeros { 6, 6, 6, 6, 6, 6 }) < 3000)
  end)

  it("counts as Lua's memory", function()
    collectgarbage()
    local before = collectgarbage "count"
    local t = mf.zeros { 1 << 20 }
    assert.is_true(collectgarbage "count" - before >= t.count * 4 / 1024)
  end)
end)
