/* What a host does to its process and threads changes nothing: pinning, forking, locales, floating-point
 * modes and small stacks. Each test runs in a child process, so that a crash or a hang is only a failure. */
#include "hosting.h"

#include "base/system.h"

#include <fenv.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* cmocka's assertions do not work in a child or on another thread. */
#define REQUIRE(condition)                                                                                   \
  do {                                                                                                       \
    if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1);                      \
  } while (0)
#define REQUIRE_OK(call)                                                                                     \
  do {                                                                                                       \
    if ((call) != MF_OK) fprintf(stderr, "line %d: %s\n", __LINE__, err.message), _exit(1);                  \
  } while (0)

static bool succeeds_in_child(void (*test)(void)) {
  pid_t child = fork();
  if (child == 0) {
    signal(SIGSEGV, SIG_DFL);
    signal(SIGFPE, SIG_DFL);
    alarm(60);
    test();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
  return status == 0;
}

static void run_in_child(void **test) { assert_true(succeeds_in_child(*test)); }

static mf_status rewrite(mf_engine *engine, const char *path, const mf_cancel *cancel, mf_result **out,
                         mf_error *err) {
  return mf_engine_rewrite(engine, &(mf_model_source){.path = path}, &(mf_rewrite_options){.cancel = cancel},
                           out, err);
}

/* ---- An engine that another thread is using ---- */

static sem_t entered, may_go_on;
static pid_t waiting_process;

static void wait_in_rule(void *context, const char *line) {
  (void)context, (void)line;
  if (getpid() != waiting_process) return;
  sem_post(&entered);
  sem_wait(&may_go_on);
}

static mf_engine *busy_engine;

static void *keep_engine_busy(void *context) {
  mf_result *result = NULL;
  mf_error err;
  REQUIRE_OK(rewrite(busy_engine, NORM_MODEL, NULL, &result, &err));
  return context;
}

static pthread_t make_engine_busy(void) {
  mf_rule_source rules = {"host.lua", POW_RULE "function pass.wait() print 'here' end"};
  mf_engine_options options = {.rules = &rules, .rule_count = 1, .no_builtin = true, .log = wait_in_rule};
  mf_error err;
  REQUIRE_OK(mf_engine_new(&options, &busy_engine, &err));
  sem_init(&entered, 0, 0);
  sem_init(&may_go_on, 0, 0);
  waiting_process = getpid();
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, keep_engine_busy, NULL) == 0);
  sem_wait(&entered);
  return thread;
}

static void *cancel_soon(void *cancel) {
  usleep(50000);
  mf_cancel_request(cancel);
  return NULL;
}

static void a_queued_rewrite_can_be_cancelled(void) {
  make_engine_busy();
  mf_cancel *cancel = NULL;
  mf_result *result = NULL;
  mf_error err;
  pthread_t canceller;
  REQUIRE_OK(mf_cancel_new(&cancel, &err));
  REQUIRE(pthread_create(&canceller, NULL, cancel_soon, cancel) == 0);
  REQUIRE(rewrite(busy_engine, NORM_MODEL, cancel, &result, &err) == MF_ECANCELLED);
}

static void use_and_free_busy_engine(void) {
  mf_error err;
  for (int round = 0; round < 2; round++) {
    mf_result *result = NULL;
    REQUIRE_OK(rewrite(busy_engine, NORM_MODEL, NULL, &result, &err));
    REQUIRE(counts_of(result, "pow").applied == 1);
  }
  REQUIRE_OK(mf_engine_reload(busy_engine, NULL, 0, &err));
  mf_engine_free(busy_engine);
}

static void a_child_of_fork_can_use_a_busy_engine(void) {
  make_engine_busy();
  REQUIRE(succeeds_in_child(use_and_free_busy_engine));
}

/* ---- Locales and floating-point modes ---- */

/* The rule writes and reads a number, and the demo's rewrites overflow and divide by zero while they are
 * checked. */
static mf_result *rewrite_demo(void) {
  mf_rule_source rules = {"host.lua",
                          "assert(('%.1f'):format(0.5) == '0.5' and tonumber '0,5' == nil and 1 / 0 > 0)\n"
                          "function rule.wrong(x) return Softmax(x), Exp(x * 1000.5) end"};
  mf_engine *engine = NULL;
  mf_result *result = NULL;
  mf_error err;
  REQUIRE_OK(mf_engine_new(&(mf_engine_options){.rules = &rules, .rule_count = 1}, &engine, &err));
  REQUIRE_OK(rewrite(engine, "examples/demo.onnxtxt", NULL, &result, &err));
  REQUIRE(counts_of(result, "wrong").rejected > 0);
  mf_engine_free(engine);
  return result;
}

