-- `--rules float16`: stores the weights in float16, and computes in it wherever that is safe.
--
-- Each op that reads weights moves to float16, and the ops after it follow. Positions, masks, powers and long sums
-- stay in float32, where they have the range that they need. So do the model's inputs and outputs.
stage "lower" -- after the fusions, and before the target picks its ops by their types

local LARGEST, SMALLEST = 65504, 2 ^ -14

local function is_wide(x) return x and x.type == "float32" end
local function widened(x) return Cast(x, {to = "float32"}) end
local function made_by(x, op) return x.op == op and x.producer.inputs[1] end

-- The float16 value that `x` is a Cast of.
local function source_of(x)
  local source = made_by(x, "Cast")
  return source and source.type == "float16" and source
end

local function is_weight(x)
  x = made_by(x, "Transpose") or x -- a table that is also read as it is
  return x.is_constant and x.rank >= 2 and x.shape[x.rank - 1] * x.shape[1] > 1
end

local function fits(c)
  local size = c.number and math.abs(c.number)
  return not size or size == 0 or size == math.huge or size >= SMALLEST and size <= LARGEST
end

local function narrowed(x)
  if not is_wide(x) then return x end
  local table_of_weights = is_weight(x) and made_by(x, "Transpose")
  if table_of_weights then return Transpose(narrowed(table_of_weights), x.producer.attrs) end
  return source_of(x) or Cast(x, {to = "float16"})
end

local function words(text)
  local list = {}
  for word in text:gmatch "%S+" do table.insert(list, word) end
  return list
end

local function op_named(name) return name:find "^fused%." and fused[name:sub(7)] or _ENV[name] end

-- A pattern for any of these ops, and a function that builds the matched one in float16.
local function any_of(names, y, inputs, attrs)
  local pattern, by_op = nil, {}
  for _, name in ipairs(words(names)) do
    local one = op_named(name)(many(inputs), attrs)
    pattern, by_op[name] = pattern and pattern | one or one, op_named(name)
  end
  trust "rounding to float16 is what was asked for"
  tolerance(1e-2) -- for the examples
  need(function(m) return is_wide(m.y) and not m.y[2] end, "the result is not one tensor of float32")
  return named(y, pattern), function(m)
    local node, arguments = m.y.producer, {}
    for i, input in ipairs(node.inputs) do
      arguments[i] = (i == 1 or node.op ~= "Resize") and narrowed(input) or input
    end
    table.insert(arguments, attrs)
    return widened(by_op[(node.domain == "" and "" or "fused.") .. node.op](table.unpack(arguments)))
  end
end

-- A product, a convolution or a lookup that reads weights => the same in float16.
function rule.float16_weights(y, inputs, attrs)
  need(function(m)
    local node = m.y.producer
    return is_weight(node.inputs[node.op == "Gather" and 1 or 2])
  end, "it reads no weights")
  return any_of("MatMul Gemm Conv ConvTranspose Gather", y, inputs, attrs)
end

local FOLLOWERS = [[Add Sub Mul Div Neg Abs Max Min Clip Where MatMul Softmax Relu LeakyRelu PRelu Elu Sigmoid Tanh
  HardSigmoid HardSwish Gelu Erf Reshape Transpose Squeeze Unsqueeze Flatten Expand Tile Slice Gather Concat Pad Resize
  MaxPool AveragePool GlobalAveragePool BatchNormalization LayerNormalization RMSNormalization
  fused.LayerNorm fused.RMSNorm fused.Gelu fused.RoPE]]

-- An op whose inputs are float16 already, or constants that it holds => the same in float16.
function rule.float16_follow(y, inputs, attrs)
  need(function(m)
    local node, has_narrow = m.y.producer, false
    if node.op == "Mul" and node.inputs[1] == node.inputs[2] then return false, "a square may overflow" end
    for i, input in ipairs(node.inputs) do
      local is_table = i > 1 and (node.op == "RoPE" or node.op == "Resize")
      if is_wide(input) and not is_table then
        if not source_of(input) and not (input.is_constant and fits(input)) then return false end
        has_narrow = has_narrow or source_of(input)
      end
    end
    return has_narrow
  end, "an input needs float32")
  return any_of(FOLLOWERS, y, inputs, attrs)
end

-- Attention on float16 queries => attention in float16. A mask's lowest number becomes float16's.
function rule.float16_attention(q, k, v, mask, past_k, past_v, attrs)
  trust "rounding to float16 is what was asked for"
  tolerance(1e-2) -- for the examples
  need(function(m) return is_wide(m.q) and source_of(m.q) end, "the queries are not float16")
  need(function(m) return not m.mask or m.mask.type end, "the mask's type is not known")
  local y = fused.SDPA(q, k, v, optional(mask), optional(past_k), optional(past_v), attrs)
  return {y, y[3], y[4]}, function(m)
    local bias = m.mask
    if is_wide(bias) and not source_of(bias) then
      bias = Cast(Where(Equal(bias, -math.huge), bias, Max(bias, -LARGEST)), {to = "float16"})
    else
      bias = narrowed(bias)
    end
    local fill = m.attrs.mask_fill == -math.huge and -math.huge or math.max(m.attrs.mask_fill, -LARGEST)
    local new = fused.SDPA(narrowed(m.q), narrowed(m.k), narrowed(m.v), bias, narrowed(m.past_k), narrowed(m.past_v),
                           attrs{mask_fill = fill})
    return {widened(new), widened(new[3]), widened(new[4])}
  end
end

local function graph(body)
  return [[g (float[N, 2] x, float16[N, 2] h, float16[1, 1, N, 2] q) => (y)
    <float[2, 2] w = {1, 2, 3, 4}, float two = {2}, float lowest = {-1e30}> {]] .. body .. "}"
end

example.float16_weights {
  name = "a product",
  before = graph "y = MatMul(x, w)",
  after = graph "a = Cast <to = 10> (x)  b = Cast <to = 10> (w)  p = MatMul(a, b)  y = Cast <to = 1> (p)",
}
example.float16_weights {name = "no weights", before = graph "t = Transpose(x)  y = MatMul(x, t)"}

example.float16_follow {
  name = "a factor",
  before = graph "a = Cast <to = 1> (h)  y = Mul(a, two)",
  after = graph "c = Cast <to = 10> (two)  p = Mul(h, c)  y = Cast <to = 1> (p)",
}
example.float16_follow {name = "a number out of range", before = graph "a = Cast <to = 1> (h)  y = Add(a, lowest)"}

example.float16_attention {
  name = "no mask",
  before = graph "a = Cast <to = 1> (q)  y = fused.SDPA(a, a, a)",
  after = graph "p = fused.SDPA(q, q, q)  y = Cast <to = 1> (p)",
}
