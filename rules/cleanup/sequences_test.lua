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
