local bias = require "lower.attention.bias"
local empty = require "lower.empty"
local forms = require "lower.attention.forms"
local padding = require "attention.padding"

stage "lower"
target{has = "ms.GroupQueryAttention"}

-- `last` is each sequence's length less 1, and `total` the greatest length.
local function group_query(a, last, total)
  local added, may_be_dead, factor
  if a.mask then added, may_be_dead = bias.of(a) end
  if may_be_dead then added, factor = bias.revive(a, added) end
  local function flat(x) return view(x, "b m s d -> b s (m d)") end
  local q, k, v = flat(a.q), flat(a.k), flat(a.v)
  -- As one tensor, they escape a faulty fusion that onnxruntime makes on CUDA. And DirectML, which would ignore the
  -- cap and the window, refuses them.
  if target.prefers.gpu_safe then q, k, v = Concat(q, k, v, {axis = -1}), nil, nil end
  local z = ms.GroupQueryAttention(q, k, v, a.past_k, a.past_v, last, total, nil, nil, nil, added, {
    num_heads = a.h, kv_num_heads = a.hkv, scale = a.scale, softcap = a.softcap,
    local_window_size = a.window > 0 and a.window or -1})
  return {bias.settle(a, view(z, "b s (h d) -> b h s d"), factor, a.p and z[3] or a.v), z[2], z[3]}
end

local function lengths(real_tokens) return ReduceSum(Cast(real_tokens, {to = "int32"}), {1}, {keepdims = 0}) end

-- With `--assume`: causal SDPA with a cache => GroupQueryAttention with its lengths from the padding mask, so that past
-- and present can be one buffer.
function rule.sdpa_via_shared_cache(y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  trust "a sample of the padding mask would not fit the cache"
  need(padding.is_assumed, "it needs --assume")
  local pattern, describe = forms.pattern("ms.GroupQueryAttention", y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  return pattern, function(m)
    local a = describe(m)
    if not a.shares_cache then decline "no padding mask tells the lengths" end
    local width, zero = Gather(Shape(a.real_tokens), {1}), empty.test(a.graph, {a.b})
    return group_query(a, lengths(a.real_tokens) - 1, Cast(zero and width + zero or width, {to = "int32"}))
  end
end

-- Causal SDPA => com.microsoft GroupQueryAttention.
function rule.sdpa_via_group_query(y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  need(function(m) return m.attrs.causal == 1 end, "it is not proved causal")
  local pattern, describe = forms.pattern("ms.GroupQueryAttention", y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  return pattern, function(m)
    local a = describe(m)
    if a.shares_cache then decline "the lengths come from the padding mask" end
    -- Every sequence counts all keys, so that padding on either side is left to the bias.
    local zero = empty.test(a.graph, {a.b})
    local total = Cast(zero and shape{a.t} + zero or shape{a.t}, {to = "int32"})
    return group_query(a, Expand(total - 1, shape{a.b}), total)
  end
end