static void require_same_rewrite(const mf_result *expected) {
  const mf_result *result = rewrite_demo();
  REQUIRE(result->size == expected->size && memcmp(result->bytes, expected->bytes, result->size) == 0);
}

/* The Makefile compiles the locale into LOCPATH. */
static void a_decimal_comma_changes_nothing(void) {
  const mf_result *expected = rewrite_demo();
  REQUIRE(setlocale(LC_ALL, "de_DE"));
  require_same_rewrite(expected);
  char text[8];
  snprintf(text, sizeof text, "%.1f", 0.5);
  REQUIRE(strcmp(text, "0,5") == 0);
}

enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW };

static void set_odd_modes(void) {
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(TRAPS); /* most ARM processors have no traps */
  fesetround(FE_UPWARD);
}

static void traps_and_rounding_change_no_rewrite(void) {
  const mf_result *expected = rewrite_demo();
  set_odd_modes();
  int traps = fegetexcept();
  require_same_rewrite(expected);
  REQUIRE(fegetround() == FE_UPWARD && fegetexcept() == traps);
}

static void run_tasks(void *has_odd_modes, size_t count, void (*task)(void *data, size_t index), void *data) {
  if (has_odd_modes) set_odd_modes();
  for (size_t i = 0; i < count; i++) task(data, i);
  REQUIRE(fegetround() == (has_odd_modes ? FE_UPWARD : FE_TONEAREST));
  fesetenv(FE_DFL_ENV);
}

enum { HEADS = 4, LENGTH = 256, SIZE = 32, ELEMENTS = HEADS * LENGTH * SIZE };

/* The first row sees no key, so it is 0 / 0. */
static void attend(float *x, float *y, const mf_parallel *parallel) {
  mf_sdpa_args args = mf_sdpa_defaults();
  args.q = args.k = args.v = args.y = mf_tensor_over(x, MF_FLOAT32, 4, (int64_t[]){1, HEADS, LENGTH, SIZE});
  args.y.data = y;
  args.causal = true;
  args.offset = -1;
  mf_error err;
  REQUIRE_OK(mf_sdpa(&args, parallel, &err));
}

static void the_modes_of_lent_threads_change_no_result(void) {
  static float x[ELEMENTS], expected[ELEMENTS], y[ELEMENTS];
  for (int i = 0; i < ELEMENTS; i++) x[i] = sinf((float)i);
  attend(x, expected, &(mf_parallel){run_tasks, NULL, 2});
  REQUIRE(isnan(expected[0]));
  attend(x, y, &(mf_parallel){run_tasks, "odd", 2});
  REQUIRE(memcmp((char *)y, (char *)expected, sizeof y) == 0);

  mf_pool *pool = NULL;
  mf_error err;
  set_odd_modes();
  REQUIRE_OK(mf_pool_new(2, &pool, &err));
  attend(x, y, mf_pool_parallel(pool));
  REQUIRE(memcmp((char *)y, (char *)expected, sizeof y) == 0);
}

/* ---- Pinning ---- */

