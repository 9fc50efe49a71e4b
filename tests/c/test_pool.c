/* The thread pool. */
#include "kernels/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { TASKS = 37 };

static void count_call(void *data, size_t index) { ((int *)data)[index]++; }

static bool runs_each_task_once(mf_pool *pool, int rounds) {
  int calls[TASKS] = {0};
  for (int round = 0; round < rounds; round++)
    mf_parallel_for(mf_pool_parallel(pool), TASKS, count_call, calls);
  bool right = true;
  for (int i = 0; i < TASKS; i++) right = right && calls[i] == rounds;
  return right;
}

static int make_pool(void **state) { return mf_pool_new(3, (mf_pool **)state, &(mf_error){0}); }
static int free_pool(void **state) {
  mf_pool_free(*state);
  return 0;
}

static void *use_pool(void *pool) { return runs_each_task_once(pool, 1000) ? pool : NULL; }

static void test_callers_may_share_a_pool(void **state) {
  pthread_t other;
  void *result;
  assert_int_equal(pthread_create(&other, NULL, use_pool, *state), 0);
  assert_non_null(use_pool(*state));
  pthread_join(other, &result);
  assert_non_null(result);
}

/* Returns only once all three threads are in a task. */
static void meet(void *data, size_t index) {
  (void)index;
  atomic_int *arrived = data;
  for (++*arrived; *arrived < 3;) sched_yield();
}

static void test_sleeping_workers_wake(void **state) {
  for (int round = 0; round < 20; round++) {
    usleep(100 * round);
    atomic_int arrived = 0;
    mf_parallel_for(mf_pool_parallel(*state), 3, meet, &arrived);
    assert_int_equal(arrived, 3);
  }
}

static void test_a_forked_child_needs_no_workers(void **state) {
  pid_t child = fork();
  if (child == 0) {
    bool right = runs_each_task_once(*state, 3);
    mf_pool_free(*state);
    _exit(!right);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  assert_int_equal(status, 0);
}

static void test_thread_counts(void **state) {
  (void)state;
  mf_pool *pool;
  mf_error err;
  assert_int_equal(mf_pool_new(-1, &pool, &err), MF_EINVAL);
  assert_null(mf_pool_parallel(pool));
  assert_int_equal(mf_pool_new(0, &pool, &err), MF_OK);
  assert_true(mf_pool_parallel(pool)->threads >= 1);
  mf_pool_free(pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_callers_may_share_a_pool),
      cmocka_unit_test(test_sleeping_workers_wake),
      cmocka_unit_test(test_a_forked_child_needs_no_workers),
      cmocka_unit_test(test_thread_counts),
  };
  return cmocka_run_group_tests(tests, make_pool, free_pool);
}
