/* Keeping the state of a host's thread out of moonfuse's results: its locale, its floating-point modes, and
 * the size of its stack. */
#pragma once

#include "base/error.h"

#include <fenv.h>
#include <locale.h>

typedef struct {
  locale_t locale;
  fenv_t floats;
} mf_host_environment;

mf_host_environment mf_environment_enter(void);
void mf_environment_leave(const mf_host_environment *host);

/* Until the end of the block, this thread has the "C" locale, rounds to nearest and traps nothing. Put it
 * first in a public function. No Lua error may leave the block. */
#define MF_STANDARD_ENVIRONMENT                                                                              \
  __attribute__((cleanup(mf_environment_leave), unused)) mf_host_environment host_environment =              \
      mf_environment_enter()

/* Calls `work` on this thread, in the standard environment and on a large stack of its own. It is for all
 * that recurses: Lua, patterns and nested graphs. It costs some microseconds, and nothing inside another
 * such call. No Lua error may leave `work`. */
mf_status mf_isolate(mf_status (*work)(void *data, mf_error *err), void *data, mf_error *err);

/* Calls a host's callback on the host's stack, since runtimes such as Go's and Java's accept no other. */
void mf_call_host(void (*callback)(void *data), void *data);
