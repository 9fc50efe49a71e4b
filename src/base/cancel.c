#include "base/cancel.h"

#include "base/isolate.h"

#include <stdlib.h>

struct mf_cancel {
  atomic_bool requested;
};

mf_status mf_cancel_new(mf_cancel **out, mf_error *err) {
  *out = calloc(1, sizeof **out);
  return *out ? MF_OK : mf_fail_memory(err);
}

void mf_cancel_request(mf_cancel *cancel) { cancel->requested = true; }

void mf_cancel_free(mf_cancel *cancel) { free(cancel); }

const atomic_bool *mf_cancel_flag(const mf_cancel *cancel) { return cancel ? &cancel->requested : NULL; }

typedef struct {
  const mf_monitor *monitor;
  const char *task;
  uint64_t done, total;
} progress;

static void tell(void *data) {
  const progress *now = data;
  now->monitor->progress(now->monitor->context, now->task, now->done, now->total);
}

bool mf_monitor_report(const mf_monitor *monitor, const char *task, uint64_t done, uint64_t total) {
  if (monitor && monitor->progress) mf_call_host(tell, &(progress){monitor, task, done, total});
  return !monitor || !monitor->cancel || !monitor->cancel->requested;
}
