stage "cleanup"

-- Any chain of views that ends where it began.
function rule.no_op_view(x)
  trust "the view prover has shown it"
  return Identity(x) | view(x, "... -> ..."), x
end

-- A Cast to the type that the value has.
function rule.no_op_cast(x, y, attrs)
  trust "the types are the same"
  need(function(m) return m.x.type and m.x.type == m.y.type end, "the type changes")
  return named(y, Cast(x, attrs)), x
end

-- CastLike keeps a value alive only for its type.
function rule.cast_like(x, like, attrs)
  trust "that is what CastLike means, also for a fill of -inf, where a check has nothing to compare"
  need(function(m) return m.like.type end, "the type is not known")
  return CastLike(x, like, attrs), function(m) return Cast(m.x, attrs{to = m.like.type}) end
end

-- Only 1 and 0 themselves: 1.00001 and 1e-9 change the result, and so does adding 0 to -0.
function rule.no_op_arithmetic(x)
  return x * 1 | x / 1 | x - 0 | x ^ 1, x
end

-- An integer plus 0.
function rule.no_op_integer_sum(x)
  need(function(m) return m.x.type and m.x.type:find "int" end, "only for integers")
  return x + 0, x
end

-- x and true, x or false, and not not x.
function rule.no_op_logic(x)
  return And(x, true) | Or(x, 0) | Not(Not(x)), x
end

-- Dropout that is not in training mode.
function rule.no_op_dropout(x, ratio, attrs)
  trust "outside training, Dropout copies its input"
  return Dropout(x, optional(ratio), optional(0), attrs), x
end

-- Concat of one part.
function rule.no_op_concat(x, axis)
  trust "there is one part"
  return Concat(x, {axis = axis}), x
end

-- A forward Slice that keeps every size keeps every element. A backward one reverses them.
function rule.no_op_slice(x, y, from, to, axes, steps)
  trust "inference has proved the sizes equal"
  need(function(m)
    for axis, size in ipairs(m.x.shape or {}) do
      if not m.y.rank or m.y.shape[axis] ~= size then return false end
    end
    for _, step in ipairs(m.steps and (m.steps.elements or {0}) or {}) do
      if step ~= 1 then return false, "a step is not 1" end
    end
    return m.x.rank
  end, "a size changes")
  return named(y, Slice(x, from, to, optional(axes), optional(steps))), x
end
