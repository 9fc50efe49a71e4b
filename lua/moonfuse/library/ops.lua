-- The internal ops that rules raise to and lower from, each defined by what it computes.
-- fused.SDPA has a kernel, and is defined in C.

-- Norms of narrow floats are computed in float32. They square by Pow, since onnxruntime fuses that spelling.
local function widened(x, compute)
  local is_narrow = x.type == "float16" or x.type == "bfloat16"
  return is_narrow and Cast(compute(Cast(x, {to = "float32"})), {to = x.type}) or compute(x)
end

-- Over the last axis; the gain is as long as that.
function op.RMSNorm(x, gain, attrs)
  local epsilon = attrs{epsilon = 1e-5}.epsilon
  return widened(x, function(w) return w / Sqrt(ReduceMean(w ^ 2, {-1}) + epsilon) end) * gain
end

-- Over the last axis; the gain and the optional bias are as long as that.
function op.LayerNorm(x, gain, bias, attrs)
  local epsilon = attrs{epsilon = 1e-5}.epsilon
  local y = widened(x, function(w)
    local centred = w - ReduceMean(w, {-1})
    return centred / Sqrt(ReduceMean(centred ^ 2, {-1}) + epsilon)
  end) * gain
  return bias and y + bias or y
end

-- `approximate` is "none" or "tanh".
function op.Gelu(x, attrs)
  local is_exact = attrs{approximate = "none"}.approximate == "none"
  local gate = is_exact and Erf(x * math.sqrt(0.5)) or Tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi))
  return x * 0.5 * (gate + 1)
end

-- Rotates n pairs of elements, where n is the tables' last size; the rest of x's last axis passes through.
-- Pair i is (i, n + i), or with `interleaved` (2i, 2i + 1). The tables broadcast over x's other axes.
function op.RoPE(x, cos, sin, attrs)
  local step = attrs{interleaved = 0}.interleaved + 1
  local n, size = cos.shape[cos.rank], x.shape[x.rank]
  if 2 * n > size then decline "the tables have more angles than x has pairs" end
  local first = Slice(x, 0, n * step, -1, step)
  local second = Slice(x, step == 1 and n or 1, 2 * n, -1, step)
  local a, b = first * cos - second * sin, second * cos + first * sin
  local turned = step == 1 and Concat(a, b, {axis = -1})
      or view(Concat(Unsqueeze(a, {-1}), Unsqueeze(b, {-1}), {axis = -1}), "... n 2 -> ... (n 2)")
  return 2 * n == size and turned or Concat(turned, Slice(x, 2 * n, size, -1), {axis = -1})
end
