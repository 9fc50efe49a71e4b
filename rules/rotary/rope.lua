local halves = require "rotary.halves"
local tables = require "rotary.tables"

stage "raise"

local JOINS = {[0] = function(a, b) return Concat(a, b, {axis = -1}) end, halves.interleave}

local function need_pairs(interleaved)
  need(function(m) return halves.are_paired(m.first, m.second, m.x, interleaved) end, "the parts of x are no pairs")
  need(function(m) return m.y.rank == m.x.rank end, "the tables have more axes than x")
end

-- One element of each pair, picked from a view with an axis for the two, to be multiplied => a Slice with step 2.
function rule.pair_element(x, couples, index, part, bounds, attrs, axes, squeeze_attrs, y)
  local source = named(couples, view(x, "... (n 2) -> ... n 2") | couples) "... n 2"
  local picked = Gather(source, scalar(index), {axis = -1})
      | Squeeze(halves.part(part, source, bounds, attrs), many(axes), squeeze_attrs)
  need(function(m)
    local reader = m.y.readers[1]
    return reader and (reader.op == "Mul" or reader.op == "Neg") and math.type(m.n) and m.y.rank == m.couples.rank - 1
  end, "it is not part of a rotation")
  return named(y, picked) "... n", function(m)
    local start, _, count = m.index and m.index % 2, 1, 1
    if m.part then start, _, count = halves.range(m.part, m.couples) end
    if count ~= 1 or m.part and m.part.shape[m.part.rank - 1] ~= m.n then
      return nil, "it is no element of each pair"
    end
    return Slice(m.x or view(m.couples, "... n 2 -> ... (n 2)"), {start}, {2 * m.n}, {-1}, {2})
  end
end

for interleaved = 0, 1 do
  local join, suffix = JOINS[interleaved], interleaved == 1 and "_interleaved" or ""

  -- x * cos + (-second, first) * sin => RoPE, where the tables hold each entry twice.
  rule["rope" .. suffix] = function(x, y, first, second, from, to, attrs,
                                    cos_steps, cos, cos_stored, sin_steps, sin, sin_stored)
    local turned = join(-halves.part(second, x, to, attrs), halves.part(first, x, from, attrs))
    need_pairs(interleaved)
    return named(y, turned * tables.doubled(sin_steps, sin, sin_stored, interleaved)
                    + x * tables.doubled(cos_steps, cos, cos_stored, interleaved)), function(m)
      local size = m.x.shape[m.x.rank]
      local cosines = tables.half(m.cos_steps, m.cos, m.cos_stored, interleaved, size)
      local sines = tables.half(m.sin_steps, m.sin, m.sin_stored, interleaved, size)
      if not cosines or not sines then return nil, "the two elements of a pair may be turned by different angles" end
      return fused.RoPE(m.x, cosines, sines, {interleaved = interleaved})
    end
  end

  -- (first * cos - second * sin, second * cos + first * sin) => RoPE.
  rule["rope_pairs" .. suffix] = function(x, y, first, second, from, to, attrs, cos, sin)
    local a, b = halves.part(first, x "... (2 n)", from, attrs), halves.part(second, x, to, attrs)
    need_pairs(interleaved)
    return named(y, join(a * cos "... _" - b * sin "... _", b * cos + a * sin)), function(m)
      local function whole(t) return t.shape[t.rank] == m.n and t or Expand(t, shape{m.n}) end
      return fused.RoPE(x, whole(m.cos), whole(m.sin), {interleaved = interleaved})
    end
  end
end

stage "absorb"

-- RoPE of the front of x, with the rest put back behind it => RoPE of x.
function rule.rope_partial(x, front, rest, from, to, split_attrs, cos, sin, attrs)
  local turned = fused.RoPE(halves.part(front, x, from, split_attrs), cos, sin, attrs)
  need(function(m)
    local start, step, count = halves.range(m.front, m.x)
    local next_start, next_step, next_count = halves.range(m.rest, m.x)
    return start == 0 and step == 1 and next_start == count and next_step == 1
       and count + next_count == m.x.shape[m.x.rank]
  end, "the two parts do not make up x")
  return Concat(turned, halves.part(rest, x, to, split_attrs), {axis = -1}), fused.RoPE(x, cos, sin, attrs)
end
