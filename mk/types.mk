# `make types`: LuaLS definitions, for editors. Those of the ops come from the op table and the internal ops' file.
.PHONY: types
types: $(addprefix $(BUILD)/types/,moonfuse.lua rules.lua ops.lua)
test-python: types

$(BUILD)/types/%.lua: lua/types/%.lua
	install -D -m 644 $< $@

$(BUILD)/mk/op_types: $(BUILD)/mk/op_types.o $(BUILD)/libmoonfuse.a
	$(LINK) $^ $(LIBS) -o $@
$(BUILD)/mk/op_types.o: src/ops/core/op.h src/ir/graph.h

$(BUILD)/types/ops.lua: $(BUILD)/mk/op_types lua/moonfuse/library/ops.lua
	@mkdir -p $(@D)
	$< >$@
	sed -n 's/^function op\.\(.*)\)$$/\n---@return moonfuse.Term\nfunction fused.\1 end/p' $(word 2,$^) >>$@
