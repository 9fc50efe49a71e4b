-- Other ways to repeat keys and values become views, which gqa.lua and head_layouts.lua take into SDPA.
local views = require "attention.views"

stage "absorb"

local function need_attention()
  need(function(m) return views.leads_to(m.y, "SDPA") end, "attention does not read it")
end

-- The one axis along which y is a whole number of times as long as x, and that number.
local function growth(m)
  local found
  for axis = 1, m.x.rank == m.y.rank and m.x.rank or 0 do
    local old, new = m.x.shape[axis], m.y.shape[axis]
    if old ~= new then
      if found or not math.type(old) or not math.type(new) or old == 0 or new == 0 or new % old ~= 0 then return nil end
      found = axis
    end
  end
  return found, found and m.y.shape[found] // m.x.shape[found]
end

-- x repeated along an axis in the order "(n g)", which is 0 0 1 1, or "(g n)", which is 0 1 0 1.
local function repeated(x, axis, count, order)
  local before = ("a b c d e f h i j k l "):sub(1, 2 * (axis - 1))
  return view(x, ("%sn ... -> %s%s ..."):format(before, before, order), {g = count})
end

-- Concat of one value with itself, for attention => a view.
function rule.repeat_by_concat(x, more, y, attrs)
  need(function(m)
    for _, other in ipairs(m.more) do
      if other ~= m.x then return false end
    end
    return growth(m)
  end, "the parts differ, or their size is not fixed")
  need_attention()
  return named(y, Concat(x, x, many(more), attrs)), function(m)
    local axis, count = growth(m)
    return repeated(m.x, axis, count, "(g n)")
  end
end

-- Gather with the indices 0 0 1 1 or 0 1 0 1, for attention => a view.
function rule.repeat_by_gather(x, indices, y, attrs)
  need(function(m) return m.indices.rank == 1 and growth(m) end, "no axis is repeated")
  need_attention()
  return named(y, Gather(x, constant(indices), attrs)), function(m)
    local axis, count = growth(m)
    local size, is_grouped, is_tiled = m.x.shape[axis], true, true
    for at, index in ipairs(m.indices.tensor:totable()) do
      is_grouped, is_tiled = is_grouped and index == (at - 1) // count, is_tiled and index == (at - 1) % size
    end
    if not is_grouped and not is_tiled then return nil, "the indices do not repeat evenly" end
    return repeated(m.x, axis, count, is_grouped and "(n g)" or "(g n)")
  end
end

-- The ways of rounding with which output i is input i / g.
local REPEATING = {["asymmetric floor"] = true, ["half_pixel round_prefer_floor"] = true,
                   ["half_pixel round_prefer_ceil"] = true}

-- Resize to the nearest element by a whole factor, for attention => a view.
function rule.repeat_by_resize(x, roi, scales, lengths, y, attrs)
  need(function(m)
    local a = m.attrs
    return REPEATING[a.coordinate_transformation_mode:gsub("pytorch_", "") .. " " .. a.nearest_mode] and growth(m)
  end, "no axis is repeated")
  need(function(m)
    for _, scale in ipairs(m.scales and m.scales.tensor:totable() or {}) do
      if scale % 1 ~= 0 then return false end
    end
    return true
  end, "a scale is no whole number")
  need_attention()
  local resized = Resize(x, optional(roi), optional(constant(scales)), optional(lengths), attrs{mode = "nearest"})
  return named(y, resized), function(m)
    local axis, count = growth(m)
    return repeated(m.x, axis, count, "(n g)")
  end
end

-- A Cast of repeated keys or values, for attention => the repeat of a Cast.
function rule.cast_before_repeat(x, spread, y, attrs)
  need(function(m)
    local function count(value)
      local product = 1
      for _, size in ipairs(value.shape) do product = product * size end
      return product
    end
    return m.x.rank and m.spread.rank and count(m.x) ~= count(m.spread) and m.x.type:find "float"
  end, "nothing is repeated")
  need_attention()
  return named(y, Cast(named(spread, view(x)), attrs)),
         function(m) return views.replay(m.x, m.spread, Cast(m.x, attrs)) end
end
