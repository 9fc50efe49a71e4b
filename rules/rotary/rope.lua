-- A rotary embedding turns pairs of elements by an angle. Along the last axis, "(2 n)" pairs element i with n + i,
-- and "(n 2)" pairs neighbours.
local nearby = require "moonfuse.nearby"

stage "raise"

local function need_rank_of_x()
  need(function(m) return m.y.rank == m.x.rank end, "the tables have more axes than x")
end

-- Whether a sum looks like a rotation: one of its terms is a product with a join that has a negated part.
local function is_turning(sum)
  local y = sum.outputs[1]
  return nearby.comes_through(y, "Add", "Mul", "Concat", "Neg")
      or nearby.comes_through(y, "Add", "Mul", "Reshape", "Concat", "Unsqueeze", "Neg")
end

local function by_turning(pairing, interleaved)
  return function(x, y, cos, sin)
    need_rank_of_x()
    expect("Add", "a rotary embedding is not fused", "it is not x * cos + turned * sin", is_turning)
    local function twice(angles) return repeated(angles, "... n -> ... " .. pairing) end
    local function turned(part)
      local pair = view(x, "... " .. pairing .. " -> 2 " .. part)
      return view({-pair[2] | pair[2] * -1, pair[1]}, "2 " .. part .. " -> ... " .. pairing)
    end
    return named(y, x * twice(cos) + (turned "... n" | turned "... n 1") * twice(sin)),
           fused.RoPE(x, cos, sin, {interleaved = interleaved})
  end
end

-- x * cos + (-second, first) * sin => RoPE, where the tables hold each entry twice.
rule.rope = by_turning("(2 n)", 0)

-- The same, for pairs of neighbours.
rule.rope_interleaved = by_turning("(n 2)", 1)

-- The graph may have the pairs on an axis of their own, before the rotation or after it.
local function by_parts(pairing, interleaved)
  local flat, apart = "... (" .. pairing .. ")", "... " .. pairing
  return function(x, couples, y, cos, sin)
    need(function(m) return math.max(m.cos.rank, m.sin.rank) <= (m.x and m.x.rank or m.couples.rank - 1) end,
         "the tables have more axes than x")
    local function rotated(pair)
      local parts = {pair[1] * cos "... n" - pair[2] * sin "... n", pair[2] * cos + pair[1] * sin}
      return view(parts, "2 ... n -> " .. flat) | view(parts, "2 ... n -> " .. apart)
    end
    local turned = fused.RoPE(x | view(couples, apart .. " -> " .. flat), cos, sin, {interleaved = interleaved})
    return named(y, rotated(view(x, flat .. " -> 2 ... n")) | rotated(view(couples, apart .. " -> 2 ... n"))),
           function(m) return reshape(turned, m.y.shape) end
  end
end

-- (first * cos - second * sin, second * cos + first * sin) => RoPE.
rule.rope_pairs = by_parts("2 n", 0)

-- The same, for pairs of neighbours.
rule.rope_pairs_interleaved = by_parts("n 2", 1)

stage "absorb"

-- RoPE of the front of x, with the rest put back behind it => RoPE of x.
function rule.rope_partial(x, cos, sin, attrs)
  local front, rest = view(x, "... (r + u) -> ... r"), view(x, "... (r + u) -> ... u")
  return Concat(fused.RoPE(front, cos, sin, attrs), rest, {axis = -1}), fused.RoPE(x, cos, sin, attrs)
end
