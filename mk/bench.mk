# `make bench` runs each benchmark that a file of mk/ adds to BENCHMARKS, one at a time.
BENCHMARKS += bench-embedding
BENCH_MODELS ?= $(wildcard tests/cases/exports/*/model.onnx)

.PHONY: bench bench-embedding
bench:
	+$(call IN_TURN,$(BENCHMARKS))

bench-embedding: python $(VENV)/made-from.txt
	PYTHONPATH=$(BUILD)/python $(VENV)/bin/python tests/bench/embedding.py $(BENCH_MODELS)

# With PEERS_PYTHON, a Python that has onnxscript, the models are also timed beside it.
BENCHMARKS += bench-rewriting
.PHONY: bench-rewriting
bench-rewriting: $(BUILD)/moonfuse $(VENV)/made-from.txt
	$(or $(PEERS_PYTHON),$(VENV)/bin/python) tests/bench/rewriting.py $< $(dir $(BENCH_MODELS))
