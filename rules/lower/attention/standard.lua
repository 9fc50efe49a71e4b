local bias = require "lower.attention.bias"
local forms = require "lower.attention.forms"

stage "lower"
target{has = "Attention"}

-- SDPA => the standard Attention, with grouped heads, past and present.
function rule.sdpa_via_attention(y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  expect("SDPA", "attention goes back to plain ops, with its Softmax")
  local pattern, describe = forms.pattern("Attention", y, q, k, v, mask, keep, fill, past_k, past_v, attrs)
  return pattern, function(m)
    local a = describe(m)
    local is_causal = a.is_triangle and a.window == 0 and not a.mask
    local added, may_be_dead, factor
    if not is_causal then added, may_be_dead = bias.of(a) end
    if may_be_dead then added, factor = bias.revive(a, added) end
    local queries, scale = a.q, a.scale
    -- The op takes only a positive scale.
    if scale and scale <= 0 then queries, scale = a.q * scale, 1 end
    -- With the heads side by side, the Transposes that split and join them vanish.
    local is_flat = math.type(a.h) and math.type(a.hkv) and a.q.producer and a.q.producer.op == "Transpose"
    local function given(x) return is_flat and view(x, "b m n e -> b n (m e)") or x end
    local z = Attention(given(queries), given(a.k), given(a.v), added, a.past_k, a.past_v, {
      scale = scale, softcap = a.softcap, is_causal = is_causal,
      q_num_heads = is_flat and a.h or nil, kv_num_heads = is_flat and a.hkv or nil})
    local out = is_flat and view(z, "b s (h dv) -> b h s dv") or z
    return {bias.settle(a, out, factor, a.p and z[3] or a.v), z[2], z[3]}
  end
end
