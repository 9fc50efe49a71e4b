# Lua: compiling lua/ and rules/ into the library, the module for other Lua programs, and its tests.
LUA ?= lua5.4
EMBEDDED := $(sort $(shell find lua/moonfuse rules -name '*.lua' -not -name '.*' -not -name '*_test.lua' 2>/dev/null))
LIB_OBJECTS += $(BUILD)/gen/embedded.o

# Rewritten only when the list changes, so that a deleted file causes a rebuild too.
$(BUILD)/gen/embedded.list: FORCE
	@mkdir -p $(@D)
	@echo $(EMBEDDED) | cmp -s - $@ || echo $(EMBEDDED) > $@

$(BUILD)/gen/embedded.c: mk/embed.lua $(BUILD)/gen/embedded.list $(EMBEDDED)
	$(LUA) mk/embed.lua $(EMBEDDED) > $@

$(BUILD)/gen/embedded.o: $(BUILD)/gen/embedded.c src/script/sandbox/vm.h
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c $< -o $@

.PHONY: FORCE

CLI_LIBS += $(shell pkg-config --libs libedit)

# The host's Lua provides the lua_ functions, so that a process never holds two copies of Lua. The module
# exports only its entry point, and stays loaded, since a pool's threads may outlive a lua_State.
LUA_MODULE := $(BUILD)/lua/moonfuse.so
all: $(LUA_MODULE)
$(LUA_MODULE): $(BUILD)/src/module/module.o $(BUILD)/libmoonfuse.a
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,--exclude-libs,ALL -Wl,-z,nodelete $^ $(filter-out -llua%,$(LIBS)) -o $@

# The specs run in a stock interpreter. A sanitized module needs its runtime loaded first: name it in PRELOAD.
test-lua: $(LUA_MODULE) $(BUILD)/moonfuse
	MOONFUSE_BUILD=$(BUILD) LD_PRELOAD=$(PRELOAD) LUA_CPATH='$(BUILD)/lua/?.so;;' \
	  $(LUA) $$(command -v busted) --no-auto-insulate --lpath='tests/lua/?.lua' $(BUSTED_FLAGS) tests/lua

BENCHMARKS += bench-lua
.PHONY: bench-lua
bench-lua: $(BUILD)/moonfuse
	$< lua tests/bench/walk.lua
	$< lua tests/bench/attention.lua
