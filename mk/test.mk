# The tests. `make test` runs them all and carries on past a failure; each kind is a goal of its own too.

# The IR's verifier runs after every edit; see src/ir/verify.h.
export MOONFUSE_VERIFY_EDITS := 1

# Each tests/c/test_NAME.c is one cmocka program; the other files there are shared support.
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/c/test_*.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/c/test_%,$(wildcard tests/c/*.c)))
PYTEST = MOONFUSE_BUILD=$(BUILD) $(VENV)/bin/pytest --quiet --numprocesses=$(JOBS) $(PYTEST_FLAGS)
# One goal after another, each in parallel within itself, so that their outputs do not mingle.
IN_TURN = status=0; for goal in $(1); do $(MAKE) --keep-going $$goal || status=1; done; exit $$status

.PHONY: test test-c test-lua test-rules test-python $(C_TESTS:%=%.run)
test:
	+$(call IN_TURN,test-c test-lua test-rules test-python)

$(C_TESTS): %: %.o $(TEST_SUPPORT) $(BUILD)/libmoonfuse.a
	$(LINK) $^ $(LIBS) -lcmocka -o $@

ALLOCATORS := malloc calloc realloc posix_memalign strdup asprintf open_memstream fopen fdopen \
  mf_arena_alloc mf_arena_take mf_arena_copy mf_arena_string mf_arena_printf mf_vec_grow
$(BUILD)/tests/c/test_api_allocation: private ALL_LDFLAGS += $(ALLOCATORS:%=-Wl,--wrap=%)

test-c: $(C_TESTS:%=%.run)
$(C_TESTS:%=%.run): %.run: %
	if said=$$($(EMULATOR) $< 2>&1); then echo "$$said" | sed -n 's|^\[  PASSED  \].*|& $(<F)|p'; \
	else echo "$$said"; exit 1; fi

# The shipped rules' examples. A rule without one fails too.
test-rules: $(BUILD)/moonfuse
	said=$$($< test rules); status=$$?; echo "$$said" | grep -v '^ok\|^      in .*, some rewrites'; \
	[ $$status = 0 ] && ! echo "$$said" | grep -q 'has no example'

test-python: all python $(VENV)/made-from.txt
	$(PYTEST) tests/python

# Against onnx and onnxruntime: their newest releases, then the oldest that moonfuse supports.
.PHONY: conformance conformance-newest conformance-oldest
conformance:
	+$(call IN_TURN,conformance-newest conformance-oldest)
conformance-newest: all python $(VENV)/made-from.txt
	$(PYTEST) tests/conformance
conformance-oldest: all python $(VENV)/made-from.txt
	PYTHONPATH=$(abspath $(VENV))/oldest $(PYTEST) tests/conformance

# On the host code of onnxruntime's CUDA provider, which needs no GPU: see tests/cuda/standin.py. It downloads much.
CUDA_RELEASES := newest 1.26.0
.PHONY: conformance-cuda $(CUDA_RELEASES:%=conformance-cuda-%)
conformance-cuda:
	+$(call IN_TURN,$(CUDA_RELEASES:%=conformance-cuda-%))
$(CUDA_RELEASES:%=conformance-cuda-%): conformance-cuda-%: all $(BUILD)/cuda/%/installed
	PYTHONPATH=$(abspath $(BUILD))/cuda/$* LD_LIBRARY_PATH=$(abspath $(BUILD))/cuda/$*/lib $(PYTEST) tests/cuda
$(BUILD)/cuda/%/installed: tests/cuda/standin.py tests/cuda/standin.c $(VENV)/made-from.txt
	$(VENV)/bin/python $< $(@D) $(filter-out newest,$*)
	touch $@

# Installs in each way, and uses each copy from outside the checkout.
.PHONY: test-install
test-install: all $(VENV)/made-from.txt
	$(PYTEST) --numprocesses=0 tests/install

# A locale with a decimal comma, which the machine need not have installed.
$(BUILD)/tests/c/test_api_host_state.run: export LOCPATH = $(abspath $(BUILD))/locales
$(BUILD)/tests/c/test_api_host_state.run: | $(BUILD)/locales/de_DE
$(BUILD)/locales/de_DE:
	@mkdir -p $(@D)
	localedef --inputfile=de_DE --charmap=ISO-8859-1 $@
