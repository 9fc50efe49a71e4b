# Vector code: NAME.simd.o is the portable build of NAME.simd.c, and NAME.simd.ISA.o the build for ISA.
ISA_FLAGS_avx2 := -DMF_SIMD_AVX2 -mavx2 -mfma -mf16c
ISA_FLAGS_avx512 := -DMF_SIMD_AVX512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma

ALL_CPPFLAGS += $(if $(findstring -fsanitize,$(CFLAGS)),-DMF_SIMD_COMPACT)

# Keeps the compiler from reading a struct's fields at once, which stalls (see set_strip in strip.h).
$(BUILD)/src/kernels/program/%.o: ALL_CFLAGS += -fno-tree-slp-vectorize

define isa_rule
$$(BUILD)/%.$(1).o: %.c | $$(GENERATED_HEADERS)
	@mkdir -p $$(@D)
	$$(CC) $$(ALL_CPPFLAGS) $$(ALL_CFLAGS) $$(ISA_FLAGS_$(1)) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa))))

ATTENTION_LIMITS := $(BUILD)/tests/bench/attention_limits
PRODUCT_LIMITS := $(BUILD)/tests/bench/product_limits
$(ATTENTION_LIMITS) $(PRODUCT_LIMITS): %: %.o $(patsubst %,$(BUILD)/tests/bench/attention_probe.simd%,.o $(ISAS:%=.%.o)) $(BUILD)/libmoonfuse.a
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $^ $(LIBS) -o $@

BENCHMARKS += bench-products
.PHONY: bench-products
bench-products: $(PRODUCT_LIMITS)
	$< 1 && $< 2

# With PEERS_PYTHON, a Python that has torch, onnx and onnxruntime, it also times those beside moonfuse.
BENCHMARKS += bench-attention
.PHONY: bench-attention
bench-attention: $(ATTENTION_LIMITS) $(if $(PEERS_PYTHON),python)
	$< 1 && $< 2
ifdef PEERS_PYTHON
	PYTHONPATH=$(BUILD)/python $(PEERS_PYTHON) tests/bench/attention_peers.py --threads 1
	PYTHONPATH=$(BUILD)/python $(PEERS_PYTHON) tests/bench/attention_peers.py --threads 2
endif
