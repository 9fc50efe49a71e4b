/* A thread pool. The caller works too, and waits only for tasks that a worker has begun, so a worker that is
 * asleep, descheduled or lost to fork() delays nothing. Workers spin for a moment before they sleep, since
 * the kernels of one model follow each other within microseconds. */
#include "kernels/pool.h"

#include "base/clock.h"
#include "base/isolate.h"
#include "base/system.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_THREADS = 1024 };
static const double SPIN_SECONDS = 300e-6;

struct mf_pool {
  mf_parallel parallel;
  pid_t process;
  mf_processors processors; /* for the workers, which would inherit those of a pinned creator */
  atomic_bool busy, stopping;

  /* The job stays put while any of its tasks is unfinished, so whoever claims one may read it. */
  void (*task)(void *data, size_t index);
  void *data;
  size_t count;
  atomic_size_t unclaimed, unfinished;

  atomic_int sleepers; /* workers that wait, or are about to, and that nobody has posted `wake` for */
  sem_t wake;
  atomic_int caller_processor;
  int started;
  pthread_t workers[];
};

static void run_tasks(mf_pool *pool) {
  size_t left = pool->unclaimed;
  while (left > 0) {
    if (!atomic_compare_exchange_weak(&pool->unclaimed, &left, left - 1)) continue;
    pool->task(pool->data, pool->count - left);
    pool->unfinished--;
    left = pool->unclaimed;
  }
}

static void wake_sleepers(mf_pool *pool) {
  for (int count = atomic_exchange(&pool->sleepers, 0); count > 0; count--) sem_post(&pool->wake);
}

static bool has_news(mf_pool *pool) { return pool->unclaimed > 0 || pool->stopping; }

static void await_news(mf_pool *pool) {
  for (double end = mf_seconds() + SPIN_SECONDS; mf_seconds() < end; sched_yield())
    if (has_news(pool)) return;
  pool->sleepers++;
  if (has_news(pool)) wake_sleepers(pool); /* it came before this worker was counted */
  /* Linux likes to wake a thread on its waker's processor, above all in a virtual machine, and there it would
   * wait out the whole job. */
  mf_wait_away_from(&pool->wake, pool->caller_processor);
}

static void *work(void *context) {
  mf_pool *pool = context;
  mf_run_on(&pool->processors);
  while (!pool->stopping) {
    run_tasks(pool);
    await_news(pool);
  }
  return NULL;
}

static void run(void *context, size_t count, void (*task)(void *data, size_t index), void *data) {
  mf_pool *pool = context;
  if (atomic_exchange(&pool->busy, true)) {
    mf_parallel_for(NULL, count, task, data);
    return;
  }
  pool->caller_processor = mf_current_processor();
  pool->task = task;
  pool->data = data;
  pool->count = count;
  pool->unfinished = count;
  pool->unclaimed = count;
  wake_sleepers(pool);
  run_tasks(pool);
  /* Yielding at once could give a whole time slice away for a wait of microseconds. */
  for (double patience = mf_seconds() + SPIN_SECONDS; pool->unfinished > 0;)
    if (mf_seconds() > patience) sched_yield();
  pool->busy = false;
}

/* Workers block all signals, which belong to the host's own threads. Returns an errno value. */
static int start_workers(mf_pool *pool) {
  MF_STANDARD_ENVIRONMENT; /* they inherit the floating-point modes */
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int failure = 0;
  while (!failure && pool->started < pool->parallel.threads - 1) {
    failure = pthread_create(&pool->workers[pool->started], NULL, work, pool);
    pool->started += !failure;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return failure;
}

mf_status mf_pool_new(int threads, mf_pool **out, mf_error *err) {
  *out = NULL;
  if (threads < 0 || threads > MAX_THREADS)
    return mf_fail(err, MF_EINVAL, "threads is %d, but must be within 0 to %d", threads, MAX_THREADS);
  mf_processors processors = mf_process_processors();
  if (threads == 0) threads = mf_processor_count(&processors);
  mf_pool *pool = calloc(1, sizeof *pool + (size_t)threads * sizeof *pool->workers);
  if (!pool) return mf_fail_memory(err);
  pool->parallel = (mf_parallel){.run = run, .context = pool, .threads = threads};
  pool->process = getpid();
  pool->processors = processors;
  pool->caller_processor = mf_current_processor();
  sem_init(&pool->wake, 0, 0);
  int failure = start_workers(pool);
  if (failure) {
    mf_pool_free(pool);
    return mf_fail(err, MF_ENOMEM, "cannot start %d threads: %s", threads, strerror(failure));
  }
  *out = pool;
  return MF_OK;
}

const mf_parallel *mf_pool_parallel(mf_pool *pool) { return pool ? &pool->parallel : NULL; }

void mf_pool_free(mf_pool *pool) {
  if (!pool) return;
  pool->stopping = true;
  wake_sleepers(pool);
  if (pool->process == getpid()) /* a forked child has no workers */
    for (int i = 0; i < pool->started; i++) pthread_join(pool->workers[i], NULL);
  sem_destroy(&pool->wake);
  free(pool);
}

/* ---- Lent threads ---- */

typedef struct {
  const mf_parallel *parallel;
  size_t count;
  void (*task)(void *data, size_t index);
  void *data;
} lent_job;

/* A host's thread may trap, round another way or flush small numbers to zero. */
static void run_lent_task(void *context, size_t index) {
  const lent_job *job = context;
  femode_t modes;
  fegetmode(&modes);
  fesetmode(FE_DFL_MODE);
  job->task(job->data, index);
  fesetmode(&modes);
}

static void run_lent_job(void *context) {
  const lent_job *job = context;
  job->parallel->run(job->parallel->context, job->count, run_lent_task, context);
}

void mf_parallel_share(const mf_parallel *parallel, size_t count, void (*task)(void *data, size_t index),
                       void *data) {
  if (parallel->run == run)
    run(parallel->context, count, task, data);
  else
    mf_call_host(run_lent_job, &(lent_job){parallel, count, task, data});
}
