-- Two ops of a kind in a row become one. Fusions look for the single steps, so this comes after them.
local mf = require "moonfuse"

stage "finish"

local function need_sole_reader(name)
  need(function(m) return #m[name].readers == 1 and not m[name].is_output end, "something else reads the first result")
end

-- The elements of a constant list of integers.
local function integers(value)
  local elements = value.is_constant and value.elements
  return elements or decline "a list is not constant"
end

local function from_front(axis, rank) return axis < 0 and axis + (rank or decline "the rank is not known") or axis end

-- ---- Slice ----

local function slice(x, params) return Slice(x, many(params)) end

-- What a Slice takes, as {AXIS = {from, to, step}}.
local function ranges_of(node)
  local x, from, to, axes, steps = table.unpack(node.inputs)
  local own, ranges = node.attrs, {}
  from, to = from and integers(from) or own.starts, to and integers(to) or own.ends
  axes, steps = axes and integers(axes) or own.axes or {}, steps and integers(steps) or {}
  for i = 1, #from do ranges[from_front(axes[i] or i - 1, x.rank)] = {from[i], to[i], steps[i] or 1} end
  return ranges
end

local function sliced(x, ranges)
  local from, to, axes, steps, has_steps = {}, {}, {}, {}, false
  for axis in pairs(ranges) do table.insert(axes, axis) end
  table.sort(axes)
  for i, axis in ipairs(axes) do
    from[i], to[i], steps[i] = table.unpack(ranges[axis])
    has_steps = has_steps or steps[i] ~= 1
  end
  return Slice(x, from, to, axes, has_steps and steps or nil)
end

-- The one axis that a Slice cuts, and from where to where, if all that is fixed and it takes every element between.
local function fixed_range(value)
  local ranges, x = ranges_of(value.producer), value.producer.inputs[1]
  local axis, range = next(ranges)
  local size = axis and x.rank and x.shape[axis + 1]
  if not size or not math.type(size) or next(ranges, axis) or range[3] ~= 1 then decline "it is no fixed range" end
  local function clamped(at) return math.max(0, math.min(at < 0 and at + size or at, size)) end
  return axis, clamped(range[1]), clamped(range[2])
end

local function within(first, second)
  local FAR = 1 << 40
  if first[3] ~= 1 or second[3] < 1 or math.min(first[1], first[2], second[1], second[2]) < 0 then
    decline "both cut one axis, and not forwards from its start"
  end
  local start = math.min(first[1], FAR)
  return {start + math.min(second[1], FAR), second[2] >= FAR and first[2] or math.min(first[2], start + second[2]),
          second[3]}
end

-- A Slice of a Slice => one Slice.
function rule.merge_slices(x, inner, outer, inner_params, outer_params)
  need_sole_reader "inner"
  return named(outer, slice(named(inner, slice(x, inner_params)), outer_params)), function(m)
    local ranges = ranges_of(m.inner.producer)
    for axis, range in pairs(ranges_of(m.outer.producer)) do
      ranges[axis] = ranges[axis] and within(ranges[axis], range) or range
    end
    return sliced(x, ranges)
  end
end

-- A Slice that takes just one part of a Concat => that part.
function rule.slice_of_concat(y, parts, axis, params)
  return named(y, slice(Concat(many(parts), {axis = axis}), params)), function(m)
    local cut, from, to = fixed_range(m.y)
    local start = 0
    for _, part in ipairs(cut == from_front(m.axis, m.y.rank) and m.parts or {}) do
      local size = part.rank and part.shape[cut + 1]
      if not size or not math.type(size) then break end
      if start == from and start + size == to and size > 0 then return part end
      start = start + size
    end
    return nil, "it is not one whole part"
  end
end

-- Two Slices that take the front and the rest of one axis => Split.
function rule.slices_to_split(x, front, back, middle, axes, front_steps, params)
  local first = named(front, Slice(x, {0}, constant(middle), axes, optional(front_steps)))
  return {first, named(back, slice(x, params))}, function(m)
    local axis, _, cut = fixed_range(m.front)
    local other, from, to = fixed_range(m.back)
    if other ~= axis or from ~= cut or to ~= m.x.shape[axis + 1] or cut == 0 or cut == to then
      return nil, "they are not the two parts of one axis"
    end
    local parts = Split(x, {cut, to - cut}, {axis = axis})
    return {parts, parts[2]}
  end
end

-- ---- Concat ----

local function is_alone(value, op)
  return value.op == op and value.producer.domain == "" and #value.readers == 1 and not value.is_output
end

local function is_empty_part(part, whole, axis)
  for at, size in ipairs(whole.shape or {}) do
    if part.rank ~= whole.rank or part.shape[at] ~= (at == axis + 1 and 0 or size) then return false end
  end
  return whole.rank
end

-- Concats on one axis => one Concat, without the parts that are empty.
function rule.merge_concats(y, parts, axis)
  return named(y, Concat(many(parts), {axis = axis})), function(m)
    local along, flat, is_changed = from_front(m.axis, m.y.rank), {}, false
    for _, part in ipairs(m.parts) do
      if is_alone(part, "Concat") and from_front(part.producer.attrs.axis, m.y.rank) == along then
        rely_on(part)
        table.move(part.producer.inputs, 1, #part.producer.inputs, #flat + 1, flat)
        is_changed = true
      elseif is_empty_part(part, m.y, along) then
        is_changed = true
      else
        table.insert(flat, part)
      end
    end
    if not is_changed or #flat == 0 or #flat > 200 then return nil, "there is nothing to merge" end
    table.insert(flat, {axis = along})
    return Concat(table.unpack(flat))
  end
end

-- All the parts of a Split, joined in their order => what was split.
function rule.concat_of_split(x, first, others, axis, params, attrs)
  need(function(m)
    local outputs, rank = m.first.producer.outputs, m.x.rank
    for i, part in ipairs(m.others) do
      if outputs[i + 1] ~= part then return false end
    end
    return #outputs == #m.others + 1 and from_front(m.attrs.axis, rank) == from_front(m.axis, rank)
  end, "they are not its parts, in order and on its axis")
  return Concat(named(first, Split(x, many(params), attrs)), many(others), {axis = axis}), x
end

-- Two neighbouring Slices, joined in their order => one Slice.
function rule.concat_of_slices(x, left, right, axis, left_params, right_params)
  local joined = Concat(named(left, slice(x, left_params)), named(right, slice(x, right_params)), {axis = axis})
  return joined, function(m)
    local cut, from, middle = fixed_range(m.left)
    local other, start, to = fixed_range(m.right)
    if cut ~= other or cut ~= from_front(m.axis, m.x.rank) or start ~= middle or from > middle or start > to then
      return nil, "they are no neighbours"
    end
    return sliced(x, {[cut] = {from, to, 1}})
  end
end

-- ---- Cast ----

-- The types that hold every value of a type.
local WIDER = {
  bool = "uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64",
  uint8 = "uint16 int16 int32 int64 float16 float32 float64",
  int8 = "int16 int32 int64 float16 float32 float64",
  uint16 = "uint32 int32 int64 float32 float64",
  int16 = "int32 int64 float32 float64",
  uint32 = "uint64 int64 float64",
  int32 = "int64 float64",
  float16 = "float32 float64",
  bfloat16 = "float32 float64",
  float32 = "float64",
}

local function holds(wide, narrow)
  return wide == narrow or (WIDER[narrow] or ""):find("%f[%w]" .. wide .. "%f[%W]")
end

-- A Cast that loses nothing, and another => one Cast.
function rule.merge_casts(x, inner, outer, inner_attrs, attrs)
  need(function(m) return m.x.type and holds(m.inner.type, m.x.type) end, "the first Cast may change a value")
  -- An integer that is out of range wraps, but what a float then gives is open.
  need(function(m)
    local to = m.outer.type
    return holds(to, m.x.type) or to:find "^float[136]" or m.x.type:find "float" or not m.inner.type:find "float"
  end, "the second Cast would start from another kind of number")
  return named(outer, Cast(named(inner, Cast(x, inner_attrs)), attrs)), function(m)
    return m.outer.type == m.x.type and x or Cast(x, attrs)
  end
end

-- A Cast of a filled tensor => the tensor, filled in that type.
function rule.cast_of_fill(lengths, value, filled, y, attrs)
  trust_if_unchecked "the two fills are compared"
  need_sole_reader "filled"
  return named(y, Cast(named(filled, ConstantOfShape(lengths, {value = value})), attrs)), function(m)
    local fill = m.value or mf.zeros({1}, "float32")
    local cast = m.y.type ~= "bfloat16" and (WIDER[m.y.type] or m.y.type == "int64") and fill:cast(m.y.type)
    if not cast or cast:reshape{1}[1] ~= fill:reshape{1}[1] then return nil, "the type does not hold the fill" end
    return ConstantOfShape(lengths, {value = cast})
  end
end

-- ---- Pad, Gather and the rest ----

-- Two Pads with one constant => one Pad.
function rule.merge_pads(x, inner, first, second, inner_fill, outer_fill)
  need_sole_reader "inner"
  need(function(m) return (m.inner_fill or 0) == (m.outer_fill or 0) end, "the constants differ")
  local padded = named(inner, Pad(x, first, optional(scalar(inner_fill))))
  return Pad(padded, second, optional(scalar(outer_fill))), function(m)
    local sum, more = integers(m.first), integers(m.second)
    for i, amount in ipairs(sum) do
      if amount < 0 or more[i] < 0 then return nil, "one of them crops" end
      sum[i] = amount + more[i]
    end
    return Pad(x, sum, m.inner_fill and constant(m.inner_fill, m.x.type))
  end
end

-- A Gather of a Gather with constant indices, on one axis => one Gather.
function rule.merge_gathers(x, inner, first, second, axis)
  need_sole_reader "inner"
  need(function(m) return m.second.rank == 0 or m.second.rank == 1 and m.second.shape[1] <= m.first.shape[1] end,
       "the indices would grow")
  return Gather(named(inner, Gather(x, constant(first) "_", {axis = axis})), constant(second), {axis = axis}),
         Gather(x, Gather(first, second), {axis = axis})
end

-- One index, and an Unsqueeze that brings its axis back => a Gather of a list.
function rule.gather_keeps_axis(x, inner, index, axis, axes)
  need_sole_reader "inner"
  need(function(m)
    local added = integers(m.axes)
    return m.index.rank == 0 and #added == 1 and from_front(added[1], m.x.rank) == from_front(m.axis, m.x.rank)
  end, "the Unsqueeze adds another axis")
  return Unsqueeze(named(inner, Gather(x, constant(index), {axis = axis})), axes),
         Gather(x, Unsqueeze(index, {0}), {axis = axis})
end

local REDUCTIONS = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2",
                    "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"}

local function axis_set(list, rank)
  local set = 0
  for _, axis in ipairs(integers(list)) do set = set | 1 << from_front(axis, rank) end
  return set
end

-- A reduction whose axes are then put back or taken out => the reduction, with the other `keepdims`.
function rule.reduction_keeps_axes(x, inner, axes, moved, keepdims, y)
  local reduction
  for _, name in ipairs(REDUCTIONS) do
    local one = _ENV[name](x, axes, {keepdims = keepdims})
    reduction = reduction and reduction | one or one
  end
  need_sole_reader "inner"
  need(function(m)
    return (m.y.op == "Squeeze") == (m.keepdims == 1) and axis_set(m.axes, m.x.rank) ~= 0 and
           axis_set(m.axes, m.x.rank) == axis_set(m.moved, m.x.rank)
  end, "the axes are not those that were reduced")
  return named(y, Unsqueeze(named(inner, reduction), moved) | Squeeze(named(inner, reduction), moved)), function(m)
    return _ENV[m.inner.op](x, axes, {keepdims = 1 - m.keepdims})
  end
end

-- Two factors in a row => their product.
function rule.merge_scalings(x, inner, a, b)
  need_sole_reader "inner"
  need(function(m)
    local function is_moderate(c) return math.abs(c) > 2 ^ -20 and math.abs(c) < 2 ^ 20 end
    return m.x.type == "float32" and is_moderate(m.a) and is_moderate(m.b)
  end, "the product may leave the type's range")
  return named(inner, x * scalar(a)) * scalar(b), function(m) return x * (m.a * m.b) end
end

-- An op that changes nothing the second time is done once.
function rule.merge_repeats(x, once)
  local function twice(op) return op(named(once, op(x))) end
  return twice(Relu) | twice(Abs) | twice(Ceil) | twice(Floor) | twice(Round) | twice(Sign), once
end
