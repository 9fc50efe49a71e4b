# Our shared libraries carry hidden copies of Lua, jansson and protobuf-c. A host may have others with the same
# names, such as LuaJIT or json-c, and the loader would otherwise bind our calls to those.
PRIVATE := $(BUILD)/private
PRIVATE_ARCHIVES := $(patsubst -l%,$(PRIVATE)/lib%.a,$(filter-out -lm -ldl,$(shell pkg-config --libs-only-l $(PACKAGES) 2>/dev/null)))
SYSTEM_LIBS = $(filter-out $(PRIVATE_ARCHIVES:$(PRIVATE)/lib%.a=-l%),$(LIBS))
PRIVATE_LIBS := $(PRIVATE_ARCHIVES) $(BUILD)/src/plugins/private/streams.o
LINK_PRIVATELY = $(LINK) -shared -Wl,--exclude-libs,ALL

# Debian compiles these archives for programs, not for shared libraries. The one difference is how they reach
# stdin, stdout and stderr, so they get the stand-ins of streams.c.
$(PRIVATE)/lib%.a:
	@mkdir -p $(@D)
	$(OBJCOPY) $(foreach stream,stdin stdout stderr,--redefine-sym $(stream)=mf_private_$(stream)) \
	  "$$($(CC) -print-file-name=$(@F))" $@
OBJCOPY ?= objcopy

# luaopen_moonfuse works on the host's Lua, so it cannot be linked with ours.
PRIVATE_OBJECTS = $(filter-out $(BUILD)/src/module/%,$(LIB_OBJECTS))

$(BUILD)/$(SONAME): $$(PRIVATE_OBJECTS) $(BUILD)/src/plugins/private/open_module.o $(PRIVATE_LIBS)
	$(LINK_PRIVATELY) -Wl,-soname,$(SONAME) -Wl,-z,defs $^ $(SYSTEM_LIBS) -o $@

# The archive that is installed has two members, each linked in advance with only its public names left global:
# the C API with its private libraries, and the Lua module, which a host that calls it links with its own Lua.
LINK_MEMBER = $(CC) -r -nostdlib $$(sed 's/^/-u /' $<) $(filter-out $<,$^) -o $@ && \
  $(OBJCOPY) --keep-global-symbols=$< $@
$(PRIVATE)/api.names: $(BUILD)/$(SONAME)
	nm --dynamic --defined-only --just-symbols $< | grep ^mf_ >$@
$(PRIVATE)/module.names: $(PRIVATE_ARCHIVES)
	echo luaopen_moonfuse >$@
$(PRIVATE)/api.o: $(PRIVATE)/api.names $(BUILD)/libmoonfuse.a $(PRIVATE_LIBS)
	$(LINK_MEMBER)
$(PRIVATE)/module.o: $(PRIVATE)/module.names $(BUILD)/libmoonfuse.a $(filter-out $(PRIVATE)/liblua%,$(PRIVATE_LIBS))
	$(LINK_MEMBER)
$(PRIVATE)/installed/libmoonfuse.a: $(PRIVATE)/api.o $(PRIVATE)/module.o
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^
