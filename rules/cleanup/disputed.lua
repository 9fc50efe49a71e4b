-- A module: the nodes on constants whose result the standard leaves open, or on which runtimes stray from it.
-- They are not folded, so that the runtime still gives the result.
local count = require("cleanup.growth").count

local MOST_READ = 1 << 14

local function is_float(value) return value.type:find "float" end

-- Whether an element of a constant fails the test. A large one is taken to pass.
local function has_outlier(x, test)
  local elements = count(x) <= MOST_READ and x.tensor:reshape{count(x)} or {}
  for k = 1, #elements do
    if not test(elements[k]) then return true end
  end
end

local function reads_nan(node) return has_outlier(node.inputs[1], function(x) return x == x end) end
local function reads_no_number(node) return has_outlier(node.inputs[1], function(x) return x - x == 0 end) end

-- A float that an integer type cannot hold has no defined result. Into four bits, some round and some truncate.
local function cast(node)
  local x, to = node.inputs[1], node.outputs[1].type
  local unsigned, bits = to:match "^(u?)int(%d+)$"
  if not bits or not is_float(x) then return to == "float8e8m0" end
  local limit = 2.0 ^ (unsigned == "" and bits - 1 or bits)
  local least = unsigned == "" and -limit or 0
  return tonumber(bits) < 8 or has_outlier(x, function(element) return element < limit and element > least - 1 end)
end

-- Some runtimes raise and sum integers in floating point, where others wrap around.
local function power(node)
  local base, exponent = node.inputs[1], node.inputs[2]
  return not is_float(base) and analysis.magnitudes(base).most ^ analysis.magnitudes(exponent).most >= 2 ^ 31
end

local function sum(node)
  local x = node.inputs[1]
  return count(x) == 0 or not is_float(x) and analysis.magnitudes(x).most * count(x) >= 2 ^ 31
end

-- Inference gives no size where runtimes place the windows differently.
local function window(node) return not count(node.outputs[1]) or reads_no_number(node) end

-- onnxruntime copies an image whose size stays, whatever the scales.
local function resize(node)
  local x, attrs = node.inputs[1], node.attrs
  return attrs.antialias == 1 or attrs.coordinate_transformation_mode == "tf_crop_and_resize"
      or not is_float(x) and attrs.mode ~= "nearest" or count(x) == count(node.outputs[1])
end

local function has_fraction(value)
  return is_float(value) and has_outlier(value, function(x) return x % 1 == 0 end)
end

-- Processors differ on a shift by all of a number's bits, or more.
local function shift(node)
  local bits = tonumber(node.inputs[1].type:match "%d+")
  return has_outlier(node.inputs[2], function(by) return 0 <= by and by < bits end)
end

-- The standard reads an absent bound as the largest finite number. Some runtimes read it as no bound.
local function clip(node) return not (node.inputs[2] and node.inputs[3]) and reads_no_number(node) end

local BY_OP = {
  BitShift = shift, Cast = cast, CastLike = cast, Clip = clip, Pow = power, Resize = resize,
  ReduceL1 = sum, ReduceMean = sum, ReduceSum = sum,
  AveragePool = window, ConvTranspose = window, MaxPool = window,
  ArgMax = reads_nan, ArgMin = reads_nan, Hardmax = reads_nan, ReduceMax = reads_nan, ReduceMin = reads_nan,
  DynamicQuantizeLinear = reads_no_number, LogSoftmax = reads_no_number,
  Dropout = function(node) return node.outputs[2] end,
  LpPool = function(node) return window(node) or analysis.magnitudes(node.inputs[1]).most ^ node.attrs.p > 1e30 end,
  OneHot = function(node) return has_fraction(node.inputs[1]) end,
  Range = function(node) return has_fraction(node.inputs[1]) or has_fraction(node.inputs[3]) end, -- sums drift
  TopK = function(node) return node.attrs.sorted == 0 or reads_nan(node) end,
}

return function(node) return BY_OP[node.op] and BY_OP[node.op](node) end
