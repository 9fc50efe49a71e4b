-- A module: SDPA's mask as a bias that every kernel reads alike, and what its guard against NaN becomes.
--
-- Kernels differ on a dead row, in which every score is -inf: some give NaN, and some zeros. So such a row gets a
-- bias of 0, and its result is multiplied by 0 or NaN afterwards. A NaN in the values then still shows.
local masks = require "moonfuse.masks"

local bias = {}

-- Some kernels count the lowest float as -inf, and one on CUDA overflows from -2.3e38 down. Below these numbers a
-- bias is moved half way up to them, which keeps -inf and the order of the rest.
local MILD = {float32 = -1e38, bfloat16 = -1e38, float16 = -65440}

local function milder(x, type)
  return (math.type(x) and math.max or Max)(x, x * 0.5 + MILD[type] * 0.5)
end

-- The mask's condition and the number that it adds, if it is a choice between that and 0.
local function as_choice(a)
  if a.mask and a.mask.type == "bool" then return a.mask, masks.addend(a.mask_fill, a.type) end
  return a.keep, a.fill
end

local function may_have_dead_rows(a)
  local keep, fill = as_choice(a)
  return masks.may_hide_all(a, a.s, a.t) or a.mask and not (keep and fill > -math.huge)
end

-- The mask and the causal flag as one tensor to add, or false; and for each row whether it is live, unless all are or
-- it is left to the kernel. `is_plain` says that the kernel treats the lowest float, and -inf, as plain ops do.
function bias.of(a, is_plain)
  local keep, fill = as_choice(a)
  local values = a.mask
  if keep then
    values = Where(keep, constant(0, a.type), is_plain and fill or milder(fill, a.type))
  elseif a.mask and not is_plain then
    values = milder(a.mask, a.type)
  end
  local whole = masks.bias(a.mask, a, a.type, a.s, a.t, values)
  return whole, may_have_dead_rows(a)
end

-- Takes the dead rows out of a bias. Returns it, and the factor for the result: 1, or what a dead row gives.
function bias.revive(a, whole)
  -- CUDA has no ReduceMax and no Equal at some opsets, and compares no bfloat16.
  local compared = a.type == "bfloat16" and Cast(whole, {to = "float32"}) or whole
  local live = Greater(ReduceSum(Cast(Greater(compared, -math.huge), {to = "float32"}), {-1}), 0)
  return Where(live, whole, 0), Where(live, constant(1, a.type), a.dead_row == "zero" and 0 or 0 / 0)
end

-- The kernel's result `y`, of [batch, heads, queries, size], as SDPA would have it. `factor` is that of `revive`, and
-- `values` are all the values. The work is done with the heads side by side, so that no Transpose is left around it.
function bias.settle(a, y, factor, values)
  local is_guarded = a.dead_row == "zero" and not a.is_finite
  if not factor and not is_guarded then return y end
  local function flat(x) return view(x, "n m r e -> n r m e") end
  local z = factor and flat(y) * flat(factor) or flat(y)
  if is_guarded then
    -- A row of NaN weights becomes zeros, and its result 0 times the values.
    local nothing = ReduceSum(values * 0, {2})
    z = Where(IsNaN(z), flat(view(nothing, "b hkv 1 dv -> b (hkv g) 1 dv", {g = a.h // a.hkv})), z)
  end
  return view(z, "n r m e -> n m r e")
end

return bias
