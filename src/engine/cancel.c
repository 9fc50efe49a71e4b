#include "engine/cancel.h"

#include "base/error.h"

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
