local function attention(constants, repeating)
  return ([[g (float[3, 4, 3, 8] q, float[3, 2, 5, 8] k, float[3, 2, 5, 8] other) => (y) %s {
    %s
    y = fused.SDPA(q, keys, keys)
  }]]):format(constants, repeating)
end

local TILED = attention("<int64[4] twice = {1, 2, 1, 1}>", "keys = Tile(k, twice)")
local GROUPED = attention("<int64[4] twice = {1, 1, 2, 1}, int64[4] merged = {3, 4, 5, 8}>",
                          "wide = Tile(k, twice)  keys = Reshape(wide, merged)")

example.repeat_by_concat {name = "0 1 0 1", before = attention("", "keys = Concat <axis = 1> (k, k)"), after = TILED}
example.repeat_by_concat {name = "the parts differ", before = attention("", "keys = Concat <axis = 1> (k, other)")}

local function gathered(indices)
  return attention("<int64[4] heads = {" .. indices .. "}>", "keys = Gather <axis = 1> (k, heads)")
end

example.repeat_by_gather {name = "0 0 1 1", before = gathered "0, 0, 1, 1", after = GROUPED}
example.repeat_by_gather {name = "0 1 0 1", before = gathered "0, 1, 0, 1", after = TILED}
example.repeat_by_gather {name = "0 0 0 1", before = gathered "0, 0, 0, 1"}

local function resized(mode)
  return attention("<float[4] scales = {1, 2, 1, 1}>", ('keys = Resize <mode = "%s"> (k, "", scales)'):format(mode))
end

example.repeat_by_resize {name = "to the nearest head", before = resized "nearest", after = GROUPED}
example.repeat_by_resize {name = "heads are blended", before = resized "linear"}

local NARROW = "g (float[1, 4, 3, 8] q, float16[1, 2, 5, 8] k) => (y) <int64[4] twice = {1, 2, 1, 1}>"

example.cast_before_repeat {
  name = "keys are widened after their repeat",
  before = NARROW .. "{ many = Tile(k, twice)  keys = Cast <to = 1> (many)  y = fused.SDPA(q, keys, keys) }",
  after = NARROW .. "{ wide = Cast <to = 1> (k)  keys = Tile(wide, twice)  y = fused.SDPA(q, keys, keys) }",
}

example.cast_before_repeat {
  name = "attention does not read them",
  before = NARROW .. "{ many = Tile(k, twice)  y = Cast <to = 1> (many) }",
}
