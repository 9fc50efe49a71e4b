/* Reporting failures: the message is written where the cause is known, and the status travels up. */
#pragma once

#include "moonfuse.h"

#define MF_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define MF_COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

void mf_error_set(mf_error *err, mf_status status, const char *format, ...) MF_PRINTF(3, 4);
/* Puts "TEXT: " before the message, to say where the failure happened. Returns err's status. */
mf_status mf_error_prefix(mf_error *err, const char *format, ...) MF_PRINTF(2, 3);

/* Fills *err and yields `status`. A macro, so that analysers see which status comes back. */
#define mf_fail(err, status, ...) (mf_error_set(err, status, __VA_ARGS__), (mf_status)(status))
#define mf_fail_memory(err) mf_fail(err, MF_ENOMEM, "out of memory")

/* Returns a failure to the caller. Only for functions that own nothing at that point. */
#define MF_TRY(call)                                                                                         \
  do {                                                                                                       \
    mf_status try_status = (call);                                                                           \
    if (try_status != MF_OK) return try_status;                                                              \
  } while (0)
