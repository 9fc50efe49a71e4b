/* Engines under threads and over time. `make sanitize` also runs this under ThreadSanitizer, and the
 * variables MOONFUSE_ROUNDS and MOONFUSE_RELOADS make it a long test. */
#include "hosting.h"

#include <malloc.h>
#include <pthread.h>

enum { THREADS = 8 };

static const mf_rule_source versions[] = {{"host.lua", POW_RULE WRONG_RULE}, {"host.lua", RECIPROCAL_RULE}};

typedef struct {
  pthread_t thread;
  mf_engine *shared;
  const mf_result *expected;
  mf_error err; /* cmocka's assertions work on the main thread only */
} worker;

/* Others reload the shared engine meanwhile, but a rewrite sees one version of the rules, and all of it. */
static bool use_shared_engine(worker *self, long round) {
  mf_result *result = NULL;
  if (mf_engine_reload(self->shared, &versions[round % 2], 1, &self->err) != MF_OK ||
      mf_engine_rewrite(self->shared, &(mf_model_source){.path = NORM_MODEL}, NULL, &result, &self->err) !=
          MF_OK)
    return false;
  int pow = counts_of(result, "pow").applied;
  bool whole =
      pow + counts_of(result, "reciprocal").applied == 1 && counts_of(result, "wrong").rejected == pow;
  mf_result_free(result);
  return whole;
}

static mf_status fuse_demo(mf_result **out, mf_error *err) {
  mf_engine *engine = NULL;
  mf_status status = mf_engine_new(NULL, &engine, err);
  if (status == MF_OK)
    status = mf_engine_rewrite(engine, &(mf_model_source){.path = "examples/demo.onnxtxt"}, NULL, out, err);
  mf_engine_free(engine);
  return status;
}

static bool use_own_engine(worker *self) {
  mf_result *result = NULL;
  if (fuse_demo(&result, &self->err) != MF_OK) return false;
  bool same =
      result->size == self->expected->size && memcmp(result->bytes, self->expected->bytes, result->size) == 0;
  mf_result_free(result);
  return same;
}

static void *work(void *context) {
  worker *self = context;
  for (long round = setting("MOONFUSE_ROUNDS", 2); round > 0; round--)
    if (!use_shared_engine(self, round) || !use_own_engine(self)) return NULL;
  return self;
}

static void eight_threads_rewrite_and_reload(void **state) {
  (void)state;
  mf_engine *shared = NULL;
  mf_result *expected = NULL;
  mf_error err;
  SUCCEEDS(mf_engine_new(&(mf_engine_options){.no_builtin = true}, &shared, &err));
  SUCCEEDS(fuse_demo(&expected, &err));
  worker workers[THREADS];
  void *ended_well[THREADS];
  for (int i = 0; i < THREADS; i++) {
    workers[i] = (worker){.shared = shared, .expected = expected, .err.message = "a wrong result"};
    assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(workers[i].thread, &ended_well[i]);
  for (int i = 0; i < THREADS; i++)
    if (!ended_well[i]) fail_msg("thread %d: %s", i, workers[i].err.message);
  mf_result_free(expected);
  mf_engine_free(shared);
}

static size_t bytes_in_use(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static void memory_is_flat_over_reloads(void **state) {
  (void)state;
  enum { WARM_UP = 20, SLACK = 64 << 10 }; /* malloc counts the chunks in its own caches as in use */
  worker self = {0};
  mf_error err;
  SUCCEEDS(mf_engine_new(&(mf_engine_options){.no_builtin = true}, &self.shared, &err));
  size_t settled = 0;
  long reloads = setting("MOONFUSE_RELOADS", 100);
  for (long round = -WARM_UP; round < reloads; round++) {
    if (round == 0) settled = bytes_in_use();
    assert_true(use_shared_engine(&self, labs(round)));
    FAILS(mf_engine_reload(self.shared, &(mf_rule_source){"host.lua", POW_RULE "error('no')"}, 1, &err),
          MF_ERULE, "no");
  }
  size_t at_end = bytes_in_use();
  mf_engine_free(self.shared);
  print_message("%zu bytes in use before %ld reloads, and %zu after\n", settled, reloads, at_end);
  assert_in_range(at_end, 0, settled + SLACK);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(eight_threads_rewrite_and_reload),
                                     cmocka_unit_test(memory_is_flat_over_reloads)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
