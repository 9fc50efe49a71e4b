-- Terms are tables that a rule can write to. Whatever it writes, C answers with an error or a valid model.
local mf = require "moonfuse"
local rewriting = require "rewriting"
local support = require "support"

local GRAPH = [[g (float[n, 6] x, float[n, 6] z) => (y, b) <float c = {2}, int64[3] to = {0, 2, 3}> {
  s = Mul(x, c)  r = Reshape(s, to)  a, b = Split <axis = 1, num_outputs = 2> (r)  k = Clip(a)
    y = Concat <axis = 1> (k, a, a)
}]]

-- Each seed changes a few fields of a rule that has terms of every kind: before it is read, or in a match.
local RULE = [[
local state = %d
local function pick(list)
  state = state * 6364136223846793005 + 1442695040888963407
  return list[(state >> 33) %% #list + 1]
end

local KINDS = {"variable", "list", "op", "output", "either", "optional", "scalar", "many", "guard", "shaped", "view",
               "shortest", "reshape", "shape", "typed", "attrs"}
local FIELDS = {"kind", "kind", "kind", "args", "name", "attrs", "other_attrs", "index", "definition", "domain",
  "is_size",
                "signature", "version", 1, 1, 1, 2, 2, 3}

local function gather(term, all)
  if type(term) ~= "table" or all[term] then return all end
  all[term], all[#all + 1] = true, term
  for _, arg in ipairs(rawget(term, "args") or term) do gather(arg, all) end
  return all
end

local function tamper(roots, ...)
  local terms = {table.unpack(gather(roots, {}), 2)}
  for _ = 1, pick{1, 1, 2, 3} do
    local term, field, other = pick(terms), pick(FIELDS), pick(terms)
    local value = field == "kind" and pick(KINDS) or pick{other, other, other, {}, {other}, {other, other}, {"axis",
      other},
      false, true, 0, 1, 2, -1, 1 << 40, 0 / 0, "", "Relu", "Concat", "a b -> b a", "a", "unread", "duplicate", "int64",
        ...}
    local holder = type(field) == "number" and rawget(term, "args") or term
    if type(holder) == "table" then holder[field] = value end
  end
end

function op.Twice(x) return x + x end

function rule.r(x, c, low, rest, y, attrs)
  local heads = view(x "n e" * scalar(c), "n (h d) -> n h d")
  local parts = Split(heads, attrs)
  local pattern = {named(y, Concat(Clip(parts, optional(low)) | parts, many(rest), {axis = 1})), parts[2]}
  local function replacement()
    local halves = Split(reshape(fused.Twice(x), {n, 2, 3}) + constant(0, "float32"), {1, 1}, {axis = 1})
    return {Expand(view(halves, "n 1 d -> n 1 d"), shape{n, 3, 3}), halves[2] | shortest(heads)}
  end
  local built, when = replacement(), pick{"never", "load", "load", "match", "match"}
  if when == "load" then tamper{pattern, built} end
  return pattern, when ~= "match" and built or function(m)
    tamper({built}, m.x, m.y, m.n, m.x.producer or m.x.graph, require("moonfuse").zeros{0}, m.attrs, m)
    return built
  end
end]]

describe("tampering with terms", function()
  it("never crashes, and never leaves a broken model", function()
    local applied, refused = 0, 0
    for seed = 1, tonumber(os.getenv "MOONFUSE_TAMPERINGS" or 600) do
      local ok, model, report = pcall(rewriting.rewrite, RULE:format(seed), GRAPH, { check = seed % 2 == 0 })
      if ok then mf.decode(model:bytes()) end
      applied, refused = applied + (ok and report.rules.r.applied or 0), refused + (ok and 0 or 1)
    end
    assert.is_true(applied > 100 and refused > 100, ("%d applied, %d refused"):format(applied, refused))
  end)

  it("cannot reach their metatable, or make one endless", function()
    support.raises("protected metatable", rewriting.engine, "function rule.r(x) setmetatable(x, {}) end")
    support.raises("mine.lua:1: an expression may be", rewriting.engine,
                   "function rule.r(x) local y = -x  y.args[1] = -y  return Relu(x), y end")
    support.raises("mine.lua:1:", rewriting.engine,
                   "function rule.r(x) local y = x  for _ = 1, 1e5 do y = -y end  return y, x end")
  end)
end)
