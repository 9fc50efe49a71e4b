stage "cleanup"

-- A node that nothing reads goes. Rewrites remove what they leave unread themselves.
function rule.dead_code(y)
  return unread(y), false
end
