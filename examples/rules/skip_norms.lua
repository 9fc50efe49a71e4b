-- A norm takes in the residual sum before it. These are not built in, since the CPU kernels of the newest onnxruntime
-- are slower than the two ops apart; other execution providers may gain: moonfuse rewrite --rules skip_norms.lua
stage "lower"
target("ort", "moonfuse")

-- Neither side of the sum may broadcast: where x does, the kernels' output is silently too small.
local function added(sum, x, skip)
  need(function(m) return m.x.type == "float32" or m.x.type == "float16" end, "onnxruntime has no kernel for this type")
  return named(sum, x "b s d" + skip "b s d")
end

-- The sum is the kernel's fourth output, and is written only if something else reads it.
local function with_sum(m, y)
  return {y, (m.sum.is_output or #m.sum.readers > 1) and y[4] or m.sum}
end

-- RMSNorm(x + skip) => com.microsoft SkipSimplifiedLayerNormalization.
function rule.skip_rms_norm(x, skip, sum, gain, epsilon)
  local total, attrs = added(sum, x, skip), {epsilon = epsilon}
  local y = fused.RMSNorm(total, gain, attrs) | RMSNormalization(total, gain "d", attrs)
      | SimplifiedLayerNormalization(total, gain "d", attrs)
  return {y, total}, function(m) return with_sum(m, ms.SkipSimplifiedLayerNormalization(x, skip, gain, attrs)) end
end

-- LayerNorm(x + skip) => com.microsoft SkipLayerNormalization, which loses digits where the mean dwarfs the spread.
function rule.skip_layer_norm(x, skip, sum, gain, bias, epsilon)
  local total, attrs = added(sum, x, skip), {epsilon = epsilon}
  local y = fused.LayerNorm(total, gain, optional(bias), attrs)
      | LayerNormalization(total, gain "d", optional(bias "d"), attrs)
  return {y, total}, function(m) return with_sum(m, ms.SkipLayerNormalization(x, skip, gain, bias, attrs)) end
end

local G = "g (float[B, S, 8] x, float[B, S, 8] skip, float[8] w)"

example.skip_rms_norm {
  name = "the sum goes on to the next layer",
  before = G .. " => (y, sum) { sum = Add(x, skip)  y = fused.RMSNorm <epsilon = 1e-3> (sum, w) }",
  after = G .. [[ => (y, sum) {
    y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 1e-3> (x, skip, w)
  }]],
}
example.skip_rms_norm {
  name = "the sum broadcasts",
  before = G .. " => (y) { sum = Add(x, w)  y = fused.RMSNorm(sum, w) }",
}

example.skip_layer_norm {
  name = "only the norm reads the sum",
  before = G .. " => (y) { sum = Add(x, skip)  y = fused.LayerNorm <epsilon = 1e-3> (sum, w, w) }",
  after = G .. " => (y) { y = com.microsoft.SkipLayerNormalization <epsilon = 1e-3> (x, skip, w, w) }",
}
example.skip_layer_norm {
  name = "the sum broadcasts",
  before = G .. " => (y) { sum = Add(x, w)  y = fused.LayerNorm(sum, w) }",
}
