-- What stands next to a Conv, ConvTranspose or Gemm goes into its weights, its bias or its padding.
-- The rules write the arithmetic, and folding does it.
local mf = require "moonfuse"

local LAYERS = {Conv = Conv, ConvTranspose = ConvTranspose, Gemm = Gemm}

local function layer(y, x, w, bias, attrs)
  local function of(op) return op(x, constant(w), optional(constant(bias)), attrs) end
  need(function(m) return m.y.rank and math.type(m.y.shape[2]) and m.w.type:find "float" end,
       "the layer is not one of floats with a fixed number of channels")
  return named(y, of(Conv) | of(ConvTranspose) | of(Gemm))
end

-- A weight that another node reads too would have to be stored twice. In 16 bits, a product may leave the range.
local function can_scale(w)
  return #w.readers == 1 and (w.type == "float32" or w.type == "float64")
end

-- Whether a constant that is broadcast to `value` varies along no axis but the channels.
local function is_per_channel(c, value)
  if not value.rank or c.rank > value.rank then return false end
  for axis, size in ipairs(c.shape) do
    if size ~= 1 and (axis + value.rank - c.rank ~= 2 or size ~= value.shape[2]) then return false end
  end
  local first = c.number or 0
  return first - first == 0 -- finite
end

local function vector(c) return reshape(c, {c.count}) end

