# Only the command reads and writes .npz archives.
CLI_LIBS += -lminizip -lz

BENCHMARKS += bench-running
.PHONY: bench-running
bench-running: $(BUILD)/moonfuse $(VENV)/made-from.txt
	$(VENV)/bin/python tests/bench/running.py --moonfuse $< $(BENCH_MODELS)
