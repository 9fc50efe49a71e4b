# `make bench` runs each benchmark that a file of mk/ adds to BENCHMARKS, one at a time.
BENCHMARKS += bench-embedding
BENCH_MODELS ?= $(wildcard tests/cases/exports/*/model.onnx)
# PyTorch's idle threads would otherwise spin while the next contender runs.
WITH_PEERS = OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0 PYTHONPATH=tests/conformance $(PEERS_PYTHON)
ON_PROVIDER = --provider $(BUILD)/libmoonfuse_provider.so

.PHONY: bench bench-embedding
bench:
	+$(call IN_TURN,$(BENCHMARKS))

bench-embedding: python $(VENV)/made-from.txt
	PYTHONPATH=$(BUILD)/python $(VENV)/bin/python tests/bench/embedding.py $(BENCH_MODELS)

# With PEERS_PYTHON, a Python that has them, the models are also timed beside BENCH_PEERS: onnxscript, onnxslim or onnxsim.
BENCH_PEERS ?= onnxscript
BENCHMARKS += bench-rewriting
.PHONY: bench-rewriting
bench-rewriting: $(BUILD)/moonfuse $(VENV)/made-from.txt
	$(or $(PEERS_PYTHON),$(VENV)/bin/python) tests/bench/rewriting.py $< $(dir $(BENCH_MODELS)) --peers $(BENCH_PEERS)

# Rewritten models in onnxruntime. With PEERS_PYTHON, a Python that has torch, transformers and onnxscript, two whole
# models are exported and timed beside the peers' output.
BENCHMARKS += bench-models
.PHONY: bench-models
bench-models: all $(VENV)/made-from.txt $(if $(PEERS_PYTHON),$(BUILD)/wide/exported)
	$(VENV)/bin/python tests/bench/forms.py
	PYTHONPATH=$(abspath $(VENV))/oldest $(VENV)/bin/python tests/bench/forms.py
ifdef PEERS_PYTHON
	for target in ort cpu; do for threads in 1 2; do $(WITH_PEERS) tests/bench/bench_model.py $(BUILD)/wide/*/ \
	  --command "$(BUILD)/moonfuse rewrite {in} -o {out} --target $$target" --threads $$threads || exit; done; done
endif

EXPORT_WIDE = $(PEERS_PYTHON) $< --out $(@D) --layers 4 --intermediate 1536
$(BUILD)/wide/exported: tests/bench/export_models.py
	$(EXPORT_WIDE) llama-dynamo18 --hidden 576 --heads 9 --kv-heads 3 --positions 4096
	$(EXPORT_WIDE) bert-ts17 --hidden 384 --heads 12 --positions 512
	touch $@

# The provider beside the peers, so these need PEERS_PYTHON. It also needs openvino, onnxslim and huggingface_hub.
BENCHMARKS += $(if $(PEERS_PYTHON),bench-provider bench-variants bench-fusions)
.PHONY: bench-provider bench-variants bench-fusions
bench-provider: all $(BUILD)/published/fetched
	for threads in 1 2; do $(WITH_PEERS) tests/bench/bench_model.py $(BUILD)/published/*/ $(ON_PROVIDER) \
	  --rivals openvino --threads $$threads || exit; done
	$(PEERS_PYTHON) tests/bench/first_token.py $(BUILD)/libmoonfuse_provider.so $(BUILD)/published/*/

$(BUILD)/published/fetched: tests/bench/published_models.py
	$(WITH_PEERS) $< $(@D)
	touch $@

bench-variants bench-fusions: bench-%: all
	for work in $* more_$*; do for threads in 1 2; do $(WITH_PEERS) tests/bench/bench_$*.py $(ON_PROVIDER) \
	  --work tests/bench/$$work.py --threads $$threads || exit; done; done
