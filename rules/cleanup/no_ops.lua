local same_shape = require "moonfuse.same_shape"

stage "cleanup"

-- Any chain of views that ends where it began.
function rule.no_op_view(x)
  trust_if_unchecked "the view prover has shown it"
  return Identity(x) | view(x, "... -> ..."), x
end

-- A vector that is squeezed and flattened again, which gives it back whether or not it has one element.
function rule.no_op_squeeze(x)
  return Reshape(Squeeze(x "_"), {-1}), x
end

-- A Cast to the type that the value has.
function rule.no_op_cast(x, y, attrs)
  trust_if_unchecked "the types are the same"
  need(function(m) return m.x.type and m.x.type == m.y.type end, "the type changes")
  return named(y, Cast(x, attrs)), x
end

-- CastLike keeps a value alive only for its type.
function rule.cast_like(x, like, attrs)
  trust_if_unchecked "that is what CastLike means, also for -inf, where a check has nothing to compare"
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

-- Dropout that is not in training mode, or that drops nothing.
function rule.no_op_dropout(x, ratio, training, attrs)
  trust_if_unchecked "outside training, and at a ratio of 0, Dropout copies its input"
  return Dropout(x, optional(ratio), optional(0), attrs) | Dropout(x, 0, training, attrs), x
end

-- Concat of one part.
function rule.no_op_concat(x, axis)
  trust_if_unchecked "there is one part"
  return Concat(x, {axis = axis}), x
end

-- A forward Slice that keeps every size keeps every element. A backward one reverses them.
function rule.no_op_slice(x, y, from, to, axes, steps)
  trust_if_unchecked "inference has proved the sizes equal"
  need(function(m)
    if not same_shape(m.x, m.y) then return false end
    for _, step in ipairs(m.steps and (m.steps.elements or {0}) or {}) do
      if step ~= 1 then return false, "a step is not 1" end
    end
    return true
  end, "a size changes")
  return named(y, Slice(x, from, to, optional(axes), optional(steps))), x
end

-- A Pad by nothing.
function rule.no_op_pad(x, amounts, others, attrs)
  need(function(m)
    for _, amount in ipairs(m.amounts.elements or {1}) do
      if amount ~= 0 then return false end
    end
    return true
  end, "it pads or crops")
  return Pad(x, amounts, many(others), attrs), x
end

-- A Split into one part.
function rule.no_op_split(x, y, lengths, attrs)
  need(function(m) return #m.y.producer.outputs == 1 end, "there are several parts")
  return named(y, Split(x, many(lengths), attrs)), x
end

-- A pool over single elements.
function rule.no_op_pool(x, y, attrs)
  need(function(m)
    for name, usual in pairs{kernel_shape = 1, strides = 1, pads = 0} do
      for _, number in ipairs(m.attrs[name] or {}) do
        if number ~= usual then return false end
      end
    end
    return not m.y[2]
  end, "the window is not one element")
  return named(y, MaxPool(x, attrs) | AveragePool(x, attrs)), x
end

-- A Resize by factors of 1.
function rule.no_op_resize(x, region, scales, attrs)
  need(function(m)
    for _, scale in ipairs(m.scales.tensor:totable()) do
      if scale ~= 1 then return false end
    end
    return m.scales.shape[1] > 0 and not m.attrs.coordinate_transformation_mode:find "^tf_"
  end, "it moves elements")
  return Resize(x, optional(region), constant(scales) "_", attrs), x
end

-- A Where whose condition is the same everywhere, if the choice has the result's shape.
function rule.no_op_choice(condition, a, b, y)
  return named(y, Where(constant(condition), a, b)), function(m)
    local elements = m.condition.elements or {}
    for _, element in ipairs(elements) do
      if element ~= elements[1] then return nil, "the condition varies" end
    end
    local chosen = elements[1] == 0 and m.b or m.a
    if not elements[1] or not chosen.rank or chosen.rank ~= m.y.rank then return nil, "too little is known" end
    if not same_shape(chosen, m.y) then return nil, "the choice is broadcast" end
    return chosen
  end
end
