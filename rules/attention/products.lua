-- The parts of attention become MatMul and Softmax, the one spelling of each that sdpa.lua knows.
local nearby = require "moonfuse.nearby"
local same_shape = require "moonfuse.same_shape"

stage "raise"

local function need_softmax()
  need(function(m)
    return nearby.leads_to(m.y, "Softmax") or nearby.comes_from(m.a, "Softmax") or nearby.comes_from(m.b, "Softmax")
  end, "no Softmax is next to it")
end

-- The result that an Einsum without "->" has: any "...", then in order the subscripts that appear once.
local function implied(operands)
  local once = {}
  for name in operands:gmatch "%a" do
    if select(2, operands:gsub(name, "")) == 1 then once[#once + 1] = name end
  end
  table.sort(once)
  return (operands:match "%.%.%." or "") .. table.concat(once)
end

-- An Einsum's subscripts with a character for each axis. The axes of "..." get digits, counted from the last.
local function subscripts(m)
  local a, b, arrow, y = m.equation:gsub(" ", ""):match "^([%a.]+),([%a.]+)(%-?>?)([%a.]*)$"
  if not a or not (m.a.rank and m.b.rank and m.y.rank) or m.y.rank < 2 then return nil end
  local function spelt(text, value) return (text:gsub("%.%.%.", ("987654321"):sub(10 - (value.rank - #text + 3)))) end
  return spelt(a, m.a), spelt(b, m.b), spelt(arrow == "" and implied(a .. b) or y, m.y)
end

local function only(text, kept) return (text:gsub("[^" .. kept .. "]", "")) end
local function without(text, dropped) return (text:gsub("[" .. dropped .. "]", "")) end

-- `x` with its axes rearranged from the subscripts `from` to `to`. Those that it lacks have size 1.
local function arranged(x, from, to)
  local perm, added = {}, {}
  for at, name in to:gmatch "()(.)" do
    local axis = from:find(name)
    table.insert(axis and perm or added, (axis or at) - 1)
  end
  if only(to, from) ~= from then x = Transpose(x, {perm = perm}) end
  return #added > 0 and Unsqueeze(x, added) or x
end

-- Of the axes that only `x` has, the one for its matrices: the last of varying size, or else the last.
local function matrix_axis(names, x, own)
  for name in names:reverse():gmatch "." do
    if not math.type(x.shape[own:find(name)]) then return name end
  end
  return names:sub(-1)
end

-- Einsum that sums over one axis of two tensors, next to a Softmax => MatMul and views.
function rule.einsum_to_matmul(a, b, y, equation)
  need_softmax()
  return named(y, Einsum(a, b, {equation = equation})), function(m)
    local left, right, result = subscripts(m)
    local inner = left and without(left, result)
    if not left or #inner ~= 1 or without(right, result) ~= inner or (left .. " " .. right):find "(%w)%w-%1" then
      decline "the subscripts are no matrix product"
    end
    if m.a.shape[left:find(inner)] ~= m.b.shape[right:find(inner)] then decline "the summed axis may broadcast" end
    -- Both products of a block order their axes as the scores do.
    local order = nearby.comes_from(m.a, "Softmax") and left or nearby.comes_from(m.b, "Softmax") and right or result
    order = only(order, result) .. without(result, order)
    local rows, columns = without(order, right), without(order, left)
    if rows == "" or columns == "" then decline "an operand is no matrix" end
    rows, columns = matrix_axis(rows, m.a, left), matrix_axis(columns, m.b, right)
    local batch = without(order, rows .. columns)
    local product = MatMul(arranged(m.a, left, batch .. rows .. inner), arranged(m.b, right, batch .. inner .. columns))
    return arranged(product, batch .. rows .. columns, result)
  end
end

-- com.microsoft FusedMatMul next to a Softmax => MatMul, views and a factor.
function rule.fused_matmul_to_matmul(a, b, y, attrs)
  need_softmax()
  return named(y, ms.FusedMatMul(a "... _ _", b "... _ _", attrs)), function(m)
    local function operand(x, side)
      if m.attrs["transBatch" .. side] ~= 0 then x = view(x, "i ... j -> ... i j") end
      return m.attrs["trans" .. side] ~= 0 and view(x, "... i j -> ... j i") or x
    end
    local product = MatMul(operand(m.a, "A"), operand(m.b, "B"))
    return m.attrs.alpha == 1 and product or product * m.attrs.alpha
  end
end

-- exp(x - max(x)) / sum(exp(x - max(x))) of a product's result => Softmax.
function rule.softmax_from_exp(x, axes, sum_axes)
  need(function(m)
    local max, sum = m.axes, m.sum_axes
    return m.x.rank and #max == 1 and #sum == 1 and (max[1] - sum[1]) % m.x.rank == 0
  end, "the maximum and the sum are not over one axis")
  need(function(m) return nearby.comes_from(m.x, "MatMul") or nearby.comes_from(m.x, "Einsum") end,
       "no product comes before it")
  local power = Exp(x - ReduceMax(x, {axes = axes}))
  return power / ReduceSum(power, {axes = sum_axes}), function(m) return Softmax(x, {axis = m.axes[1]}) end
end

-- Two products of one Softmax, as in differential attention => one product with the values side by side.
function rule.join_values(scores, p, w, a, b, attrs, cast_attrs)
  local softmax = named(p, Softmax(scores, attrs))
  local weights = named(w, softmax | Cast(softmax, cast_attrs))
  need(function(m) return not m.a.is_constant and not m.b.is_constant and nearby.may_be_attention(m.p.producer) end,
       "these are not attention's weights and values")
  need(function(m) return #m.w.readers == 2 and not m.w.is_output end, "something else reads the weights")
  need(function(m) return same_shape(m.a, m.b) and m.a.rank >= 2 end, "the values are not matrices of one shape")
  local both = MatMul(w, view({a, b}, "2 ... t d -> ... t (2 d)"))
  local parts = view(both, "... s (2 d) -> 2 ... s d")
  return {MatMul(weights, a), MatMul(weights, b)}, {parts[1], parts[2]}
end
