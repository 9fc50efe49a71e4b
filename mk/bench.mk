# `make bench` runs each benchmark that a file of mk/ adds to BENCHMARKS, one at a time.
BENCHMARKS += bench-embedding
BENCH_MODELS ?= $(wildcard tests/cases/exports/*/model.onnx)

.PHONY: bench bench-embedding
bench:
	+$(call IN_TURN,$(BENCHMARKS))

bench-embedding: python $(VENV)/made-from.txt
	PYTHONPATH=$(BUILD)/python $(VENV)/bin/python tests/bench/embedding.py $(BENCH_MODELS)
