#include "base/isolate.h"

#include <sys/mman.h>
#include <ucontext.h>

/* ---- The locale and the floating-point modes ---- */

/* The C library keeps the "C" locale ready-made, so asking for it does not allocate. */
mf_host_environment mf_environment_enter(void) {
  mf_host_environment host = {.locale = uselocale(newlocale(LC_ALL_MASK, "C", NULL))};
  fegetenv(&host.floats);
  fesetenv(FE_DFL_ENV);
  return host;
}

void mf_environment_leave(const mf_host_environment *host) {
  fesetenv(&host->floats);
  freelocale(uselocale(host->locale));
}

/* ---- The stack ---- */

/* Only the pages that a call touches take memory. */
enum { STACK_BYTES = 16 << 20, GUARD_BYTES = 256 << 10 };

/* The sanitizers lose track of a thread that changes its stack. */
#ifdef MF_SANITIZED
enum { CAN_SWITCH = false };
#else
enum { CAN_SWITCH = true };
#endif

typedef struct {
  ucontext_t host, own;
  mf_status (*work)(void *data, mf_error *err);
  void *data;
  mf_error *err;
  mf_status status;
  void (*callback)(void *data); /* that `work` is waiting for, or NULL */
  void *callback_data;
} isolated_call;

/* The call on whose stack this thread is running, or NULL on the host's. */
static _Thread_local isolated_call *current;

bool mf_is_isolated(void) { return current != NULL; }

static void begin_work(void) {
  isolated_call *call = current;
  call->status = call->work(call->data, call->err);
}

static void serve_until_done(isolated_call *call) {
  for (;;) {
    call->callback = NULL;
    current = call;
    swapcontext(&call->host, &call->own);
    current = NULL;
    if (!call->callback) return;
    call->callback(call->callback_data);
  }
}

static mf_status work_on_stack(isolated_call *call, char *stack) {
  if (mprotect(stack, GUARD_BYTES, PROT_NONE) != 0 || getcontext(&call->own) != 0)
    return mf_fail_memory(call->err);
  call->own.uc_stack = (stack_t){.ss_sp = stack + GUARD_BYTES, .ss_size = STACK_BYTES - GUARD_BYTES};
  call->own.uc_link = &call->host;
  makecontext(&call->own, begin_work, 0);
  serve_until_done(call);
  return call->status;
}

static mf_status work_in_place(isolated_call *call) {
  current = call;
  begin_work();
  current = NULL;
  return call->status;
}

mf_status mf_isolate(mf_status (*work)(void *data, mf_error *err), void *data, mf_error *err) {
  if (current) return work(data, err);
  MF_STANDARD_ENVIRONMENT;
  isolated_call call = {.work = work, .data = data, .err = err};
  if (!CAN_SWITCH) return work_in_place(&call);
  char *stack =
      mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return mf_fail_memory(err);
  mf_status status = work_on_stack(&call, stack);
  munmap(stack, STACK_BYTES);
  return status;
}

void mf_call_host(void (*callback)(void *data), void *data) {
  isolated_call *call = current;
  if (!call || !CAN_SWITCH) {
    callback(data);
    return;
  }
  call->callback = callback;
  call->callback_data = data;
  swapcontext(&call->own, &call->host);
}
