-- The built-in targets. A lowering says what is exact; a target says which ops are allowed, and which are fastest.
-- docs/targets.md explains the fields and the choices.
local set = require "moonfuse.set"

local FLOATS = {"float32", "float16"}

local STANDARD = "LayerNormalization RMSNormalization RotaryEmbedding "
local BESIDE_ATTENTION = STANDARD .. "ms.RotaryEmbedding ms.Gelu ms.QuickGelu Sum "

local MULTI_HEAD, GROUP_QUERY, ATTENTION = "ms.MultiHeadAttention", "ms.GroupQueryAttention", "Attention"

-- On the CPU, GroupQueryAttention skips the keys that causality hides, but decodes at half the speed.
local function cpu_attention(a)
  local SHORT_PROMPT = 256
  local is_short = a.s <= SHORT_PROMPT
  local is_long_prompt = not a.p and a.h ~= a.hkv and not is_short
  return (is_long_prompt or a.softcap ~= 0 or a.shares_cache) and {GROUP_QUERY, MULTI_HEAD} or {MULTI_HEAD}
end

-- GroupQueryAttention's bias is refused by the CUDA provider of onnxruntime 1.26, and ignored by DirectML's.
local function portable_attention(a)
  return a.mask and {MULTI_HEAD} or cpu_attention(a)
end

-- Flash attention takes no mask. MultiHeadAttention reaches it only in float16 and without grouped heads.
local function cuda_attention(a)
  local order = {ATTENTION, MULTI_HEAD}
  local is_grouped = a.h ~= a.hkv
  if a.type == "float32" or not is_grouped and a.type == "float16" then order = {MULTI_HEAD, ATTENTION} end
  if not a.mask then table.insert(order, 1, GROUP_QUERY) end
  return order
end

-- By the opset from which the CUDA provider has no kernel for them: in any release, and in 1.26.
local LOST_ON_CUDA = {[22] = "Elu EyeLike InstanceNormalization MaxPool Selu ThresholdedRelu"}
local LOST_ON_OLDEST_CUDA = {
  [19] = "Equal",
  [20] = "ReduceMax ReduceMin",
  [22] = LOST_ON_CUDA[22] .. " ConvTranspose Cos GRU LSTM Mish RNN Round Sin Softplus Softsign",
}

target.ort = {
  types = FLOATS,
  ops = set(BESIDE_ATTENTION .. MULTI_HEAD, {[GROUP_QUERY] = {"float16"}}),
  prefers = {attention = portable_attention, gpu_safe = true},
}

target.cpu = {
  parent = "ort",
  ops = {[GROUP_QUERY] = FLOATS, ["ms.Attention"] = {"float32"}},
  prefers = {attention = cpu_attention, gpu_safe = false},
}

target.cuda = {
  parent = "ort",
  types = {"float32", "float16", "bfloat16"},
  ops = set("Attention ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization",
            {[GROUP_QUERY] = {"float16", "bfloat16"}, Sum = false}),
  prefers = {attention = cuda_attention, causal_flag = true, newer_opset_for = set(ATTENTION),
             lost_kernels = LOST_ON_OLDEST_CUDA},
}

target.onnx = {
  types = FLOATS,
  ops = set(STANDARD .. "Attention Gelu"),
  prefers = {newer_opset_for = set(STANDARD .. "Attention Gelu"), lost_kernels = LOST_ON_CUDA, standard_only = true},
}

target.moonfuse = {types = FLOATS, ops = set(BESIDE_ATTENTION .. "fused.SDPA")}

-- The same, where SDPA may also have functions, which no plugin of onnxruntime could read.
target.executor = {parent = "moonfuse", prefers = {functions = true}}

-- The provider must give onnxruntime's results, and its releases treat the masks of Attention each in their own way.
target.provider = {parent = "executor", prefers = {lowest_float = "is_dead"}}
target.provider_before_1_28 = {parent = "provider", prefers = {lowest_float = "hides"}}
