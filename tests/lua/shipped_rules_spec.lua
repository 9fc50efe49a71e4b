-- The shipped rules as a whole: their page, and the check as a net under each of them.
local support = require "support"

local entries = dofile "mk/rule_list.lua"
local command = support.build .. "/moonfuse "

describe("docs/builtin-rules.md", function()
  it("has a comment for every rule, and is current", function()
    local page, status = support.shell(command .. "lua mk/builtin_rules.lua")
    assert(status == 0, page:match "[^\n]*no comment[^\n]*" or page)
    assert(page == support.read "docs/builtin-rules.md", "run make docs/builtin-rules.md")
  end)
end)

-- Runs each rule's examples under each of the spoilings. Gives {RULE = {SPOILING = true}} for those that the check
-- rejected, and a list of those that changed the result and got past it.
local function spoil_all(checked, flags)
  local folder <close>, callers, rejected, missed = support.folder(), {}, {}, {}
  support.write(folder.path .. "/spoilings.lua", support.read "tests/lua/rules/spoilings.lua")
  for _, rule in ipairs(checked) do
    local caller = ("%s = function(f) return function(%s) return f(%s) end end,"):format(rule.name, rule.parameters,
                                                                                         rule.parameters)
    callers[rule.file], rejected[rule.name] = (callers[rule.file] or "") .. caller, {}
  end
  for file, list in pairs(callers) do
    local examples = file:find "^rules/" and support.read((file:gsub("%.lua$", "_test.lua"))) or ""
    support.write(folder.path .. "/" .. file:gsub("/", "-"), ([[
      local pass, rule, example = {}, require("spoilings").stand_ins(rule, example, {%s})
      local function rules() %s end
      rules()
      %s]]):format(list, support.read(file), examples))
  end
  local output = support.shell(command .. "test " .. flags .. " " .. support.quote(folder.path))
  assert(output:find "%d+ examples", output)
  for rule, spoiling, name, failure in output:gmatch "FAIL  ([%w_]-)__([%w_]+): ([^\n]*)\n[^\n]-%.lua:%d+: ([^\n]*)" do
    if failure:find "rejected" or name:find "made from its pattern" then
      rejected[rule][spoiling] = true
    elseif not failure:find "did not match" then
      table.insert(missed, ("%s, %s: %s"):format(rule, spoiling, failure))
    end
  end
  return rejected, missed
end

describe("a spoiled rule", function()
  local checked, rejected, missed = {}

  setup(function()
    for _, entry in ipairs(entries) do
      local is_trusted = entry.trust or entry.name == "cast_like" or entry.name == "cast_of_fill" -- -inf
      if entry.kind == "rule" and not is_trusted and entry.file:find "^rules/" and entry.name ~= "dead_code" then
        table.insert(checked, entry)
      end
    end
    rejected, missed = spoil_all(checked, "--examples-only")
  end)

  it("never gets past the check", function()
    assert.equal("", table.concat(missed, "\n"))
  end)

  it("is tried for every rule that has a check", function()
    for _, rule in ipairs(checked) do
      assert(rejected[rule.name].factor or rejected[rule.name].shift, rule.name .. " was not spoiled")
    end
  end)

  it("is rejected: expand_sdpa, on graphs made from its pattern", function()
    for _, entry in ipairs(entries) do
      local found = entry.name == "expand_sdpa" and spoil_all({ entry }, "").expand_sdpa
      for spoiling in (found and "axis factor shift reversal swapped_operands head_order" or ""):gmatch "%S+" do
        assert(found[spoiling], spoiling .. " got past the check")
      end
    end
  end)

  for rule, spoilings in pairs {
    sdpa = "scale cap dropped_mask swapped_operands",
    sdpa_from_attention = "scale cap dropped_mask swapped_operands",
    sdpa_causal = "diagonal",
    gqa = "scale reversal",
    gqa_tiled = "head_order",
    kv_cache = "scale swapped_operands",
    sdpa_via_mha = "scale head_order swapped_operands",
    sdpa_via_attention = "scale cap causality",
    keep_attention = "scale dropped_mask",
    fused_matmul_to_matmul = "constant",
    rms_norm = "epsilon",
    rms_norm_onnx = "epsilon axis",
    layer_norm = "epsilon dropped_bias swapped_operands",
    rope = "pairs swapped_operands",
    gelu = "approximation",
    silu_ort = "alpha",
  } do
    it(("is rejected: %s, in its %s"):format(rule, spoilings), function()
      for spoiling in spoilings:gmatch "%S+" do
        assert(rejected[rule][spoiling], spoiling .. " had no effect on the rule's examples")
      end
    end)
  end
end)
