# onnxruntime's provider and plugin, and the Python package. Each takes what it uses from the static library and
# exports only its entry points, so it needs no libmoonfuse.so and cannot clash with one.
ORT_PLACES := /usr/local/include $(HOME)/.local/include /usr/include
ORT_HEADERS := $(wildcard $(ORT_PLACES:%=%/onnxruntime/onnxruntime_ep_c_api.h))
ORT_INCLUDE ?= $(patsubst %/onnxruntime_ep_c_api.h,%,$(firstword $(ORT_HEADERS)))

ORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/plugins/onnxruntime/*.c))
PROVIDER_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/plugins/provider/*.c))
ORT_PLUGIN := $(if $(ORT_INCLUDE),$(BUILD)/libmoonfuse_ort.so)
# The provider needs the headers of release 1.24, while ORT_INCLUDE may name older ones.
HAS_PROVIDER_API := $(if $(ORT_INCLUDE),$(shell grep -sl GetCustomOpDomains $(ORT_INCLUDE)/onnxruntime_ep_c_api.h))
ORT_LIBRARIES := $(ORT_PLUGIN) $(if $(HAS_PROVIDER_API),$(BUILD)/libmoonfuse_provider.so)
PYTHON_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/plugins/python/*.c))

.PHONY: plugin python
all: plugin
plugin: $(ORT_LIBRARIES)
	$(if $(HAS_PROVIDER_API),,echo "Not building onnxruntime's provider$(if $^,, and plugin):" \
	  "\`make setup all\` or ORT_INCLUDE=DIR gives the headers of onnxruntime 1.24")

$(BUILD)/src/plugins/onnxruntime/%: private ALL_CPPFLAGS += -isystem $(ORT_INCLUDE)
$(BUILD)/src/plugins/provider/%: private ALL_CPPFLAGS += -isystem $(ORT_INCLUDE)
$(BUILD)/examples/embed/provider.%: private ALL_CPPFLAGS += -isystem $(ORT_INCLUDE)
$(BUILD)/libmoonfuse_ort.so: $(ORT_OBJECTS) $(BUILD)/libmoonfuse.a
	$(LINK_PRIVATELY) -Wl,-z,nodelete $^ $(SYSTEM_LIBS) -o $@
$(BUILD)/libmoonfuse_provider.so: $(PROVIDER_OBJECTS) $(ORT_OBJECTS) $(BUILD)/libmoonfuse.a $$(PRIVATE_LIBS)
	$(LINK_PRIVATELY) -Wl,-z,nodelete -Wl,-z,defs $^ $(SYSTEM_LIBS) -o $@

# The whole package, ready for PYTHONPATH=build/python. setup.py puts the same files in the wheel.
PYTHON_PACKAGE := $(BUILD)/python/moonfuse
PYTHON_SOURCES := $(filter-out %/__pycache__,$(wildcard src/plugins/python/moonfuse/*))
PYTHON_COPIES := $(PYTHON_SOURCES) $(BUILD)/moonfuse $(ORT_LIBRARIES) $(BUILD)/NOTICES.txt
PYTHON_INCLUDE = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')

python: plugin $(PYTHON_PACKAGE)/_native.abi3.so $(PYTHON_COPIES)
	cp --update --remove-destination $(PYTHON_COPIES) $(PYTHON_PACKAGE)

$(BUILD)/src/plugins/python/%: private ALL_CPPFLAGS += -isystem "$(PYTHON_INCLUDE)"
$(PYTHON_PACKAGE)/_native.abi3.so: $(PYTHON_OBJECTS) $(BUILD)/libmoonfuse.a $$(PRIVATE_LIBS)
	@mkdir -p $(@D)
	$(LINK_PRIVATELY) $^ $(SYSTEM_LIBS) -o $@
