-- Activations that exporters spell out become the standard's own ops.
stage "cleanup"

local function need_floats()
  need(function(m) return m.x.type == "float32" or m.x.type == "float16" end, "runtimes lack the op for this type")
end

local function relu6(x) return Clip(x, 0, 6) | Min(Relu(x), 6) | Min(Max(x, 0), 6) end
local function sixth(x) return x / 6 | x * (1 / 6) end

-- relu6(x + 3) / 6 => HardSigmoid.
function rule.hard_sigmoid(x)
  need_floats()
  return sixth(relu6(x + 3)), HardSigmoid(x, {alpha = 1 / 6, beta = 0.5})
end

-- x * relu6(x + 3) / 6 => x * HardSigmoid(x), which every opset has.
function rule.hard_swish_gate(x)
  need_floats()
  return sixth(x * relu6(x + 3)) | sixth(x) * relu6(x + 3), x * HardSigmoid(x, {alpha = 1 / 6, beta = 0.5})
end

-- The others wait until the fusions have seen the plain ops.
stage "finish"

-- x * HardSigmoid(x) => HardSwish, from opset 14 on.
function rule.hard_swish(x)
  need_floats()
  return x * HardSigmoid(x, {alpha = 1 / 6, beta = 0.5}), domain("").HardSwish(x)
end

-- x * tanh(softplus(x)) => Mish, from opset 18 on.
function rule.mish(x)
  need_floats()
  return x * Tanh(Softplus(x)), domain("").Mish(x)
end

-- x / (1 + |x|) => Softsign.
function rule.softsign(x)
  need_floats()
  return x / (Abs(x) + 1), Softsign(x)
end

-- The larger of x and a fraction of it, or a choice by its sign => LeakyRelu.
function rule.leaky_choice(x, slope)
  need_floats()
  need(function(m) return m.slope > 0 and m.slope < 1 end, "the slope is not between 0 and 1")
  local leak = x * scalar(slope)
  return Max(x, leak) | Where(Greater(x, 0) | GreaterOrEqual(x, 0), x, leak) | Where(Less(x, 0), leak, x),
         LeakyRelu(x, {alpha = slope})
end

local function bound(y, low, high)
  return Relu(y) | Clip(y, optional(scalar(low)), optional(scalar(high))) | Max(y, scalar(low)) | Min(y, scalar(high))
end

-- Relu, Clip, Min and Max with fixed bounds, one after another => one Clip.
function rule.merge_bounds(x, inner, outer, inner_low, inner_high, outer_low, outer_high)
  need_floats()
  need(function(m) return #m.inner.readers == 1 end, "something else reads the first result")
  return named(outer, bound(named(inner, bound(x, inner_low, inner_high)), outer_low, outer_high)), function(m)
    local low, high = -math.huge, math.huge
    local function limit(value, least, most)
      least, most = value.op == "Relu" and 0 or least or -math.huge, most or math.huge
      if least ~= least or most ~= most then decline "a bound is NaN" end
      low, high = math.min(math.max(low, least), most), math.min(math.max(high, least), most)
    end
    limit(m.inner, m.inner_low, m.inner_high)
    limit(m.outer, m.outer_low, m.outer_high)
    if low == 0 and high == math.huge then return Relu(x) end
    return Clip(x, constant(low, m.x.type), constant(high, m.x.type)) -- an absent bound would clip infinities
  end
end
