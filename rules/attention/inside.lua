-- A module: moves the nodes that make tensors of queries by keys into a function of SDPA, where those are never made.
local inside = {}

-- Whether `x` may be as large as the scores of one head, and a function can compute it.
function inside.is_worth_moving(x, queries, keys)
  local node, count = x.producer, x.count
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
    local is_large = scores and value.count == scores.count and value.producer and value.producer.has_formula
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
