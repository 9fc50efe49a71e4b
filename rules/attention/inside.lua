-- A module: moves the nodes that make tensors of queries by keys into a function of SDPA, where those are never made.
local inside = {}

-- How many elements the axes of `x` have, up to `last`, which may count from the end. Nil if that is not known.
function inside.count(x, last)
  local count = x.rank and 1
  for axis = 1, (x.rank or 0) + 1 + (last or -1) do count = count * x.shape[axis] end
  return count
end

-- Whether `x` may be as large as the scores of one head, and a function can compute it.
function inside.is_worth_moving(x, queries, keys)
  local node, count = x.producer, inside.count(x)
  return node and node.has_formula and not x.is_constant and not x.elements
         and (not count or queries ~= 1 and count % (queries * keys) == 0)
end

-- `x` as a function builds it. That builds again what is worth moving, and all that is computed from `scores`, for
-- which it has `instead`. The rest it reads from outside.
function inside.compute(x, scores, instead, queries, keys)
  if scores then queries, keys = table.unpack(scores.shape, scores.rank - 1) end
  local built, left = {[scores or false] = instead or false}, 200
  local function build(value)
    if built[value] ~= nil then return built[value] end
    built[value], left = value, left - 1
    local is_large = scores and inside.count(value) == inside.count(scores)
        and value.producer and value.producer.has_formula
    if left < 0 or not is_large and not inside.is_worth_moving(value, queries, keys) then return value end
    local inputs = value.producer.inputs
    for i = 1, #inputs do inputs[i] = build(inputs[i]) end
    built[value] = again(value, inputs)
    return built[value]
  end
  rely_on(x)
  return build(x)
end

return inside
