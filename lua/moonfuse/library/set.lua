---The words of `text` as the keys of a table, which may be given.
return function(text, set)
  set = set or {}
  for word in text:gmatch "%S+" do set[word] = true end
  return set
end
