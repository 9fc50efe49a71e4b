-- Attention that no target's op would compute exactly becomes attention that one does.
local attention = require "moonfuse.attention"
local empty = require "lower.empty"
local finite = require "moonfuse.finite"
local forms = require "lower.attention.forms"
local masks = require "moonfuse.masks"
local opsets = require "lower.opsets"
local plain = require "moonfuse.plain"

stage "lower"
target{except = "moonfuse"}

-- Declines unless the target has an op for the attention, once these fields of its description have changed.
local function need_some_form(a, changes)
  local opset = (target.prefers.newer_opset_for or {}).Attention and opsets.NEWEST or a.graph:opset()
  if not forms.choose(setmetatable(changes or {}, {__index = a}), opset) then
    decline "the target has no op for the result"
  end
end

-- The logsumexp of an SDPA => plain ops, since no target's op gives it. The SDPA is then lowered for its other results.
function rule.sdpa_logsumexp_outside(y, q, k, v, mask, past_k, past_v, attrs)
  local z = plain.pattern(q, k, v, optional(mask), past_k, past_v, attrs)[1]
  local function is_read(x) return x and (x.is_output or x.readers[1]) end
  need(function(m) return is_read(m.y.producer.outputs[2]) and is_read(m.y) end, "not both results are read")
  return {named(y, z), z[2]}, function(m)
    need_some_form(forms.describe(m.y.producer))
    return {m.y, plain.attention(m)[2]}
  end
end

-- A mask that replaces the scores of whole keys => zeros for those keys, and a mask that is added. That is exact for
-- any fill, and for keys that hold NaN.
function rule.sdpa_zero_masked_keys(y, q, k, v, keep, attrs)
  need(function(m) return m.keep.type == "bool" and m.attrs.dead_row ~= "runtime" end, "the mask is added already")
  return named(y, fused.SDPA(q "b h s d", k "b hkv l d", v, keep "b? 1? 1? l", attrs)), function(m)
    local a, fill = forms.describe(m.y.producer), m.attrs.mask_fill
    if a.is_finite and fill < -1e30 then decline "adding this fill is the same as replacing by it" end
    if a.causal == 1 and not a.is_finite then decline "causality hides other keys for each query" end
    need_some_form(a, {mask = {type = a.type}})
    local by_key = reshape(keep, {masks.batch(m.keep), 1, m.l, 1})
    local queries = q
    if not finite.beside(m.q, m.v) then
      queries = Where(Greater(ReduceSum(Cast(by_key, {to = "float32"}), {2}), 0), q, 0)
    end
    return fused.SDPA(queries, Where(by_key, k, 0), v, Where(keep, constant(0, a.type), fill),
                      attrs{mask_fill = -math.huge})
  end
end

-- float16 attention whose mask selects the lowest float16 runs in float32, where adding the lowest float selects too.
function rule.sdpa_widened(q, k, v, mask, past_k, past_v, attrs)
  trust "only scores past the range of float16 tell the two fills apart"
  need(function(m) return m.q.type == "float16" and m.mask.type == "bool" end, "only for float16 with a boolean mask")
  local y = fused.SDPA(q, k, v, mask, optional(past_k), optional(past_v), attrs{mask_fill = masks.LOWEST.float16})
  return {y, y[3], y[4]}, function(m)
    local function wide(x) return x and Cast(x, {to = "float32"}) end
    local function narrow(x) return Cast(x, {to = "float16"}) end
    local z = fused.SDPA(wide(m.q), wide(m.k), wide(m.v), mask, wide(m.past_k), wide(m.past_v),
                         attrs{mask_fill = masks.LOWEST.float32})
    return {narrow(z), narrow(z[3]), narrow(z[4])}
  end
end

-- Attention over a selection that may be empty => an If, which gives zeros then and leaves the kernel out.
function rule.sdpa_unless_empty(y, q, k, v, mask, past_k, past_v, attrs)
  local z = attention.pattern(q, k, v "b hkv l dv", optional(mask), past_k, past_v, attrs)
  need(function(m) return empty.may_arise(m.y.graph, {m.b, m.s, attention.key_count(m)}) end,
       "it is empty only if an input of the model is")
  return {named(y, z), z[3], z[4]}, function(m)
    local a = forms.describe(m.y.producer)
    need_some_form(a)
    local keys, values = attention.joined(m.past_k, m.k), attention.joined(m.past_v, m.v)
    local out = If(Greater(shape{a.b * a.s * a.t}, 0), {
      then_branch = function() return fused.SDPA(q, keys, values, m.mask, attrs) end,
      else_branch = function() return Expand(constant(0, a.type), shape{a.b, a.h, a.s, a.dv}) end,
    })
    return {out, keys, values}
  end
end
