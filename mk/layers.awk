# Checks that includes go one way. `layers` lists the folders of src/, each of which may include only those
# before it. Plugins use moonfuse.h alone, and nothing below script/ knows Lua.
BEGIN {
  count = split(layers, names)
  for (i = 1; i <= count; i++) height[names[i]] = i
}

function refuse(why) {
  printf "%s:%d: %s\n", FILENAME, FNR, why
  failed = 1
}

/^# *include/ {
  split(FILENAME, path, "/")
  own = path[2]
  split($0, quoted, /["<>]/)
  other = split(quoted[2], included, "/") > 1 ? included[1] : ""
  if (other == "..")
    refuse("include by the path from src/")
  else if (other in height && !(own in height && height[other] <= height[own]))
    refuse(own " may not include " other "/")
  else if (quoted[2] ~ /^(lua|lauxlib|lualib)\.h$/ && !(own in height && height[own] >= height["script"]))
    refuse(own " may not include Lua")
}

END { exit failed }
