stage "cleanup"

-- A piece of a tensor that was split into a sequence => a Slice, whose sizes inference can follow.
function rule.piece_of_sequence(x, split, axis, keepdims, index)
  trust_if_unchecked "that is what SplitToSequence means"
  local pieces = SplitToSequence(x, optional(split), {axis = axis, keepdims = keepdims})
  need(function(m) return m.index >= 0 end, "the piece is counted from the end")
  return SequenceAt(pieces, scalar(index)), function(m)
    if not m.split and m.keepdims == 0 then return Gather(x, m.index, {axis = axis}) end
    local lengths, is_listed, start = not m.split and {1} or m.split.elements, m.split and m.split.rank == 1, 0
    if m.split and m.keepdims == 0 then return nil, "runtimes disagree on keepdims beside lengths" end
    for k = 1, is_listed and m.index + 1 or 1 do
      if not lengths or not lengths[k] then return nil, "the pieces' lengths are not known" end
      if is_listed and k <= m.index then start = start + lengths[k] end
    end
    local length = lengths[is_listed and m.index + 1 or 1]
    if not is_listed then start = m.index * length end
    return Slice(x, shape{start}, shape{start + length}, {m.axis})
  end
end

-- A piece of a sequence that was just put together => that piece.
function rule.piece_of_list(pieces, index)
  trust_if_unchecked "it is the same value"
  return SequenceAt(SequenceConstruct(many(pieces)), scalar(index)), function(m)
    return m.pieces[m.index < 0 and #m.pieces + m.index + 1 or m.index + 1], "there is no such piece"
  end
end

-- A sequence that is put together only to be joined => Concat.
function rule.concat_of_list(pieces, axis, new_axis)
  trust_if_unchecked "that is what ConcatFromSequence means"
  return ConcatFromSequence(SequenceConstruct(many(pieces)), {axis = axis, new_axis = new_axis}), function(m)
    local parts = {}
    for i, piece in ipairs(m.pieces) do parts[i] = m.new_axis == 1 and Unsqueeze(piece, {m.axis}) or piece end
    table.insert(parts, {axis = m.axis})
    return Concat(table.unpack(parts))
  end
end
