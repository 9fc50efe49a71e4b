local padding = {}
function padding.lengths_source() end
return padding
