# `make dist`: a source archive, and a wheel for manylinux_2_28 that needs no library but the C library.
DIST ?= dist
MACHINE := $(shell uname -m)
CONDA_PLATFORM := linux-$(patsubst x86_64,64,$(MACHINE))
OLD_GLIBC := $(abspath $(BUILD))/glibc/$(MACHINE)-conda-linux-gnu/sysroot

$(OLD_GLIBC):
	PYTHON=$(PYTHON) mk/fetch_conda.sh $(BUILD)/glibc 'sysroot_$(CONDA_PLATFORM) 2.28.*' 'kernel-headers_$(CONDA_PLATFORM) 4.18.*'

# The wheel is built from the source archive, which shows that to be whole. That build is a make of its own.
# auditwheel gives the wheel its tag, and fails if the wheel does not earn it.
.PHONY: dist
dist: $(VENV)/made-from.txt $(OLD_GLIBC)
	rm -rf $(BUILD)/dist
	env -u MAKELEVEL -u MAKEFLAGS GLIBC_ROOT="$(OLD_GLIBC)" \
	  $(VENV)/bin/python -m build --quiet --no-isolation --outdir $(BUILD)/dist
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair --strip --plat manylinux_2_28_$(MACHINE) --only-plat \
	  --wheel-dir "$(DIST)" $(BUILD)/dist/*.whl
	cp $(BUILD)/dist/*.tar.gz "$(DIST)"

# GLIBC_ROOT builds against that C library. The system's other shared libraries need the system's, so the command
# takes their archives instead.
ifdef GLIBC_ROOT
ALL_CPPFLAGS += --sysroot="$(GLIBC_ROOT)" -idirafter /usr/include -idirafter /usr/include/$(shell $(CC) -print-multiarch)
ALL_LDFLAGS += --sysroot="$(GLIBC_ROOT)" -B"$(GLIBC_ROOT)/usr/lib64" -L"$(GLIBC_ROOT)/lib64" -L"$(GLIBC_ROOT)/usr/lib64"
LINKED_CLI_LIBS = $(CLI_LIBS) $(shell pkg-config --static --libs libedit)
endif

# The licences of what is compiled or linked into our files, from Debian's packages of them.
BUNDLED := liblua5.4-dev libprotobuf-c-dev libjansson-dev libxxhash-dev uthash-dev libdlpack-dev \
  $(if $(GLIBC_ROOT),libedit-dev libncurses-dev libbsd-dev libminizip-dev zlib1g-dev)
$(BUILD)/NOTICES.txt:
	@mkdir -p $(@D)
	{ echo "moonfuse's compiled files hold code from these packages: $(strip $(BUNDLED))"; \
	  for notice in $(wildcard $(BUNDLED:%=/usr/share/doc/%/copyright)); do \
	    printf '\n==== %s ====\n\n' "$$(basename "$$(dirname $$notice)")"; cat $$notice; \
	  done; } >$@
