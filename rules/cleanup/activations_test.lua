local function graph(nodes)
  return ([[g (float[N, 3] x) => (y) <float zero = {0}, float one = {1}, float three = {3}, float five = {5},
    float six = {6}, float tenth = {0.1}, float top = {inf}> { %s }]]):format(nodes)
end

local function gives(rule_name, name, before, after)
  example[rule_name] {name = name, before = graph(before), after = after and graph(after)}
end

local RELU6, GATE = "s = Add(x, three)  r = Clip(s, zero, six)  ", "HardSigmoid <alpha = 0.16666667> (x)"

gives("hard_sigmoid", "with Clip", RELU6 .. "y = Div(r, six)", "y = " .. GATE)
gives("hard_sigmoid", "another divisor", RELU6 .. "y = Div(r, five)")
gives("hard_swish_gate", "divided last", RELU6 .. "p = Mul(x, r)  y = Div(p, six)", "h = " .. GATE .. "  y = Mul(x, h)")
gives("hard_swish_gate", "the sum is gated", RELU6 .. "p = Mul(s, r)  y = Div(p, six)")
gives("hard_swish", "a sixth", "h = " .. GATE .. "  y = Mul(x, h)", "y = HardSwish(x)")
gives("hard_swish", "the default slope is a fifth", "h = HardSigmoid(x)  y = Mul(x, h)")
gives("mish", "spelt out", "s = Softplus(x)  t = Tanh(s)  y = Mul(t, x)", "y = Mish(x)")
gives("softsign", "spelt out", "a = Abs(x)  d = Add(a, one)  y = Div(x, d)", "y = Softsign(x)")
gives("leaky_choice", "by the sign", "p = Greater(x, zero)  l = Mul(x, tenth)  y = Where(p, x, l)",
      "y = LeakyRelu <alpha = 0.1> (x)")
gives("leaky_choice", "a slope above 1", "l = Mul(x, three)  y = Max(x, l)")
gives("merge_bounds", "Relu and Min", "r = Relu(x)  y = Min(r, one)", "y = Clip(x, zero, one)")
gives("merge_bounds", "two Clips", "r = Clip(x, zero, one)  y = Clip(r, tenth, six)", "y = Clip(x, tenth, one)")
gives("merge_bounds", "two floors", "r = Relu(x)  y = Max(r, tenth)", "y = Clip(x, tenth, top)")
