# Lua: compiling lua/ and rules/ into the library.
LUA ?= lua5.4
EMBEDDED := $(sort $(shell find lua rules -name '*.lua' -not -name '.*' 2>/dev/null))
LIB_OBJECTS += $(BUILD)/gen/embedded.o

# Rewritten only when the list changes, so that a deleted file causes a rebuild too.
$(BUILD)/gen/embedded.list: FORCE
	@mkdir -p $(@D)
	@echo $(EMBEDDED) | cmp -s - $@ || echo $(EMBEDDED) > $@

$(BUILD)/gen/embedded.c: mk/embed.lua $(BUILD)/gen/embedded.list $(EMBEDDED)
	$(LUA) mk/embed.lua $(EMBEDDED) > $@

$(BUILD)/gen/embedded.o: $(BUILD)/gen/embedded.c src/script/vm.h
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c $< -o $@

.PHONY: FORCE
