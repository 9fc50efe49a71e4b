-- Repeated key and value heads in their rarer spellings: from any layout, and in either order.
local masks = require "moonfuse.masks"

stage "absorb"

local LAYOUTS = {"b hkv t %s", "b t hkv %s", "b t (hkv %s)", "b hkv %s t",
                 "b hkv 1 t %s", "b 1 hkv t %s", "b t hkv 1 %s"}

-- A pattern for `x` with its heads repeated as `heads`, and a term for it as [batch, heads, keys, size].
local function repeated(x, size, heads)
  local pattern, shared
  for _, layout in ipairs(LAYOUTS) do
    local from = layout:format(size)
    local source = x(from) -- absent from the replacement unless this is the layout that matched
    local spread = view(source, ("%s -> b %s t %s"):format(from, heads, size))
    local kept = view(source, ("%s -> b hkv t %s"):format(from, size))
    pattern, shared = pattern and pattern | spread or spread, shared and shared | kept or kept
  end
  return pattern, shared
end

-- Keys that are repeated straight from their projection, or as columns.
function rule.gqa_any_layout(q, k, v, mask, attrs)
  local keys, shared_keys = repeated(k, "d", "(hkv g)")
  local values, shared_values = repeated(v, "dv", "(hkv g)")
  need(function(m) return m.g ~= 1 end, "nothing is repeated")
  return fused.SDPA(q, keys, values, optional(mask), attrs), fused.SDPA(q, shared_keys, shared_values, mask, attrs)
end

-- Heads repeated as 0 1 0 1 0 1 are shared once the query heads are put in the other order.
function rule.gqa_tiled(q, k, v, mask, attrs)
  local keys, shared_keys = repeated(k, "d", "(g hkv)")
  local values, shared_values = repeated(v, "dv", "(g hkv)")
  need(function(m) return m.g ~= 1 end, "nothing is repeated")
  return fused.SDPA(q, keys, values, optional(mask), attrs), function(m)
    local function sorted(x) return view(x, "... (g hkv) i j -> ... (hkv g) i j") end
    local y = fused.SDPA(sorted(q), shared_keys, shared_values,
                         masks.heads(m.mask) == 1 and mask or sorted(mask), attrs)
    return view(y, "b (hkv g) s dv -> b (g hkv) s dv")
  end
end
