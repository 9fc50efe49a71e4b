-- Matrix products take the form that needs the fewest nodes. Fusions look for MatMul, so this comes after them.
stage "finish"

local function need_gemm(name)
  need(function(m) return m[name].type == "float32" or m[name].type == "float16" end, "runtimes lack Gemm for the type")
end

-- A product of matrices with a bias => Gemm.
function rule.linear_to_gemm(x, w, bias)
  need_gemm "w"
  return MatMul(x "m k", constant(w) "k n") + constant(bias) "n", Gemm(x, w, bias)
end

-- A Transpose before a Gemm => its attribute.
function rule.gemm_transpose(a, b, flipped_a, flipped_b, c, attrs)
  local function flipped(x) return Transpose(x "_ _", {perm = {1, 0}}) end
  return Gemm(flipped(flipped_a), b, optional(c), attrs) | Gemm(a, flipped(flipped_b), optional(c), attrs), function(m)
    if m.flipped_a then return Gemm(m.flipped_a, b, c, attrs{transA = 1 - m.attrs.transA}) end
    return Gemm(a, m.flipped_b, c, attrs{transB = 1 - m.attrs.transB})
  end
end

-- A Gemm between a Reshape to rows and the Reshape back => MatMul and Add.
function rule.gemm_of_rows(x, w, bias)
  local rows = Gemm(view(x "b s k", "b s k -> (b s) k"), constant(w) "k n", constant(bias) "n")
  return view(rows, "(b s) n -> b s n"), MatMul(x, w) + bias
end
