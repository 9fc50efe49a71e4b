-- Lets a norm take in the residual sum before it, as for the target cuda. On the CPU that gains a little in onnxruntime
-- 1.26 and loses much in 1.32, but other providers may gain: moonfuse rewrite --rules skip_norms.lua
local SKIP_NORMS = {["ms.SkipLayerNormalization"] = true, ["ms.SkipSimplifiedLayerNormalization"] = true}

target.ort = {ops = SKIP_NORMS}
target.moonfuse = {ops = SKIP_NORMS}
