# `make` builds the command and the libraries. Each file in mk/ adds one concern.
# docs/building.md lists the goals and the variables.
BUILD ?= build
VENV ?= build/venv
PYTHON ?= python3
JOBS ?= $(shell nproc)
CFLAGS ?= -O2 -g
PACKAGES := lua5.4 libprotobuf-c jansson

VERSION := $(shell sed -n 's/^.define MF_VERSION "\(.*\)"/\1/p' src/moonfuse/basics.h)
# Raise this when a change to moonfuse.h breaks programs built against the last release.
SONAME := libmoonfuse.so.0

# clang also warns of fields that an initializer leaves zero on purpose.
WARNINGS := -Wall -Wextra -Werror $(if $(findstring clang,$(CC)),-Wno-missing-field-initializers)
ALL_CPPFLAGS = -D_GNU_SOURCE -Isrc -I$(BUILD)/gen $(PACKAGE_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden -ffunction-sections -pthread $(WARNINGS) $(CFLAGS)
ALL_LDFLAGS = -Wl,--gc-sections -Wl,--as-needed $(LDFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS)
PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)
LIBS = $(shell pkg-config --libs $(PACKAGES)) -lm -ldl -pthread
LINKED_CLI_LIBS = -Wl,-Bdynamic $(CLI_LIBS)
# The command starts and runs faster with its own copies. It exports its Lua, for the C modules that a script may require.
COMMAND_LIBS = '-Wl,--export-dynamic-symbol=lua*' -Wl,-Bstatic $(filter-out $(SYSTEM_LIBS),$(LIBS)) \
  $(LINKED_CLI_LIBS) -Wl,-Bdynamic $(SYSTEM_LIBS)

# The folders of src/, lowest first. Each includes only itself and those before it (mk/layers.awk).
LAYERS := base tensor ir onnx kernels ops model analysis exec runtime weights sample check rewrite script engine workbench module
LIB_SOURCES := $(wildcard $(LAYERS:%=src/%/*.c) $(LAYERS:%=src/%/*/*.c))
# A file NAME.simd.c is compiled once more for each of these instruction sets (mk/kernels.mk).
ISAS := $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),avx2 avx512)
ISA_OBJECTS := $(foreach isa,$(ISAS),$(patsubst %.c,$(BUILD)/%.$(isa).o,$(filter %.simd.c,$(LIB_SOURCES))))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o) $(ISA_OBJECTS)
CLI_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/cli/*.c))

# Parallel and terse by default; V=1 shows the commands.
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += --jobs=$(JOBS)
endif
MAKEFLAGS += --no-print-directory --no-builtin-rules
ifndef V
.SILENT:
endif
ifneq ($(filter clean,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:
.PHONY: all clean

include $(wildcard mk/*.mk)

all: $(BUILD)/moonfuse $(BUILD)/libmoonfuse.so $(BUILD)/libmoonfuse.a

$(BUILD)/%.o: %.c | $(GENERATED_HEADERS)
	@echo "CC    $<"
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libmoonfuse.a: $(LIB_OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/libmoonfuse.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# CLI_LIBS is for what only the command needs.
$(BUILD)/moonfuse: $(CLI_OBJECTS) $(BUILD)/libmoonfuse.a
	$(LINK) $^ $(COMMAND_LIBS) -o $@

# The Python environment is slow to make and holds nothing of ours, so it stays.
clean:
	rm -rf dist $(filter-out $(VENV),$(wildcard $(BUILD)/*))

-include $(shell find $(BUILD)/src $(BUILD)/gen $(BUILD)/tests -name '*.d' 2>/dev/null)
