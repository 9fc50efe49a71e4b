local mf = require "moonfuse"
local raises = require("support").raises

-- Attention by its definition. adjust(score, query, key) gives the score that softmax sees.
local function plainly(q, k, v, scale, adjust)
  local y = mf.zeros { 1, q.shape[2], q.shape[3], v.shape[4] }
  for h, queries in ipairs(q[1]) do
    local group = (h - 1) // (q.shape[2] // k.shape[2]) + 1
    for i, query in ipairs(queries) do
      local weights, total = {}, 0
      for j, key in ipairs(k[1][group]) do
        local score = 0
        for d = 1, #query do score = score + query[d] * key[d] end
        weights[j] = math.exp(adjust and adjust(score * scale, i, j) or score * scale)
        total = total + weights[j]
      end
      local row = y[1][h][i]
      for j, value in ipairs(v[1][group]) do
        for d = 1, #value do row[d] = row[d] + value[d] * weights[j] / total end
      end
    end
  end
  return y
end

local function agree(expected, found) assert(mf.compare(expected, found, { absolute = 1e-5 })) end

describe("sdpa", function()
  local q = mf.random({ 1, 4, 3, 4 }, nil, 1)
  local k, v = mf.random({ 1, 2, 5, 4 }, nil, 2), mf.random({ 1, 2, 5, 6 }, nil, 3)

  it("takes score and keep functions, whose positions count from 0 and end together", function()
    local slopes = mf.tensor { 0.5, 0.25, 0.125, 1 }
    local function adjust(s, i, j) return (j <= i + 2 and j ~= 2) and s + 0.25 * (j - i - 2) or -math.huge end
    local y = mf.sdpa {
      q = q, k = k, v = v,
      score = function(s, _, h, i, j) return s + mf.element(slopes, 0 * h + 1) * (j - i) end,
      keep = function(_, _, i, j) return j:le(i) & ~j:eq(1) end,
    }
    agree(plainly(q, k, v, 0.5, adjust), y)
  end)

  it("takes sinks, and weights in place of the softmax", function()
    local zero, one = mf.zeros { 1, 1, 1, 1 }, mf.tensor { { { { 6.0 } } } }
    agree(mf.tensor { { { { 3.0 } } } }, mf.sdpa { q = zero, k = zero, v = one, sinks = mf.tensor { 0.0 } })
    local function weights(s) return s:sigmoid() + 2 end
    agree(mf.tensor { { { { 15.0 } } } }, mf.sdpa { q = zero, k = zero, v = one, weights = weights })
  end)

  it("says how terms are compared", function()
    raises("a:le(b)", function() mf.sdpa { q = q, k = k, v = v, keep = function(_, _, i, j) return j <= i end } end)
    raises("a:eq(b)", function() mf.sdpa { q = q, k = k, v = v, keep = function(_, _, i, j) return j == i end } end)
    raises("not a nil", function() mf.sdpa { q = q, k = k, v = v, keep = function() end } end)
  end)

  it("groups heads and scales by the head size, on any threads", function()
    for _, threads in ipairs { 0, 1, 3 } do
      agree(plainly(q, k, v, 0.5), mf.sdpa { q = q, k = k, v = v, threads = threads })
    end
  end)

  it("aligns a causal mask with the last key, unless it has an offset", function()
    agree(plainly(q, k, v, 0.5, function(s, i, j) return j <= i + 2 and s or -math.huge end),
      mf.sdpa { q = q, k = k, v = v, causal = true })
    agree(plainly(q, k, v, 0.5, function(s, i, j) return j <= i and j > i - 2 and s or -math.huge end),
      mf.sdpa { q = q, k = k, v = v, causal = true, offset = 0, window = 2 })
  end)

  it("caps and masks the scores", function()
    local function tanh(x) return 1 - 2 / (math.exp(2 * x) + 1) end
    agree(plainly(q, k, v, 2, function(s, _, j) return j == 2 and -1 or 3 * tanh(s / 3) end),
      mf.sdpa { q = q, k = k, v = v, scale = 2, softcap = 3, mask_fill = -1,
        mask = mf.tensor { true, false, true, true, true } })
    local nothing = mf.tensor { false }
    agree(mf.zeros { 1, 4, 3, 6 }, mf.sdpa { q = q, k = k, v = v, mask = nothing, dead_row = "zero" })
    agree(mf.tensor(0 / 0, nil, { 1, 4, 3, 6 }), mf.sdpa { q = q, k = k, v = v, mask = nothing })
  end)

  it("gives the other outputs, and appends to a cache in place", function()
    local cache = mf.concat({ k:slice(2, 1, 3), mf.zeros { 1, 2, 2, 4 } }, 2)
    local y, logsumexp, keys, values = mf.sdpa { q = q, k = k:slice(2, 4), v = v:slice(2, 4), scale = 0,
      past_key = cache:slice(2, 1, 3), past_value = v:slice(2, 1, 3), present_key = cache, logsumexp = true }
    agree(plainly(q, k, v, 0), y)
    agree(mf.tensor(math.log(5), nil, { 1, 4, 3 }), logsumexp)
    assert.equal(cache, keys)
    agree(k, cache)
    agree(v, values)
  end)

  it("refuses bad arguments", function()
    raises('no option "casual"', mf.sdpa, { q = q, k = k, v = v, casual = true })
    raises('"k" must be a tensor', mf.sdpa, { q = q, k = {}, v = v })
    raises("nan, zero, runtime", mf.sdpa, { q = q, k = k, v = v, dead_row = "none" })
    raises("[1,2,5,6]", mf.sdpa, { q = q, k = v, v = v })
    raises("[1]", mf.sdpa, { q = q, k = k, v = v, y = mf.zeros { 1 } })
    raises("threads", mf.sdpa, { q = q, k = k, v = v, threads = -1 })
    assert.has_error(function() mf.sdpa {} end)
  end)
end)

describe("multihead_attention", function()
  local stacked = mf.random({ 1, 5, 2, 3, 4 }, nil, 4)
  local function part(i) return stacked:slice(3, i, i):reshape { 1, 5, 2, 4 } end
  local function heads(i) return part(i):transpose { 0, 2, 1, 3 } end
  local function merged(y) return y:transpose({ 0, 2, 1, 3 }):reshape { 1, 5, 8 } end

  it("takes its inputs stacked or apart", function()
    local expected = merged(plainly(heads(1), heads(2), heads(3), 0.5))
    agree(expected, mf.multihead_attention { stacked_query_key_value = stacked })
    local output, keys = mf.multihead_attention { head_count = 2, present_key = true,
      query = merged(heads(1)), key = merged(heads(2)), value = merged(heads(3)) }
    agree(expected, output)
    agree(heads(2), keys)
  end)

  it("masks by length and adds a position bias", function()
    local bias = mf.random({ 1, 1, 5, 5 }, nil, 5)
    local function adjust(s, i, j) return s + bias[1][1][i][j] + (j > 3 and -2 or 0) end
    agree(merged(plainly(heads(1), heads(2), heads(3), 1, adjust)),
      mf.multihead_attention { stacked_query_key_value = stacked, scale = 1, relative_position_bias = bias,
        mask = mf.tensor({ 3 }, "int32"), mask_type = "key_length", mask_filter_value = -2 })
  end)
end)
