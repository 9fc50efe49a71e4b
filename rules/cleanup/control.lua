-- Control flow whose course is known. The branch that is not taken may be impossible at the model's sizes, and
-- runtimes then refuse to load it.
stage "cleanup"

local function known(value)
  local elements = value.elements
  return elements and math.type(elements[1]) and elements[1]
end

-- An If whose condition is known => the branch that it takes.
function rule.known_branch(y, condition, attrs)
  trust "the branch is copied as it is"
  need(function(m) return known(m.condition) end, "the condition is not known")
  return named(y, If(condition, attrs)), folded(y)
end

local function reads_only_constants(node, home)
  for _, input in ipairs(node.inputs) do
    if input and input.graph == home and not input.is_constant then return false end
  end
  for _, body in ipairs(node.subgraphs) do
    for member in body:nodes() do
      if member.op:find "^Random" or not reads_only_constants(member, home) then return false end
    end
  end
  return true
end

-- A Loop of one turn or none, or on constants alone => its turns, which are then folded.
function rule.known_loop(y, inputs, attrs)
  trust "the body is copied as it is"
  need(function(m)
    local trips, condition = table.unpack(m.y.producer.inputs)
    local is_short = trips and (known(trips) or 2) <= 1 or condition and known(condition) == 0
    return is_short or not m.y.graph.owner and reads_only_constants(m.y.producer, m.y.graph)
  end, "unrolling it would only make more nodes")
  return named(y, Loop(many(inputs), attrs)), folded(y)
end
