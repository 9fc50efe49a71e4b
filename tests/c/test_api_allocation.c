/* Fails each allocation in turn, through the public API. A call must then either fail with MF_ENOMEM and
 * change nothing, or give just the result that it always does. The sanitizers look for what leaks.
 *
 * The linker sends the library's calls to the allocator here: see mk/test.mk. */
#include "hosting.h"

#include "base/file.h"

#include <errno.h>
#include <execinfo.h>
#include <jansson.h>
#include <unistd.h>

/* Lua collects garbage and asks again, so only a lasting shortage reaches its error paths. */
typedef enum { FAIL_ONCE, FAIL_FROM_THEN_ON } shortage;

static struct {
  bool armed;
  shortage kind;
  long count, failing_at;
  void *callers[8]; /* of that allocation, for addr2line */
  int caller_count;
} allocator;

static bool fails(void) {
  if (!allocator.armed) return false;
  long number = allocator.count++;
  bool failing =
      allocator.kind == FAIL_ONCE ? number == allocator.failing_at : number >= allocator.failing_at;
  if (number == allocator.failing_at)
    allocator.caller_count = backtrace(allocator.callers, MF_COUNT(allocator.callers));
  if (failing) errno = ENOMEM;
  return failing;
}

#define WRAP(type, name, parameters, arguments)                                                              \
  type __real_##name parameters;                                                                             \
  type __wrap_##name parameters { return fails() ? NULL : __real_##name arguments; }
WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *text), (text))
WRAP(FILE *, open_memstream, (char **text, size_t *size), (text, size))
WRAP(FILE *, fopen, (const char *name, const char *mode), (name, mode))
WRAP(FILE *, fdopen, (int descriptor, const char *mode), (descriptor, mode))

int __real_posix_memalign(void **out, size_t alignment, size_t size);
int __wrap_posix_memalign(void **out, size_t alignment, size_t size) {
  return fails() ? ENOMEM : __real_posix_memalign(out, alignment, size);
}

int __wrap_asprintf(char **out, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  int length = fails() ? -1 : vasprintf(out, format, arguments);
  va_end(arguments);
  return length;
}

/* Few requests to an arena reach malloc, but any of them can be the one that does. */
static bool arena_fails(mf_arena *arena) { return fails() && (arena->failed = true); }

#define WRAP_ARENA(type, name, parameters, arguments)                                                        \
  type __real_##name parameters;                                                                             \
  type __wrap_##name parameters { return arena_fails(arena) ? (type)0 : __real_##name arguments; }
/* clang-format off */
WRAP_ARENA(void *, mf_arena_alloc, (mf_arena *arena, size_t count, size_t size), (arena, count, size))
WRAP_ARENA(void *, mf_arena_take, (mf_arena *arena, size_t count, size_t size), (arena, count, size))
WRAP_ARENA(void *, mf_arena_copy, (mf_arena *arena, const void *items, size_t count, size_t size),
           (arena, items, count, size))
WRAP_ARENA(char *, mf_arena_string, (mf_arena *arena, const char *text), (arena, text))
WRAP_ARENA(bool, mf_vec_grow, (mf_arena *arena, void *items, int *capacity, size_t size),
           (arena, items, capacity, size))
/* clang-format on */

char *__wrap_mf_arena_printf(mf_arena *arena, const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  assert_true(length >= 0);
  char *copy = __wrap_mf_arena_copy(arena, text, (size_t)length + 1, 1);
  free(text);
  return copy;
}

/* What a scenario gave, as a checksum, so that recording it allocates nothing. */
static uint64_t digest;

static void record(const void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) digest = (digest ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
}

typedef mf_status scenario(mf_error *err);

/* Tries that many places, evenly spread; MOONFUSE_FAILURES asks for more, up to all of them. */
static void fail_each_allocation(scenario *run, long places) {
  mf_error err;
  uint64_t expected = 0;
  for (int warm_up = 0; warm_up < 2; warm_up++) {
    digest = 0;
    allocator = (__typeof__(allocator)){.armed = true, .failing_at = -1};
    SUCCEEDS(run(&err));
    expected = digest;
  }
  long total = allocator.count, step = total / setting("MOONFUSE_FAILURES", places) + 1;
  long refused = 0, faults = 0;
  for (shortage kind = FAIL_ONCE; kind <= FAIL_FROM_THEN_ON; kind++)
    for (long at = 0; at < total; at += step) {
      digest = 0;
      allocator = (__typeof__(allocator)){.armed = true, .kind = kind, .failing_at = at};
      mf_status status = run(&err);
      allocator.armed = false;
      refused += status != MF_OK;
      if (status == MF_OK ? digest == expected : status == MF_ENOMEM && err.status == MF_ENOMEM) continue;
      faults++;
      print_message("allocation %ld, failing %s: status %d, %s\n", at,
                    kind == FAIL_ONCE ? "once" : "from then on", status,
                    status == MF_OK ? "but another result" : err.message);
      backtrace_symbols_fd(allocator.callers, allocator.caller_count, STDOUT_FILENO);
    }
  print_message("%ld allocations, failed in steps of %ld; %ld calls were refused\n", total, step, refused);
  assert_int_equal(faults, 0);
  assert_true(refused > total / step / 2);
}

/* ---- The scenarios ---- */

