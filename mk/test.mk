# Each tests/c/test_NAME.c is one cmocka program; the other files there are shared support.
C_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/c/test_*.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/c/test_%,$(wildcard tests/c/*.c)))

$(C_TESTS): %: %.o $(TEST_SUPPORT) $(BUILD)/libmoonfuse.a
	$(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS) $^ $(LIBS) -lcmocka -o $@

.PHONY: test test-c
test: test-c
test-c: $(C_TESTS)
	@set -e; for test in $^; do $$test; done
