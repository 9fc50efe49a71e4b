-- Last of all: rules see through chains of views anyway, and may need the values in between.
stage "finish"

-- A chain of views becomes the shortest that moves elements alike.
function rule.merge_views(x)
  trust_if_unchecked "the view prover has shown it"
  local views = view(x)
  return views, shortest(views)
end