static mf_engine *engine;
static const char *path;
static mf_result *fused; /* the model that the later scenarios read */

static mf_status copy_input(const mf_host_call *call, mf_error *err) {
  (void)err;
  memcpy(call->outputs[0].data, call->inputs[0].data, mf_tensor_count(&call->inputs[0]) * sizeof(float));
  return MF_OK;
}

/* With an engine of its own, so that no verdict is remembered and all of the checker runs. */
static mf_status load_and_rewrite(mf_error *err) {
  mf_host_op op = {"com.acme", "Copy", "float32[...] -> float32[...]", .kernel = copy_input};
  mf_rule_source rules = {"host.lua", POW_RULE WRONG_RULE RECIPROCAL_RULE
                          "function rule.copy(x) return Sqrt(x), domain('com.acme').Copy(x) end"};
  mf_engine *own = NULL;
  mf_result *result = NULL;
  mf_status status = mf_engine_new(
      &(mf_engine_options){.rules = &rules, .rule_count = 1, .no_builtin = true, .ops = &op, .op_count = 1},
      &own, err);
  if (status == MF_OK)
    status = mf_engine_rewrite(own, &(mf_model_source){.path = NORM_MODEL}, NULL, &result, err);
  if (status == MF_OK) {
    record(result->bytes, result->size);
    record(result->json, strlen(result->json));
  }
  mf_result_free(result);
  mf_engine_free(own);
  return status;
}

/* The engine lives through every failure, and must be none the worse for them. */
static mf_status fuse_attention(mf_error *err) {
  mf_result *result = NULL;
  mf_status status =
      mf_engine_rewrite(engine, &(mf_model_source){.path = "examples/demo.onnxtxt"}, NULL, &result, err);
  if (status == MF_OK) record(result->bytes, result->size);
  mf_result_free(result);
  return status;
}

static mf_status save(mf_error *err) {
  allocator.armed = false;
  put_text(path, "old");
  allocator.armed = true;
  mf_result *result = NULL;
  mf_status status = mf_engine_rewrite(engine, &(mf_model_source){.bytes = fused->bytes, .size = fused->size},
                                       &(mf_rewrite_options){.output = path}, &result, err);
  mf_result_free(result);
  allocator.armed = false;
  mf_bytes saved;
  assert_int_equal(mf_file_read(path, 1 << 20, &saved, &(mf_error){0}), MF_OK);
  if (status != MF_OK) assert_string_equal(saved.data, "old");
  record(saved.data, saved.size);
  free(saved.data);
  return status;
}

static mf_status run_graph(mf_error *err) {
  static float numbers[32 * 32];
  for (int i = 0; i < 32 * 32; i++) numbers[i] = (float)(i % 13) / 13 - 0.5F;
#define INPUT(name, ...)                                                                                     \
  {name, mf_tensor_over(numbers, MF_FLOAT32, MF_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})}
  mf_named_tensor inputs[] = {INPUT("x", 1, 3, 32),          INPUT("mask", 1, 1, 3, 5),
                              INPUT("past_key", 1, 2, 2, 8), INPUT("past_value", 1, 2, 2, 8),
                              INPUT("norm_weight", 32),      INPUT("query_weight", 32, 32),
                              INPUT("key_weight", 32, 16),   INPUT("value_weight", 32, 16),
                              INPUT("output_weight", 32, 32)};
  mf_session *session = NULL;
  mf_named_tensors outputs = {0};
  mf_status status =
      mf_session_new(engine, &(mf_model_source){.bytes = fused->bytes, .size = fused->size}, &session, err);
  if (status == MF_OK)
    status = mf_session_run(session, (mf_named_tensors){inputs, MF_COUNT(inputs)}, NULL, &outputs, err);
  for (int i = 0; status == MF_OK && i < outputs.count; i++)
    record(outputs.items[i].tensor.data, mf_tensor_count(&outputs.items[i].tensor) * sizeof(float));
  mf_session_free(session);
  return status;
}

static void in_loading_rules_and_checking(void **state) {
  (void)state;
  fail_each_allocation(load_and_rewrite, 400);
}

static void in_the_built_in_rules(void **state) {
  (void)state;
  fail_each_allocation(fuse_attention, 200);
}

static void in_a_save(void **state) {
  path = *state;
  fail_each_allocation(save, 200);
}

static void in_a_run(void **state) {
  (void)state;
  fail_each_allocation(run_graph, 400);
}

static int start(void **state) {
  (void)state;
  mf_error err;
  json_set_alloc_funcs(__wrap_malloc, free);
  SUCCEEDS(mf_engine_new(&(mf_engine_options){.threads = 1}, &engine, &err));
  SUCCEEDS(mf_engine_rewrite(engine, &(mf_model_source){.path = "examples/demo.onnxtxt"},
                             &(mf_rewrite_options){.target = "moonfuse"}, &fused, &err));
  return 0;
}

static int finish(void **state) {
  (void)state;
  mf_result_free(fused);
  mf_engine_free(engine);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(in_loading_rules_and_checking), cmocka_unit_test(in_the_built_in_rules),
      cmocka_unit_test_setup_teardown(in_a_save, make_scratch_path, remove_scratch_path),
      cmocka_unit_test(in_a_run)};
  return cmocka_run_group_tests(tests, start, finish);
}
