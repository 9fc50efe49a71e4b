-- The last word on SDPA's functions: where the executor runs them, masks move in; elsewhere they move out.
local attention = require "moonfuse.attention"
local inside = require "attention.inside"
local plain = require "moonfuse.plain"

stage "lower"

target "executor"

-- A mask or bias that is computed for each query and key => a function that computes it tile by tile.
function rule.sdpa_mask_inside(q, k, v, mask, past_k, past_v, attrs)
  attention.need_free_mask()
  need(function(m) return not attention.has_functions(m.attrs, "sinks") end, "it has functions already")
  need(function(m) return inside.is_worth_moving(m.mask, m.s, attention.key_count(m)) end, "the mask is small or given")
  return plain.pattern(q, k, v, mask, past_k, past_v, attrs), function(m)
    local function computed() return inside.compute(m.mask, nil, nil, m.s, attention.key_count(m)) end
    local function biased(s)
      return s + (m.mask.type == "float32" and computed() or Cast(computed(), {to = "float32"}))
    end
    local functions = m.mask.type == "bool" and {keep = computed} or {score = biased}
    local y = fused.SDPA(q, k, v, nil, past_k, past_v, attrs(functions))
    return attention.outputs(y)
  end
end

target{except = "executor"}

-- SDPA with a keep function and no other => SDPA with that mask. With other functions => plain ops.
function rule.sdpa_functions_outside(q, k, v, mask, past_k, past_v, attrs)
  need(function(m) return attention.has_functions(m.attrs) end, "it has no functions")
  return plain.pattern(q, k, v, optional(mask), past_k, past_v, attrs), function(m)
    if m.mask or attention.has_functions(m.attrs, "keep") then return plain.attention(m) end
    local others = {}
    for name, value in pairs(m.attrs) do others[name] = name ~= "keep" and value or nil end
    local y = fused.SDPA(q, k, v, plain.call(m, "keep"), past_k, past_v, others)
    return attention.outputs(y)
  end
end
