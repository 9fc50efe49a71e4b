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
    local z = forms.standard(a, queries, added, {scale = scale, softcap = a.softcap, is_causal = is_causal})
    return {bias.settle(a, z[1], factor, a.p and z[3] or a.v), z[2], z[3]}
  end
end
