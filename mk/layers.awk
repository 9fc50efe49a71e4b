# Checks that includes go one way. `layers` lists the folders of src/, each of which may include only those
# before it. The command and the plugins use moonfuse.h alone, and nothing below script/ knows Lua.
# Also checks that only ops/ tests an op's name; the IR knows the two ops that it makes itself.
BEGIN {
  count = split(layers, names)
  for (i = 1; i <= count; i++) height[names[i]] = i
  part["match"] = 1; part["build"] = 2; part["driver"] = 3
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
  else if (other == "moonfuse" && own ~ /^(cli|plugins)$/)
    refuse(own " may include only moonfuse.h, and not its parts")
  else if (other in height && !(own in height && height[other] <= height[own]))
    refuse(own " may not include " other "/")
  else if (own == "rewrite" && other == own && part[included[2]] > part[path[3]])
    refuse("in rewrite/, " path[3] " may not include " included[2] "/")
  else if (quoted[2] ~ /^(lua|lauxlib|lualib)\.h$/ && FILENAME != "src/cli/lua.c" &&
           !(own in height && height[own] >= height["script"]))
    refuse(own " may not include Lua")
}

/mf_node_(is|is_any|runs)\(|MF_NODE_IS_ANY\(|strcmp\([^,]*(op_type|(op|term)->name), "/ {
  if (FILENAME !~ /^src\/(ops|ir)\//)
    refuse("ask the op's record, in ops/core/op.h, rather than test its name")
}

END { exit failed }
