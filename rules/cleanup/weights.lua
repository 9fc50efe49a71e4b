stage "finish"

-- Constant nodes become initializers, equal constants are stored once, and unread ones go.
-- This comes last, since a weight that two nodes share cannot be folded into either.
function pass.share_constants(model)
  model:share_constants()
end