-- `factor` is a vector of `count` elements: one for each output channel, or one for all.
local function scaled_weights(m, factor, count)
  local node, shape = m.y.producer, m.w.shape
  if count == 1 then return m.w * factor end
  local sizes = {}
  for axis = 1, #shape do sizes[axis] = 1 end
  if node.op == "ConvTranspose" and node.attrs.group > 1 then
    local groups = node.attrs.group
    local grouped = reshape(m.w, {groups, shape[1] // groups, shape[2], m.w.count // (shape[1] * shape[2])})
    return reshape(grouped * reshape(factor, {groups, 1, shape[2], 1}), shape)
  end
  sizes[(node.op == "Conv" or node.attrs.transB == 1) and 1 or 2] = count
  return m.w * reshape(factor, sizes)
end

-- What the layer adds, as a value even where it adds nothing.
local function bias_of(m)
  local beta = m.y.producer.attrs.beta
  if not m.bias then return mf.zeros({m.y.shape[2]}, m.w.type) end
  return beta and beta ~= 1 and m.bias * beta or m.bias
end

local function rebuilt(m, attrs, w, bias)
  local op = m.y.op
  if op == "MatMul" then return Gemm(m.x, w, bias) end
  return LAYERS[op](m.x, w, bias, op == "Gemm" and attrs{beta = 1} or attrs)
end

stage "cleanup"

-- A layer and a BatchNormalization with fixed statistics => the layer.
function rule.layer_batch_norm(y, x, w, bias, attrs, gain, shift, mean, variance, epsilon, momentum)
  local product = named(y, MatMul(x "_ _", constant(w) "_ _"))
  local normed = BatchNormalization(layer(y, x, w, bias, attrs) | product + constant(bias) "_" | product,
                                    constant(gain), constant(shift), constant(mean), constant(variance),
                                    {epsilon = epsilon, momentum = momentum})
  need(function(m) return can_scale(m.w) end, "the weights are shared, or narrow")
  need(function(m) return m.gain.type == m.w.type and m.mean.type == m.w.type end, "the statistics have another type")
  return normed, function(m)
    local factor = m.gain / Sqrt(m.variance + m.epsilon)
    return rebuilt(m, attrs, scaled_weights(m, factor, m.y.shape[2]), (bias_of(m) - m.mean) * factor + m.shift)
  end
end

-- A layer whose channels are multiplied or divided by constants => the layer.
function rule.layer_scale(y, x, w, bias, attrs, times, over)
  local result = layer(y, x, w, bias, attrs)
  need(function(m) return can_scale(m.w) end, "the weights are shared, or narrow")
  need(function(m) return is_per_channel(m.times or m.over, m.y) and (m.times or m.over.number ~= 0) end,
       "the factor is not one finite number for each channel")
  return result * constant(times) | result / constant(over), function(m)
    local factor = m.times and vector(m.times) or Reciprocal(vector(m.over))
    return rebuilt(m, attrs, scaled_weights(m, factor, (m.times or m.over).count), m.bias and bias_of(m) * factor)
  end
end

-- A layer whose channels are shifted by constants => the layer.
function rule.layer_shift(y, x, w, bias, attrs, plus, minus)
  local result = layer(y, x, w, bias, attrs)
  need(function(m) return is_per_channel(m.plus or m.minus, m.y) end, "the shift is not one number for each channel")
  need(function(m) return not m.bias or #m.bias.readers == 1 or m.bias.count <= 64 end, "the bias is shared")
  return result + constant(plus) | result - constant(minus), function(m)
    return rebuilt(m, attrs, m.w, m.plus and bias_of(m) + vector(m.plus) or bias_of(m) - vector(m.minus))
  end
end

-- The pads of a Conv or a pool once the Pad before it has joined them, or nil.
local function joined_pads(amounts, attrs)
  local rank, own = #amounts // 2, attrs.pads or {}
  if attrs.auto_pad ~= "NOTSET" and attrs.auto_pad ~= "VALID" then return nil end
  local pads = {}
  for i, amount in ipairs(amounts) do
    local is_spatial = (i - 1) % rank >= 2
    if not math.type(amount) or amount < 0 or amount > 0 and not is_spatial then return nil end
    if is_spatial then pads[#pads + 1] = amount + (own[#pads + 1] or 0) end
  end
  return pads
end

-- Zeros padded before a Conv, or a ConvInteger without zero points => its own padding.
function rule.pad_conv(x, y, amounts, w, bias, attrs)
  local padded = Pad(x, amounts, optional(0))
  return named(y, Conv(padded, w, optional(bias), attrs) | ConvInteger(padded, w, attrs)), function(m)
    local pads = m.amounts.elements and joined_pads(m.amounts.elements, m.attrs)
    if not pads then return nil, "the padding is not a fixed amount around the image" end
    local joined = attrs{pads = pads, auto_pad = "NOTSET"}
    return m.y.op == "Conv" and Conv(x, w, bias, joined) or ConvInteger(x, w, joined)
  end
end

-- Zeros padded before an AveragePool => its own padding, which it counts.
function rule.pad_average_pool(x, amounts, attrs)
  return AveragePool(Pad(x, amounts, optional(0)), attrs), function(m)
    local own, kernel = m.attrs.pads or {}, m.attrs.kernel_shape
    local pads = m.amounts.elements and m.attrs.ceil_mode ~= 1 and joined_pads(m.amounts.elements, m.attrs)
    if not pads then return nil, "the padding is not a fixed amount around the image" end
    for i, pad in ipairs(pads) do
      if pad >= kernel[(i - 1) % #kernel + 1] then return nil, "runtimes refuse padding as wide as the window" end
      if (own[i] or 0) > 0 and m.attrs.count_include_pad == 0 then return nil, "its own padding is not counted" end
    end
    return AveragePool(x, attrs{pads = pads, auto_pad = "NOTSET", count_include_pad = 1})
  end
end

-- What comes before a layer may be the last step of an activation or a norm, so those are raised first.
stage "absorb"

local function is_padded(attrs)
  for _, pad in ipairs(attrs.pads or {}) do
    if pad ~= 0 then return true end
  end
  return attrs.auto_pad:find "SAME"
end

-- Constants that scale and shift the channels before a Conv => the Conv. Padding rules out a shift.
function rule.conv_input(y, x, steps, w, bias, attrs)
  local input = chain(steps, x, 3, function(v, times, over, plus, minus)
    return v * constant(times) | v / constant(over) | v + constant(plus) | v - constant(minus)
  end)
  need(function(m) return #m.steps > 0 and can_scale(m.w) end, "nothing comes before it, or the weights are shared")
  return named(y, Conv(input, constant(w), optional(constant(bias)), attrs)), function(m)
    local weights, sum, inner_axes = m.w, m.bias, {}
    for axis = 1, m.w.rank - 1 do inner_axes[axis] = axis end
    for i = #m.steps, 1, -1 do
      local step = m.steps[i]
      local c = step.times or step.over or step.plus or step.minus
      if #step.value.readers > 1 or step.value.is_output then return nil, "something else reads a step" end
      if not is_per_channel(c, m.x) or c.number == 0 or m.attrs.group > 1 and not c.number then
        return nil, "a constant is not one finite number for each channel of a group"
      end
      if step.times or step.over then
        weights = step.times and weights * c or weights / c
      elseif is_padded(m.attrs) then
        return nil, "the padding would not be shifted"
      else
        local added = ReduceSum(weights * c, inner_axes, {keepdims = 0})
        sum = step.plus and (sum or bias_of(m)) + added or (sum or bias_of(m)) - added
      end
    end
    return Conv(x, weights, sum, attrs)
  end
end
