local need_legal = require "lower.legal"
local parts = require "norm.parts"

stage "lower"

-- Neither side of the sum may broadcast: where x does, the kernels' output is silently too small.
local function residual(sum, x, skip) return named(sum, x "b s d" + skip "b s d") end

local function is_shared(sum) return sum.is_output or #sum.readers > 1 end

-- The sum is a Skip kernel's fourth output, and is written only if something else reads it.
local function with_sum(m, y) return {y, is_shared(m.sum) and y[4] or m.sum} end

target{has = "ms.SkipSimplifiedLayerNormalization"}

-- RMSNorm(x + skip) => com.microsoft SkipSimplifiedLayerNormalization.
function rule.skip_rms_norm(x, skip, sum, gain, epsilon)
  need_legal("ms.SkipSimplifiedLayerNormalization", "x", "gain")
  local total, attrs = residual(sum, x, skip), {epsilon = epsilon}
  local y = fused.RMSNorm(total, gain, attrs) | RMSNormalization(total, gain "d", attrs)
      | SimplifiedLayerNormalization(total, gain "d", attrs)
  return {y, total}, function(m) return with_sum(m, ms.SkipSimplifiedLayerNormalization(x, skip, gain, attrs)) end
end

target{has = "RMSNormalization"}

-- RMSNorm => RMSNormalization. Before opset 23 it goes back to plain ops, in the spelling that onnxruntime fuses.
function rule.rms_norm_onnx(x, gain, attrs)
  need_legal("RMSNormalization", "x", "gain")
  return fused.RMSNorm(x "... d", gain "d", attrs), RMSNormalization(x, gain, attrs)
end

target{has = "LayerNormalization"}

local function is_centred(x)
  local mean = x.op == "Sub" and x.producer.inputs[2].producer
  if not mean or mean.op ~= "ReduceMean" or mean.inputs[1] ~= x.producer.inputs[1] then return false end
  local axes = mean.attrs.axes or mean.inputs[2] and mean.inputs[2].elements or {}
  return #axes == 1 and (axes[1] == -1 or axes[1] + 1 == x.rank) and mean.attrs.keepdims == 1
end

-- LayerNorm => LayerNorm of the input less its mean. onnxruntime 1.26 takes the variance from the mean square, and so
-- loses the digits of float32 where the mean dwarfs the spread.
function rule.centre_layer_norm(x, gain, bias, attrs)
  need(function(m) return m.x.type == "float32" end, "the kernels compute in a wider type")
  need(function(m) return not is_centred(m.x) end, "the mean has been subtracted")
  need(function(m) return m.x.graph:opset() >= 17 or not parts.was_usual[m.x] end,
       "it goes back to the very ops that it came from")
  return fused.LayerNorm(x, gain, optional(bias), attrs), fused.LayerNorm(x - ReduceMean(x, {-1}), gain, bias, attrs)
end

target{has = "ms.SkipLayerNormalization"}

-- LayerNorm(x + skip) => com.microsoft SkipLayerNormalization. It too takes the variance from the mean square, so in
-- float32 it is used only where onnxruntime would make it itself.
function rule.skip_layer_norm(x, skip, sum, gain, bias, epsilon)
  need_legal("ms.SkipLayerNormalization", "x", "gain")
  need(function(m) return m.x.type ~= "float32" or not is_shared(m.sum) end, "it would lose digits in float32")
  local total, attrs = residual(sum, x, skip), {epsilon = epsilon}
  local y = fused.LayerNorm(total, gain, optional(bias), attrs)
      | LayerNormalization(total, gain "d", optional(bias "d"), attrs)
  return {y, total}, function(m) return with_sum(m, ms.SkipLayerNormalization(x, skip, gain, bias, attrs)) end
end

target{has = "LayerNormalization"}

-- LayerNorm => LayerNormalization. Before opset 17 it goes back to plain ops, in the spelling that onnxruntime fuses.
function rule.layer_norm_onnx(x, gain, bias, attrs)
  need_legal("LayerNormalization", "x", "gain")
  need(function(m) return m.x.graph:opset() >= 17 end, "the model's opset lacks the op")
  return fused.LayerNorm(x "... d", gain "d", optional(bias), attrs), LayerNormalization(x, gain, bias, attrs)
end

-- This is not worth a guard on the inputs' sizes, which no rule of the last stage asks for.
stage "finish"
target{has = "Sum"}

-- LayerNormalization(x + skip) => the same with Sum, which onnxruntime does not fuse into its slower Skip form.
function rule.residual_sum_ort(x, skip, sum, gain, bias, attrs)
  need_legal("Sum", "x")
  need(function(m) return not is_shared(m.sum) end, "onnxruntime leaves a shared sum alone")
  return LayerNormalization(named(sum, x "_ _ d" + (skip "_ _ d" | skip "_ d")), gain, optional(bias), attrs),
         LayerNormalization(Sum(x, skip), gain, bias, attrs)
end
