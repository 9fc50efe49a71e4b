local function piece(lengths, index)
  return ([[g (float[N, 6] x) => (y) <%s, int64 index = {%d}> {
    pieces = SplitToSequence <axis = 1> (x, lengths)
    y = SequenceAt(pieces, index)
  }]]):format(lengths, index)
end

local function sliced(from, to)
  return ([[g (float[N, 6] x) => (y) <int64[1] from = {%d}, int64[1] to = {%d}, int64[1] axis = {1}> {
    y = Slice(x, from, to, axis)
  }]]):format(from, to)
end

example.piece_of_sequence {name = "one length", before = piece("int64 lengths = {2}", 1), after = sliced(2, 4)}
example.piece_of_sequence {name = "a list", before = piece("int64[3] lengths = {1, 2, 3}", 2), after = sliced(3, 6)}
example.piece_of_sequence {name = "counted from the end", before = piece("int64 lengths = {4}", -1)}

local function listed(rest)
  return ("g (float[2] a, float[2] b) => (float[] y) <int64 last = {-1}, int64[1] one = {1}> { %s }"):format(rest)
end

example.piece_of_list {
  name = "the last",
  before = listed "s = SequenceConstruct(a, b)  p = SequenceAt(s, last)  y = Abs(p)",
  after = listed "y = Abs(b)",
}

example.concat_of_list {
  name = "on a new axis",
  before = listed "s = SequenceConstruct(a, b)  y = ConcatFromSequence <axis = 1, new_axis = 1> (s)",
  after = listed "p = Unsqueeze(a, one)  q = Unsqueeze(b, one)  y = Concat <axis = 1> (p, q)",
}