static void *count_pool_threads_when_pinned(void *count) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(mf_current_processor(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  mf_pool *pool = NULL;
  mf_error err;
  REQUIRE_OK(mf_pool_new(0, &pool, &err));
  *(int *)count = mf_pool_parallel(pool)->threads;
  mf_pool_free(pool);
  return NULL;
}

static void a_pool_has_the_processors_of_the_process(void) {
  cpu_set_t allowed;
  REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  int count = 0;
  pthread_t thread;
  REQUIRE(pthread_create(&thread, NULL, count_pool_threads_when_pinned, &count) == 0);
  pthread_join(thread, NULL);
  REQUIRE(count == CPU_COUNT(&allowed));
}

/* ---- The stack ---- */

enum { STATED_STACK = 112 << 10, DEEPEST_SUBGRAPH = 63 };

/* At the bottom is a product, whose kernel has the largest frames. */
static char *nested_ifs(void) {
  char *text = NULL;
  size_t size = 0;
  FILE *out = open_memstream(&text, &size);
  fputs("<ir_version: 10, opset_import: [\"\" : 18]> g (bool c, float[64, 64] x) => (float[64, 64] y0) {\n",
        out);
  for (int i = 0; i < DEEPEST_SUBGRAPH; i++)
    fprintf(out,
            "y%d = If(c) <else_branch = e () => (float[64, 64] n%d) { n%d = Neg(x) },\n"
            "then_branch = t () => (float[64, 64] y%d) {\n",
            i, i, i, i + 1);
  fprintf(out, "s = Mul(x, x) p = MatMul(s, x) y%d = Softmax(p)\n", DEEPEST_SUBGRAPH);
  for (int i = 0; i < DEEPEST_SUBGRAPH; i++) fputs("}>", out);
  fputs("}", out);
  fclose(out);
  return text;
}

static void use_deep_model(void) {
  mf_rule_source rules = {"host.lua", POW_RULE};
  mf_engine *engine = NULL;
  mf_model *model = NULL, *copy = NULL;
  mf_result *result = NULL;
  mf_session *session = NULL;
  mf_error err;
  char *text = nested_ifs();
  void *bytes = NULL;
  size_t size = 0;
  REQUIRE_OK(mf_engine_new(&(mf_engine_options){.rules = &rules, .rule_count = 1}, &engine, &err));
  REQUIRE_OK(mf_model_parse(text, strlen(text), "deep", &model, &err));
  REQUIRE_OK(mf_model_copy(model, &copy, &err));
  REQUIRE_OK(mf_model_rewrite(copy, engine, NULL, &result, &err));
  REQUIRE(counts_of(result, "pow").applied == 1);
  REQUIRE_OK(mf_model_text(copy, 0, &text, &err));
  REQUIRE_OK(mf_model_encode(model, &bytes, &size, &err));
  REQUIRE_OK(
      mf_engine_rewrite(engine, &(mf_model_source){.bytes = bytes, .size = size}, NULL, &result, &err));
  REQUIRE_OK(mf_session_new(engine, &(mf_model_source){.bytes = bytes, .size = size}, &session, &err));

  static float x[64 * 64];
  mf_named_tensor inputs[] = {{"c", mf_tensor_over(&(bool){true}, MF_BOOL, 0, NULL)},
                              {"x", mf_tensor_over(x, MF_FLOAT32, 2, (int64_t[]){64, 64})}};
  mf_named_tensors outputs;
  REQUIRE_OK(mf_session_run(session, (mf_named_tensors){inputs, 2}, NULL, &outputs, &err));
  REQUIRE(*(float *)outputs.items[0].tensor.data == 1.0F / 64);
  mf_session_free(session);
  mf_model_free(copy);
  mf_model_free(model);
  mf_engine_free(engine);
}

static void use_deep_rules(void) {
  static const char *const runaways[] = {
      "local function f(s) return (s:gsub('.', f)) end f 'x'",
      "local function f() return coroutine.wrap(f)() end f()",
      "function rule.deep(x) local y = x for _ = 1, 5000 do y = Neg(y) end return y, x end"};
  mf_engine *engine = NULL;
  mf_error err;
  for (size_t i = 0; i < sizeof runaways / sizeof *runaways; i++) {
    mf_rule_source rules = {"host.lua", runaways[i]};
    REQUIRE(mf_engine_new(&(mf_engine_options){.rules = &rules, .rule_count = 1}, &engine, &err) == MF_ERULE);
  }
}

static void *do_deep_work(void *context) {
  static float x[ELEMENTS], y[ELEMENTS];
  use_deep_model();
  use_deep_rules();
  rewrite_demo();
  attend(x, y, NULL);
  return context;
}

static void the_stated_stack_is_enough(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#ifndef MF_SANITIZED /* then calls stay on the host's stack, and their frames are far larger */
  pthread_attr_setstacksize(&attributes, STATED_STACK > PTHREAD_STACK_MIN ? STATED_STACK : PTHREAD_STACK_MIN);
  pthread_attr_setguardsize(&attributes, 1 << 20);
#endif
  pthread_t thread;
  REQUIRE(pthread_create(&thread, &attributes, do_deep_work, NULL) == 0);
  pthread_join(thread, NULL);
}

#define IN_CHILD(test)                                                                                       \
  { #test, run_in_child, NULL, NULL, test }

int main(void) {
  const struct CMUnitTest tests[] = {IN_CHILD(a_queued_rewrite_can_be_cancelled),
                                     IN_CHILD(a_child_of_fork_can_use_a_busy_engine),
                                     IN_CHILD(a_decimal_comma_changes_nothing),
                                     IN_CHILD(traps_and_rounding_change_no_rewrite),
                                     IN_CHILD(the_modes_of_lent_threads_change_no_result),
                                     IN_CHILD(a_pool_has_the_processors_of_the_process),
                                     IN_CHILD(the_stated_stack_is_enough)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
