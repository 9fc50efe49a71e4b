-- A custom op, for a runtime that has a kernel for it. Here that is Snake, the activation of neural vocoders.
--   moonfuse rewrite model.onnx -o fused.onnx --rules examples/rules/host_kernel.lua --target acme
-- For any other target the op is saved as a local function, so the model still runs everywhere.

function op.Snake(x, alpha)
  return x + Sin(alpha * x) ^ 2 / alpha
end

-- This step is checked against the definition.
function rule.snake(x, alpha)
  local wave = Sin(alpha * x)
  local squared = wave ^ 2 | wave * wave
  return x + (squared / alpha | squared * Reciprocal(alpha)), fused.Snake(x, alpha)
end

stage "lower"
target "acme"

-- This one only renames, and says what the kernel can take.
function rule.snake_for_acme(x, alpha)
  trust "moonfuse cannot run the host's kernel"
  need(function(m) return m.x.type == "float32" end, "the kernel is for float32")
  return fused.Snake(x "batch channels time", alpha "1 channels 1"), domain("com.acme").Snake(x, alpha)
end

local function graph(element, body)
  return ("g (%s[B, 8, T] x, %s[1, 8, 1] alpha) => (y) { %s }"):format(element, element, body)
end

local SNAKE = "y = fused.Snake(x, alpha)"

example.snake {
  name = "with a reciprocal",
  before = graph("float", [[
    phase = Mul(x, alpha)  wave = Sin(phase)  squared = Mul(wave, wave)
    inverse = Reciprocal(alpha)  bump = Mul(inverse, squared)  y = Add(x, bump)]]),
  after = graph("float", SNAKE),
}

example.snake {
  name = "the sine is not squared",
  before = graph("float", "phase = Mul(x, alpha)  wave = Sin(phase)  bump = Div(wave, alpha)  y = Add(x, bump)"),
}

example.snake_for_acme {
  name = "float32",
  before = graph("float", SNAKE),
  after = graph("float", "y = com.acme.Snake(x, alpha)"),
}

example.snake_for_acme {name = "float64 stays a function", before = graph("double", SNAKE)}
