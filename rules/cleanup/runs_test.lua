local function graph(nodes)
  return ([[g (float[N, 6] x, float[N, 2] z, float[N, 0] empty, int32[N] i, float[6, 3] t) => (y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[1] five = {5},
     int64[1] six = {6}, int64[1] eight = {8}, int64[1] last = {-1}, int64 first = {0}, int64[3] picks = {4, 0, 2},
     int64[4] left = {0, 1, 0, 0}, int64[4] crop = {0, -1, 0, 0}, float half = {0.5}, float third = {3}> {
    %s }]]):format(nodes)
end

local function gives(rule_name, name, before, after)
  example[rule_name] {name = name, before = graph(before), after = after and graph(after)}
end

local function list(name, items) return ("%s = Constant <value_ints = [%s]> ()  "):format(name, items) end

gives("merge_slices", "two axes", "s = Slice(x, one, three, one)  y = Slice(s, zero, last, zero)",
      list("a", "0, 1") .. list("b", "-1, 3") .. "y = Slice(x, a, b, a)")
gives("merge_slices", "one axis", "s = Slice(x, one, five, one)  y = Slice(s, two, eight, one)",
      "y = Slice(x, three, five, one)")
gives("merge_slices", "one axis, from the end", "s = Slice(x, one, last, zero)  y = Slice(s, two, last, zero)")

gives("slice_of_concat", "the second part", "c = Concat <axis = 1> (x, z)  s = Slice(c, six, eight, last)  y = Abs(s)",
      "y = Abs(z)")
gives("slice_of_concat", "across the seam", "c = Concat <axis = 1> (x, z)  y = Slice(c, five, eight, last)")

gives("merge_concats", "nested, with an empty part",
      "c = Concat <axis = -1> (x, z)  y = Concat <axis = 1> (z, c, empty)",
      "y = Concat <axis = 1> (z, x, z)")
gives("merge_concats", "two axes", "c = Concat <axis = 0> (x, x)  y = Concat <axis = 1> (c, c)")

local HALVES = "a, b = Split <axis = 1, num_outputs = 2> (x)  "
gives("concat_of_split", "in order", HALVES .. "c = Concat <axis = -1> (a, b)  y = Abs(c)", "y = Abs(x)")
gives("concat_of_split", "swapped", HALVES .. "y = Concat <axis = 1> (b, a)")

local PIECES = "a = Slice(x, one, three, one)  b = Slice(x, three, last, one)  "
gives("concat_of_slices", "in order", PIECES .. "y = Concat <axis = 1> (a, b)", "y = Slice(x, one, five, one)")
gives("concat_of_slices", "swapped", PIECES .. "y = Concat <axis = 1> (b, a)")

gives("merge_casts", "by a wider integer", "w = Cast <to = 7> (i)  y = Cast <to = 1> (w)", "y = Cast <to = 1> (i)")
gives("merge_casts", "by a float that rounds", "w = Cast <to = 1> (i)  y = Cast <to = 7> (w)")
gives("merge_casts", "by a narrower float", "h = Cast <to = 10> (x)  y = Cast <to = 1> (h)")

local function filled(fill) return ("s = Shape(x)  f = ConstantOfShape <value = %s> (s)  "):format(fill) end
gives("cast_of_fill", "a whole number", filled "float[1] {2}" .. "y = Cast <to = 7> (f)",
      "s = Shape(x)  y = ConstantOfShape <value = int64[1] {2}> (s)")
gives("cast_of_fill", "a fraction", filled "float[1] {2.5}" .. "y = Cast <to = 7> (f)")

gives("merge_pads", "zeros", "p = Pad(x, left)  y = Pad(p, left)", list("a", "0, 2, 0, 0") .. "y = Pad(x, a)")
gives("merge_pads", "two fills", "p = Pad(x, left, half)  y = Pad(p, left)")
gives("merge_pads", "after cropping", "p = Pad(x, crop)  y = Pad(p, left)")

gives("merge_gathers", "one axis", "p = Gather(t, picks)  y = Gather(p, last)",
      "j = Gather(picks, last)  y = Gather(t, j)")
gives("merge_gathers", "two axes", "p = Gather <axis = 1> (x, picks)  y = Gather(p, zero)")

gives("gather_keeps_axis", "its own axis", "p = Gather(t, first)  y = Unsqueeze(p, zero)",
      "j = Unsqueeze(first, zero)  y = Gather(t, j)")
gives("gather_keeps_axis", "another axis", "p = Gather <axis = 1> (x, first)  y = Unsqueeze(p, zero)")

gives("reduction_keeps_axes", "put back", "r = ReduceSum <keepdims = 0> (t, zero)  y = Unsqueeze(r, zero)",
      "y = ReduceSum(t, zero)")
gives("reduction_keeps_axes", "taken out", "r = ReduceMax(x, one)  y = Squeeze(r, one)",
      "y = ReduceMax <keepdims = 0> (x, one)")
gives("reduction_keeps_axes", "another axis", "r = ReduceSum <keepdims = 0> (x, one)  y = Unsqueeze(r, zero)")

gives("merge_scalings", "two factors", "p = Mul(x, half)  y = Mul(third, p)",
      "c = Constant <value_float = 1.5> ()  y = Mul(x, c)")
gives("merge_repeats", "Floor", "f = Floor(x)  y = Floor(f)", "y = Floor(x)")
gives("merge_repeats", "Neg", "f = Neg(x)  y = Neg(f)")

gives("slices_to_split", "the front and the rest",
      "a = Slice(x, zero, three, one)  b = Slice(x, three, eight, last)  y = Mul(a, b)",
      list("s", "3, 3") .. "a, b = Split <axis = 1> (x, s)  y = Mul(a, b)")
gives("slices_to_split", "a gap between them",
      "a = Slice(x, zero, one, one)  b = Slice(x, two, six, one)  y = Mul(a, b)")
