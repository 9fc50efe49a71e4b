-- Attention and rotary embedding, each at a small size and at those of a large model.
local cases = require("check.cases").new()

local models = {
  small = { B = "B", H = 4, K = 2, S = "S", T = "T", P = "P", D = 8 },
  large = { B = "B", H = 32, K = 8, S = "S", T = "T", P = "P", D = 128 },
  prompt = { B = 1, H = 32, K = 8, S = 4096, T = 4096, P = 4096, D = 128 },
  step = { B = 1, H = 32, K = 8, S = 1, T = 4096, P = 4095, D = 128 },
}

for _, size in ipairs { "small", "large", "prompt", "step" } do
  local model = models[size]
  local function add(verdict, name, graph, rule, opset)
    local function fill(text) return (text:gsub("%$(%u)", model)) end
    cases[verdict](cases, { name .. ", " .. size, fill(graph), fill(rule), opset = opset })
  end

  local function spelt(scores, weights)
    return ([[(float[$B,$H,$S,$D] q, float[$B,$H,$T,$D] k, float[$B,$H,$T,$D] v, float[$B,1,$S,$T] mask)
      <float c = {0.125}, float cap = {50}, float zero = {0}> {
        kt = Transpose <perm = [0,1,3,2]> (k) qk = MatMul(q, kt) s = Mul(qk, c) %s
        masked = Add(%s, mask) p = Softmax(masked) %s y = MatMul(%s, v)
      }]]):format(scores or "", scores and "capped" or "s", weights or "", weights and "guarded" or "p")
  end
  local function raise(replacement)
    return ([[(q, k, v, mask)
      local s = MatMul(q, Transpose(k, {perm = {0, 1, 3, 2}})) * 0.125
      local p = Softmax((Tanh(s / 50) * 50 | s) + mask)
      return MatMul(Where(IsNaN(p), 0, p) | p, v), fused.SDPA(q, k, v, %s)]]):format(replacement)
  end
  local capped = spelt "d = Div(s, cap) t = Tanh(d) capped = Mul(t, cap)"
  local guarded = spelt(nil, "n = IsNaN(p) guarded = Where(n, zero, p)")
  add("right", "SDPA", spelt(), raise "mask, {scale = 0.125}")
  add("wrong", "a scale 1% off", spelt(), raise "mask, {scale = 0.12625}")
  add("wrong", "a dropped mask", spelt(), raise "{scale = 0.125}")
  add("wrong", "zeros for dead rows", spelt(), raise "mask, {scale = 0.125, dead_row = 'zero'}")
  add("right", "a soft cap", capped, raise "mask, {scale = 0.125, softcap = 50}")
  add("wrong", "a dropped soft cap", capped, raise "mask, {scale = 0.125}")
  add("right", "a guard", guarded, raise "mask, {scale = 0.125, dead_row = 'zero'}")
  add("wrong", "a dropped guard", guarded, raise "mask, {scale = 0.125}")

  local flagged = [[(float[$B,$H,$S,$D] q, float[$B,$H,$T,$D] k, float[$B,$H,$T,$D] v, bool[$B,1,$S,$T] mask) {
    y = moonfuse.SDPA(q, k, v, mask) }]]
  local as_bias = "(q, k, v, mask) need(function(m) return m.mask.type == 'bool' end, 'a flag')"
    .. "return fused.SDPA(q, k, v, mask), fused.SDPA(q, k, v, Log(Cast(mask, {to = 1})), {%s})"
  add("right", "a boolean mask as a bias", flagged, as_bias:format "")
  add("wrong", "a boolean mask's dead rows", flagged, as_bias:format "dead_row = 'zero'")

  local grouped = [[(float[$B,$H,$S,$D] q, float[$B,$K,$T,$D] k, float[$B,$K,$T,$D] v)
    <int64[1] a = {%d}, int64[5] e = {%s}, int64[4] r = {0,$H,-1,$D}> {
      k1 = Unsqueeze(k, a) k2 = Expand(k1, e) k3 = Reshape(k2, r) v1 = Unsqueeze(v, a) v2 = Expand(v1, e)
        v3 = Reshape(v2, r)
      y = moonfuse.SDPA <causal = 1, align = "end"> (q, k3, v3) }]]
  local gqa = [[(q, k, v, attrs) local function wide(x) return view(x, "b h t d -> b (%s) t d") end
    return fused.SDPA(q, wide(k), wide(v), attrs), fused.SDPA(q, k, v, attrs)]]
  local group = model.H // model.K
  add("right", "grouped heads", grouped:format(2, ("1,1,%d,1,1"):format(group)), gqa:format "h g")
  add("wrong", "tiled heads", grouped:format(1, ("1,%d,1,1,1"):format(group)), gqa:format "g h")

  local cached = [[(float[$B,$H,$S,$D] q, float[$B,$K,$S,$D] k, float[$B,$K,$S,$D] v, float[$B,$K,$P,$D] pk,
      float[$B,$K,$P,$D] pv, float[$B,1,$S,total] mask) => (y, keys, values) {
    keys = Concat <axis = 2> (pk, k) values = Concat <axis = 2> (pv, v) y = moonfuse.SDPA(q, keys, values, mask) }]]
  local cache = [[(q, k, v, pk, pv, mask)
    local keys, values = Concat(pk, k, {axis = 2}), Concat(pv, v, {axis = 2})
    local y = fused.SDPA(q, k, v, mask, %s)
    return {fused.SDPA(q, keys, values, mask), keys, values}, {y, y[3], y[4]}]]
  add("right", "a cache", cached, cache:format "pk, pv")
  add("wrong", "a swapped cache", cached, cache:format "pv, pk")

  local plain = [[(float[$B,$H,$S,$D] q, float[$B,$H,$T,$D] k, float[$B,$H,$T,$D] v, float[$B,1,$S,$T] mask) {
    y = moonfuse.SDPA%s (q, k, v, mask) }]]
  local mha = [[(q, k, v, mask, attrs) return fused.SDPA(q "b h s d", k, v, mask, attrs), function(m)
      local y = ms.MultiHeadAttention(view(m.q, "b h s d -> b s (h d)"), m.k, m.v, nil, nil, m.mask, {num_heads = m.h})
      return view(y, "b s (%s) -> b h s d")
    end]]
  local usual_scale = (" <scale = %.9g>"):format(model.D ^ -0.5)
  add("right", "MultiHeadAttention", plain:format "", mha:format "h d")
  add("right", "a scale that is the default", plain:format(usual_scale), mha:format "h d")
  add("wrong", "a scale that is not", plain:format " <scale = 0.5>", mha:format "h d")
  add("wrong", "heads merged the other way", plain:format "", mha:format "d h")
  add("wrong", "a dropped window", plain:format ' <causal = 1, align = "end", window = 64>', [[(q, k, v, mask)
    return fused.SDPA(q, k, v, mask, {causal = 1, align = "end", window = 64}),
      fused.SDPA(q, k, v, mask, {causal = 1, align = "end"})]])

  local rotated = ([[(float[$B,$H,$S,$D] x, float[$B,$S,%d] cos, float[$B,$S,%d] sin)
    <int64[1] z = {0}, int64[1] h = {%d}, int64[1] e = {$D}, int64[1] a = {3}, int64[1] one = {1}> {
      c1 = Concat <axis = 2> (cos, cos) c2 = Unsqueeze(c1, one) s1 = Concat <axis = 2> (sin, sin)
        s2 = Unsqueeze(s1, one)
      lo = Slice(x, z, h, a) hi = Slice(x, h, e, a) n = Neg(hi) t = Concat <axis = 3> (n, lo)
      xc = Mul(x, c2) ts = Mul(t, s2) y = Add(xc, ts) }]]):gsub("%%d", model.D // 2)
  local rope = [[(x, cos, sin, z, h, e, a)
    local function twice(t) return Unsqueeze(Concat(t, t, {axis = 2}), {axes = {1}}) end
    return x * twice(cos) + Concat(-Slice(x, h, e, a), Slice(x, z, h, a), {axis = 3}) * twice(sin),
      RotaryEmbedding(x, cos, sin, {interleaved = %d})]]
  add("right", "rotary embedding", rotated, rope:format(0), 23)
  add("wrong", "interleaved rotary embedding", rotated, rope:format(1), 23)
end

cases:wrong { "a mask that onnxruntime does not broadcast",
  "(float[B,4,S,8] q, float[B,4,T,8] k, float[B,4,T,8] v, float[B,1,1,T] mask) { y = moonfuse.SDPA(q, k, v, mask) }",
  [[(q, k, v, mask) return fused.SDPA(q "b h s d", k, v, mask),
    view(ms.MultiHeadAttention(view(q, "b h s d -> b s (h d)"), k, v, nil, nil, mask, {num_heads = 4}),
      "b s (h d) -> b h s d")]],
  says = "refuses" }
local half = [[(float16[B,4,S,64] q, float16[B,4,64,T] kt, float16[B,4,T,64] v, float16[B,1,S,T] mask)
  <float c32 = {0.125}> { c = Cast <to = 10> (c32) qk = MatMul(q, kt) s = Mul(qk, c) x = Add(s, mask)
  w = Cast <to = 1> (x) p = Softmax(w) h = Cast <to = 10> (p) y = MatMul(h, v) }]]
local half_rule = [[(q, kt, v, mask)
  local x = MatMul(q, kt) * Cast(0.125, {to = 10}) + mask
  return MatMul(Cast(Softmax(Cast(x, {to = 1})), {to = 10}), v),
    fused.SDPA(q, Transpose(kt, {perm = {0, 1, 3, 2}}), v, mask, {scale = %s})]]
cases:right { "SDPA in float16", half, half_rule:format(0.125) }
cases:wrong { "a scale 1% off in float16", half, half_rule:format(0.12625) }
cases:wrong { "causal from the wrong corner",
  '(float[B,4,S,8] q, float[B,4,T,8] k, float[B,4,T,8] v) { y = moonfuse.SDPA <causal = 1, align = "end"> (q, k, v) }',
  '(q, k, v) return fused.SDPA(q, k, v, {causal = 1, align = "end"}), fused.SDPA(q, k, v, {causal = 1})' }
cases:right { "positions that count the tokens of a batch",
  "(float[64,32,512,128] x, float[64,512,64] cos, float[64,512,64] sin) { y = RotaryEmbedding(x, cos, sin) }",
  [[(x, cos, sin) local function rows(t) return reshape(t, {64 * 512, 64}) end
    return RotaryEmbedding(x, cos, sin),
      ms.RotaryEmbedding(x, reshape(Range(0, 64 * 512, 1), {64, 512}), rows(cos), rows(sin))]], opset = 23 }
cases:right { "positions in a table",
  [[(float[B,32,S,128] x, float[131072,64] cos, float[131072,64] sin, int64[B,S] ids) {
    c = Gather(cos, ids) s = Gather(sin, ids) y = RotaryEmbedding(x, c, s) }]],
  "(x, cos, sin, ids) return RotaryEmbedding(x, Gather(cos, ids), Gather(sin, ids)), RotaryEmbedding(x, cos, sin, ids)",
  opset = 23 }

return cases
