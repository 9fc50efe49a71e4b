std = "lua54"
max_line_length = 120
max_string_line_length = false -- text graphs keep a node to a line
exclude_files = { "build", "dist" }

-- What a rule file sees beyond Lua's own globals.
local definers = { read_only = false, other_fields = true }
local namespace = { other_fields = true }
stds.rules = {
  read_globals = {
    rule = definers, op = definers, pass = definers, example = definers, target = definers,
    fused = namespace, ms = namespace, analysis = namespace,
    "stage", "need", "view", "scalar", "optional", "shape", "domain", "many", "constant", "named", "chain",
    "shortest", "foldable", "sizes", "duplicate", "unread", "tolerance", "trust", "expect", "rely_on", "note",
    "assume", "tally", "again", "elementwise", "trust_if_unchecked", "replace_checked", "convert_checked",
    "is_internal", "reshape", "decline", "replay", "repeated", "aligned", "same_axis", "folded",
  },
}

-- Each capitalised global is an ONNX op, and moonfuse itself refuses a misspelt one at load.
local rule_file = { std = "lua54+rules", ignore = { "113/[A-Z].*" } }
files["rules"] = rule_file
files["lua/moonfuse/library"] = rule_file
files["lua/moonfuse/optional"] = rule_file
files["examples"] = rule_file
files["tests/**/rules"] = rule_file
files["tests/**/rule.lua"] = rule_file
files["tests/lua/**/*_spec.lua"] = { std = "lua54+busted" }
