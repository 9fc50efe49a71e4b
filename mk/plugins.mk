# The onnxruntime plugin and the Python package. Each takes what it uses from the static library and exports
# only its entry point, so it needs no libmoonfuse.so and cannot clash with one.
ORT_PLACES := /usr/local/include $(HOME)/.local/include /usr/include
ORT_HEADERS := $(wildcard $(ORT_PLACES:%=%/onnxruntime/onnxruntime_c_api.h))
ORT_INCLUDE ?= $(patsubst %/onnxruntime_c_api.h,%,$(firstword $(ORT_HEADERS)))

ORT_OBJECTS := $(if $(ORT_INCLUDE),$(addprefix $(BUILD)/src/plugins/onnxruntime/,plugin.o kernel_context.o))
ORT_PLUGIN := $(if $(ORT_INCLUDE),$(BUILD)/libmoonfuse_ort.so)
PYTHON_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/plugins/python/*.c))
PLUGIN_OBJECTS := $(ORT_OBJECTS) $(PYTHON_OBJECTS)

.PHONY: plugin python
all: plugin
plugin: $(ORT_PLUGIN)
	$(if $^,,echo "Not building the onnxruntime plugin: \`make setup\` or ORT_INCLUDE=DIR gives it its header")

$(BUILD)/src/plugins/onnxruntime/%: private ALL_CPPFLAGS += -isystem $(ORT_INCLUDE)
$(BUILD)/libmoonfuse_ort.so: $(ORT_OBJECTS) $(BUILD)/libmoonfuse.a
	$(LINK_PRIVATELY) -Wl,-z,nodelete $^ $(SYSTEM_LIBS) -o $@

# The whole package, ready for PYTHONPATH=build/python. setup.py puts the same files in the wheel.
PYTHON_PACKAGE := $(BUILD)/python/moonfuse
PYTHON_SOURCES := $(filter-out %/__pycache__,$(wildcard src/plugins/python/moonfuse/*))
PYTHON_COPIES := $(PYTHON_SOURCES) $(BUILD)/moonfuse $(ORT_PLUGIN)
PYTHON_INCLUDE = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

python: plugin $(PYTHON_PACKAGE)/_native.abi3.so $(PYTHON_COPIES)
	cp --update --remove-destination $(PYTHON_COPIES) $(PYTHON_PACKAGE)

$(BUILD)/src/plugins/python/%: private ALL_CPPFLAGS += -isystem "$(PYTHON_INCLUDE)"
$(PYTHON_PACKAGE)/_native.abi3.so: $(PYTHON_OBJECTS) $(BUILD)/libmoonfuse.a $$(PRIVATE_LIBS)
	@mkdir -p $(@D)
	$(LINK_PRIVATELY) $^ $(SYSTEM_LIBS) -o $@
