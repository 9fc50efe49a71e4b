# `make fuzz` runs each libFuzzer target tests/fuzz/fuzz_NAME.c for FUZZ_SECONDS under the sanitizers, and
# `make fuzz-NAME` runs one. A target starts from tests/fuzz/seeds/NAME/, and uses tests/fuzz/NAME.dict if there
# is one. Its corpus and findings are kept in $(BUILD)/fuzz/.
FUZZ_SECONDS ?= 60
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_CFLAGS := -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_BUILD := $(BUILD)/fuzz

.PHONY: fuzz fuzzers fuzz-model-seeds $(FUZZ_NAMES:%=fuzz-%)
fuzz: $(FUZZ_NAMES:%=fuzz-%)

fuzzers:
	$(MAKE) BUILD=$(FUZZ_BUILD) CC=clang CFLAGS="$(FUZZ_CFLAGS)" $(FUZZ_NAMES:%=$(FUZZ_BUILD)/fuzz_%)

$(FUZZ_NAMES:%=$(BUILD)/fuzz_%): $(BUILD)/%: $(BUILD)/tests/fuzz/%.o $(BUILD)/libmoonfuse.a
	$(LINK) -fsanitize=fuzzer $^ $(LIBS) $(CLI_LIBS) -o $@

$(FUZZ_NAMES:%=fuzz-%): fuzz-%: fuzzers
	mkdir -p $(FUZZ_BUILD)/corpus/$*
	$(FUZZ_BUILD)/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=10 -verbosity=0 \
	  -print_final_stats=1 -artifact_prefix=$(FUZZ_BUILD)/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
	  $(FUZZ_BUILD)/corpus/$* $(wildcard tests/fuzz/seeds/$*)

# The loader's seeds are the text seeds as ONNX files, and the small models among the cases.
fuzz-model: fuzz-model-seeds
fuzz-model-seeds: $(BUILD)/moonfuse
	mkdir -p $(FUZZ_BUILD)/corpus/model
	for seed in tests/fuzz/seeds/text/*.onnxtxt tests/cases/traps/*/model.onnx; do \
	  $< rewrite $$seed -o $(FUZZ_BUILD)/corpus/model/$$(echo $$seed | tr / -).onnx --no-builtin >/dev/null || exit; \
	done
