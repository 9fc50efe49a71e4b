-- A module: which of the target's ops an SDPA becomes. Each op has its objections here, and the target ranks those
-- that have none. The sizes are named as in docs/attention.md.
local attention = require "moonfuse.attention"
local finite = require "moonfuse.finite"
local masks = require "moonfuse.masks"
local padding = require "attention.padding"
local set = require "moonfuse.set"

local forms = {}

local IS_VIEW = set "Reshape Transpose Squeeze Unsqueeze Flatten Identity"

-- An SDPA node as a table: its attributes, inputs and sizes. `p` is nil without a past.
function forms.describe(node)
  local a = node.attrs
  a.q, a.k, a.v, a.mask, a.past_k, a.past_v = table.unpack(node.inputs)
  if a.q.rank ~= 4 or a.k.rank ~= 4 or a.v.rank ~= 4 or a.past_k and a.past_k.rank ~= 4 then return nil end
  a.graph, a.type, a.b, a.h, a.s, a.d = node.graph, a.q.type, table.unpack(a.q.shape)
  a.hkv, a.l, a.dv, a.p = a.k.shape[2], a.k.shape[3], a.v.shape[4], a.past_k and a.past_k.shape[3] or nil
  a.t = attention.key_count(a)
  a.is_triangle = masks.is_lower_triangle(a, a.s, a.l, a.p)
  a.is_finite = finite.scores(a.q, a.k, a.v)
  -- The padding mask gives the lengths, where the past may be a buffer that is longer than its contents.
  a.real_tokens = a.p and a.past_k.is_input and a.is_triangle and not a.mask and padding.is_assumed()
      and padding.input_of_causal_masks(a.graph.model)
  a.shares_cache = a.real_tokens and true or false
  return a
end

-- All of these ops add their masks.
local function common_objection(a)
  local is_choice = a.mask and a.mask.type == "bool"
  if a.dead_row == "runtime" then return "a model's own Attention stays Attention" end
  if (is_choice or a.causal == 1) and not a.is_finite then
    return "a score may be NaN, which the mask would replace and the op would keep"
  end
  return is_choice and select(2, masks.addend(a.mask_fill, a.type)) or nil
end

local OBJECTIONS = {}

OBJECTIONS["ms.MultiHeadAttention"] = function(a)
  if a.softcap ~= 0 then return "MultiHeadAttention has no soft cap" end
  if a.scale == 0 then return "MultiHeadAttention reads scale 0 as its default" end
  if not math.type(a.hkv) or a.h % a.hkv ~= 0 then return "MultiHeadAttention needs a fixed number of heads" end
end

OBJECTIONS["ms.GroupQueryAttention"] = function(a)
  local LARGEST_FOR_FLASH = 256
  if not a.is_triangle then return "it is not proved causal" end
  if a.p and a.b ~= 1 and a.s ~= 1 and not a.shares_cache then return "a past needs one sequence or one new token" end
  if a.scale == 0 then return "GroupQueryAttention reads scale 0 as its default" end
  if not (math.type(a.h) and math.type(a.hkv) and math.type(a.d)) or a.d % 8 ~= 0 or a.dv ~= a.d then
    return "the heads must be fixed, and of one size that is a multiple of 8"
  end
  if target.prefers.gpu_safe and a.d > LARGEST_FOR_FLASH then return "the heads are too large for a GPU's kernels" end
end

function OBJECTIONS.Attention(a, opset)
  if opset < 23 then return "the model's opset lacks Attention" end
  if a.softcap ~= 0 and (a.mask or a.causal == 1) then return "runtimes disagree on a soft cap with a mask" end
end

local function objection(op, a, opset)
  if not a.type or not target.allows(op, a.type) then return "the target has no kernel for this type" end
  return common_objection(a) or OBJECTIONS[op](a, opset)
end

local USUAL_ORDER = {"Attention", "ms.MultiHeadAttention", "ms.GroupQueryAttention"}

-- The op that the attention `a` becomes in a model of that opset, or nil.
function forms.choose(a, opset)
  for _, op in ipairs(target.prefers.attention and target.prefers.attention(a) or USUAL_ORDER) do
    if OBJECTIONS[op] and not objection(op, a, opset) then return op end
  end
end

-- The node that has just split the heads of `x` apart, or nil. A rotation is lowered to work before that node.
local function splitter(x)
  if x.op == "RoPE" then return splitter(x.producer.inputs[1]) end
  local is_lone_head = x.shape[2] == 1 and (x.op == "Reshape" or x.op == "Unsqueeze")
  return (x.op == "Transpose" or is_lone_head) and x.producer or nil
end

-- Whether the heads lay side by side, after the batch and the tokens. The keys may have been transposed twice since.
local function were_side_by_side(a)
  local node = math.type(a.h) and math.type(a.hkv) and splitter(a.k) and splitter(a.q)
  return node and (node.op ~= "Transpose" or table.concat(node.attrs.perm or {}, " ") == "0 2 1 3")
end

-- Where ONNX cannot tell the width of values that lie side by side, it infers 0, and the file would not load. A saved
-- file states what inference knows of inner values, but its inputs and outputs stay as they were declared.
local function shows_width(x)
  local width = (x.declared_shape or {})[3] or false
  if x.rank == 3 and (x.is_input or x.is_output) and not math.type(width) then return false end
  return not IS_VIEW[x.op] or shows_width(x.producer.inputs[1])
end

-- The standard Attention for `a`, as {result, present keys, present values}. It takes the heads side by side where
-- that makes the views vanish which split them.
function forms.standard(a, queries, mask, attrs)
  local is_flat = math.type(a.v.shape[4]) and were_side_by_side(a) and shows_width(a.v)
  local function given(x) return is_flat and view(x, "b m n e -> b n (m e)") or x end
  if is_flat then attrs.q_num_heads, attrs.kv_num_heads = a.h, a.hkv end
  local z = Attention(given(queries), given(a.k), given(a.v), mask, a.past_k, a.past_v, attrs)
  return {is_flat and view(z, "b s (h e) -> b h s e") or z, z[2], z[3]}
end

-- The pattern of any SDPA and its presents, and a function that describes its match or declines it, unless `op` is
-- the choice. Where the mask chooses between 0 and a number, the description has that `keep` and `fill`.
function forms.pattern(op, y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  local choice = named(mask, Where(keep, 0, scalar(fill)))
  local z = attention.pattern(q, k, v "b hkv l dv", optional(choice | mask), past_k, past_v, attrs)
  return {named(y, z), z[3], z[4]}, function(m)
    local a = forms.describe(m.y.producer)
    local opset = a.graph:opset()
    if forms.choose(a, opset) ~= op then decline(objection(op, a, opset) or "the target prefers another form") end
    a.keep, a.fill = m.keep, m.fill
    return a
  end
end

return forms
