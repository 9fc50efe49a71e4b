local opsets = require "lower.opsets"

stage "cleanup"

-- A model of opset 7 to 10 moves to 11 if it has an op in an old form, after which no size would be known.
function pass.upgrade_old_forms(model)
  local is_allowed = (target.opset or opsets.FOR_ATTENTION) >= opsets.FOR_ATTENTION
  local move = is_allowed and opsets.has_old_form(model) and opsets.plan(model, opsets.FOR_ATTENTION)
  if move then move() end
end
