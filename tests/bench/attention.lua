-- Times causal attention from Lua: moonfuse lua tests/bench/attention.lua [THREADS [HEADS TOKENS HEAD_SIZE]]
local mf = require "moonfuse"

local function argument(position, default) return math.tointeger(tonumber(arg[position] or default)) end
local threads, heads, tokens, size = argument(1, 1), argument(2, 12), argument(3, 1024), argument(4, 64)

local shape = { 1, heads, tokens, size }
local q, k, v = mf.random(shape, "float32", 1), mf.random(shape, "float32", 2), mf.random(shape, "float32", 3)
local times = {}
for run = 1, 31 do
  local start = mf.clock()
  mf.sdpa { q = q, k = k, v = v, causal = true, threads = threads }
  times[run] = (mf.clock() - start) * 1e3
end
table.sort(times)
print(("causal, %d heads, %d tokens, head size %d, %d thread(s): best %.2f ms, median %.2f ms"):format(
  heads, tokens, size, threads, times[1], times[#times // 2 + 1]))
