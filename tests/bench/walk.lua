-- Times Lua's walks over a chain of nodes, as a script and as a sandboxed pass:
--   moonfuse lua tests/bench/walk.lua [NODES]
local mf = require "moonfuse"

local count = math.tointeger(tonumber(arg[1] or 500000))

local function chain()
  local model = mf.parse '<ir_version: 10, opset_import: ["" : 18]> g (float[n, 8] x) => (float[n, 8] y) { y = Abs(x) }'
  local graph = model.graph
  local value = graph.inputs[1]
  for _ = 1, count do
    value = graph:add("Relu", { value })
  end
  graph:set_output(1, value)
  return model:bytes()
end

local walks = {
  { "nothing", "" },
  { "find an op that is not there", "for _ in model:nodes 'Conv' do end" },
  { "read each op", "for node in model:nodes() do local _ = node.op end" },
  { "read inputs, shape and attributes", [[
    for node in model:nodes() do local _, _ = node.inputs[1].shape, node.attrs end]] },
  { "replace each node", [[
    for node in model:nodes 'Relu' do node.outputs[1]:replace_with(node.graph:add('Abs', node.inputs)) end]] },
}

local function nanoseconds_per_node(bytes, action)
  local model <close> = mf.decode(bytes)
  collectgarbage()
  local start = os.clock()
  action(model)
  return (os.clock() - start) / count * 1e9
end

local bytes = chain()
print(("%d nodes, processor time in ns per node\n%-36s %8s %8s"):format(count, "", "script", "pass"))
for _, walk in ipairs(walks) do
  local name, code = table.unpack(walk)
  local rules = { text = ('stage "raise" function pass.walk(model) %s end'):format(code) }
  local engine <close> = mf.engine { rules = rules, builtin = false }
  print(("%-36s %8.0f %8.0f"):format(name, nanoseconds_per_node(bytes, load("local model = ... " .. code)),
    nanoseconds_per_node(bytes, function(model) engine:rewrite(model) end)))
end
