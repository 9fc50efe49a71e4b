# The page that is written from the rule files. A spec fails while it is out of date.
.PHONY: docs/builtin-rules.md
docs/builtin-rules.md: $(BUILD)/moonfuse
	$< lua mk/builtin_rules.lua > $(BUILD)/builtin-rules.md
	cp $(BUILD)/builtin-rules.md $@
