-- Matrix products take the form that needs the fewest nodes. Fusions look for MatMul, so this comes after them.
stage "finish"

local function need_gemm(name)
  need(function(m) return m[name].type == "float32" or m[name].type == "float16" end, "runtimes lack Gemm for the type")
end

-- A product of matrices with a bias => Gemm.
function rule.linear_to_gemm(x, w, bias)
  need_gemm "w"
  return MatMul(x "m k", w "k n") + (bias "n" | bias "1 n"), Gemm(x, w, bias)
end

-- A Transpose before a Gemm => its attribute.
function rule.gemm_transpose(a, b, flipped_a, flipped_b, c, attrs)
  local function flipped(x) return Transpose(x "_ _", {perm = {1, 0}}) end
  return Gemm(flipped(flipped_a), b, optional(c), attrs) | Gemm(a, flipped(flipped_b), optional(c), attrs), function(m)
    if m.flipped_a then return Gemm(m.flipped_a, b, c, attrs{transA = 1 - m.attrs.transA}) end
    return Gemm(a, m.flipped_b, c, attrs{transB = 1 - m.attrs.transB})
  end
end

-- A product between a Reshape to rows and a Reshape back => MatMul, and Add for a bias.
function rule.gemm_of_rows(x, w, bias, y, to_rows, back, axis, zero, beta, flipped)
  local rows = (Reshape(x, to_rows, {allowzero = zero}) | Flatten(x, {axis = axis})) "_ k"
  local product = Gemm(rows, constant(w), optional(constant(bias) "n"), {beta = beta, transB = flipped})
      | MatMul(rows, constant(w) "_ _")
  need(function(m) return not m.bias or m.beta == 1 end, "the bias is scaled")
  need(function(m) return m.flipped ~= 1 or #m.w.readers == 1 end, "the weights would be stored twice")
  return named(y, Reshape(product "_ n", back, {allowzero = zero})), function(m)
    local rank = m.x.rank or 0
    if rank < 3 or not m.y.rank or m.x.shape[rank] ~= m.k then return nil, "the rows are not those of the last axis" end
    for at = 1, rank - 1 do
      if m.y.shape[at] ~= m.x.shape[at] then return nil, "the other axes do not come back" end
    end
    local z = MatMul(x, m.flipped == 1 and Transpose(w) or w)
    return reshape(m.bias and z + bias or z, m.y.shape)
  end
end

-- A bias that is added once a product's result is split into heads => the bias before the split.
function rule.bias_before_split(x, w, bias, product, split)
  need(function(m) return #m.product.readers + #m.split.readers == 2 and #m.bias.readers == 1 end,
       "something else reads the product or the bias")
  local heads = named(split, view(named(product, MatMul(x, constant(w))), "... (h d) -> ... h d"))
  return heads + constant(bias) "h d", view(product + view(bias, "h d -> (h d)"), "... (h d) -> ... h d")
end

-- An Einsum that is a product of matrices, the second perhaps transposed => MatMul.
function rule.einsum_as_product(a, b, equation)
  need_gemm "a"
  return Einsum(a, b "... _ _", {equation = equation}), function(m)
    local batch, i, j, others, p, q, result = m.equation:gsub(" ", ""):match "^(%a*)(%a)(%a),(%a*)(%a)(%a)%->(%a+)$"
    local is_flipped, k = q == j, q == j and p or q
    if not batch or not (p == j or is_flipped) or others ~= batch and others ~= "" or result ~= batch .. i .. k
        or (result .. j):find "(%a).*%1" then
      return nil, "the subscripts are no matrix product"
    end
    if not m.a.rank or m.a.shape[m.a.rank] ~= m.b.shape[m.b.rank - (is_flipped and 0 or 1)] then
      return nil, "the summed axis may broadcast"
    end
    return MatMul(a, is_flipped and view(b, "... i j -> ... j i") or b)
  end
end
