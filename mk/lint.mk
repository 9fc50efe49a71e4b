# `make lint` runs every linter, and `make format` mends what can be mended by machine.
C_FILES = $(shell find src tests mk $(wildcard examples) -name '*.[ch]')
# One stamp for each file, so that they are checked in parallel, and again only when their object changes.
TIDY_FILES = $(filter-out tests/cuda/% $(if $(HAS_PROVIDER_API),,src/plugins/onnxruntime/% src/plugins/provider/% %/provider.c),$(filter %.c,$(C_FILES)))
TIDY_STAMPS = $(TIDY_FILES:%.c=$(BUILD)/%.tidy)

.PHONY: lint lint-format lint-layers lint-c lint-lua lint-python format
lint: lint-format lint-layers lint-lua lint-python lint-c

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-layers:
	awk -v layers="$(LAYERS)" -f mk/layers.awk $(filter src/%,$(C_FILES))

lint-lua:
	luacheck --quiet --formatter=plain .

lint-python: $(VENV)/made-from.txt
	$(VENV)/bin/ruff check --quiet --output-format=concise
	$(VENV)/bin/ruff format --quiet --check
	$(VENV)/bin/mypy

lint-c: $$(TIDY_STAMPS)

$(BUILD)/%.tidy: %.c $(BUILD)/%.o .clang-tidy
	@echo "TIDY  $<"
	found=$$(clang-tidy --quiet $< -- $(ALL_CPPFLAGS) -std=gnu11 2>&1) || { echo "$$found"; exit 1; }
	touch $@

format: $(VENV)/made-from.txt
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --quiet --fix-only
	$(VENV)/bin/ruff format --quiet
