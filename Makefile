# `make` builds the command and the libraries. Each file in mk/ adds one concern.
BUILD ?= build
CFLAGS ?= -O2 -g
PACKAGES := lua5.4 libprotobuf-c jansson

WARNINGS := -Wall -Wextra -Werror
ALL_CPPFLAGS = -D_GNU_SOURCE -Isrc -I$(BUILD)/gen $(PACKAGE_CFLAGS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -fPIC -fvisibility=hidden -pthread $(WARNINGS) $(CFLAGS)
PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES) 2>/dev/null)
LIBS = $(shell pkg-config --libs $(PACKAGES)) -lm -pthread

LAYERS := base tensor ir onnx kernels ops exec rewrite script api
LIB_SOURCES := $(wildcard $(LAYERS:%=src/%/*.c))
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/%.o)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

include $(wildcard mk/*.mk)

all: $(BUILD)/libmoonfuse.a

$(BUILD)/%.o: %.c | $(GENERATED_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libmoonfuse.a: $(LIB_OBJECTS)
	rm -f $@ && $(AR) rcs $@ $^

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' -not -path '*/venv/*' 2>/dev/null)
