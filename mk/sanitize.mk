# `make sanitize`: the tests again, on builds with sanitizers, each in a folder of its own.
# Instrumented code draws false warnings from gcc, and the plain build has given the true ones.
SANITIZED = -w -O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all
ALL_CPPFLAGS += $(if $(findstring -fsanitize,$(CFLAGS)),-DMF_SANITIZED)
WITH_ASAN = $(MAKE) BUILD=$(BUILD)/asan CFLAGS="$(SANITIZED) -fsanitize=address,undefined" \
  PRELOAD=$(shell $(CC) -print-file-name=libasan.so)
WITH_TSAN = $(MAKE) BUILD=$(BUILD)/tsan CFLAGS="$(SANITIZED) -fsanitize=thread"

.PHONY: sanitize sanitize-c sanitize-lua sanitize-command sanitize-threads test-command
sanitize:
	+$(call IN_TURN,sanitize-c sanitize-lua sanitize-command sanitize-threads)

# A finding must not pass for the command's own exit status 1, and a huge request fails as it does in malloc.
sanitize-%: export ASAN_OPTIONS = exitcode=99:allocator_may_return_null=1
sanitize-%: export UBSAN_OPTIONS = exitcode=99:print_stacktrace=1
sanitize-c sanitize-lua sanitize-command: sanitize-%:
	+$(WITH_ASAN) test-$*

sanitize-threads:
	+$(WITH_TSAN) $(BUILD)/tsan/tests/c/test_api_threads.run

# The tests that reach moonfuse through the command alone, since Python itself is not built with sanitizers.
test-command: $(BUILD)/moonfuse $(VENV)/made-from.txt
	$(PYTEST) tests/python/test_command.py tests/python/test_run_command.py tests/conformance/test_score.py \
	  $(patsubst %,tests/python/test_%.py,explain watch draft show) -m 'not in_process' \
	  -k 'not browser and not on_onnxruntime'
