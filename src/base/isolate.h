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

bool mf_is_isolated(void);

/* For a function of up to five parameters and then `err`, whose whole body is to be isolated:
 *
 *   MF_ISOLATABLE(mf_thing_do, mf_thing *, int)
 *   mf_status mf_thing_do(mf_thing *thing, int count, mf_error *err) {
 *     MF_ISOLATE(mf_thing_do, thing, count);
 *
 * MF_ISOLATE calls the function again under mf_isolate, and returns what that gives. */
#define MF_ISOLATE(function, ...)                                                                            \
  do {                                                                                                       \
    if (!mf_is_isolated()) return mf_isolate(function##_again, &(function##_call){__VA_ARGS__}, err);        \
  } while (0)
#define MF_ISOLATABLE(function, ...)                                                                         \
  typedef struct {                                                                                           \
    MF_SIXTH(__VA_ARGS__, MF_FIELDS_5, MF_FIELDS_4, MF_FIELDS_3, MF_FIELDS_2, MF_FIELDS_1, )(__VA_ARGS__)    \
  } function##_call;                                                                                         \
  static mf_status function##_again(void *data, mf_error *err) {                                             \
    const function##_call *call = data;                                                                      \
    return function(                                                                                         \
        MF_SIXTH(__VA_ARGS__, MF_VALUES_5, MF_VALUES_4, MF_VALUES_3, MF_VALUES_2, MF_VALUES_1, )(), err);    \
  }
#define MF_SIXTH(a, b, c, d, e, sixth, ...) sixth
#define MF_FIELDS_1(A) A a;
#define MF_FIELDS_2(A, B) MF_FIELDS_1(A) B b;
#define MF_FIELDS_3(A, B, C) MF_FIELDS_2(A, B) C c;
#define MF_FIELDS_4(A, B, C, D) MF_FIELDS_3(A, B, C) D d;
#define MF_FIELDS_5(A, B, C, D, E) MF_FIELDS_4(A, B, C, D) E e;
#define MF_VALUES_1() call->a
#define MF_VALUES_2() MF_VALUES_1(), call->b
#define MF_VALUES_3() MF_VALUES_2(), call->c
#define MF_VALUES_4() MF_VALUES_3(), call->d
#define MF_VALUES_5() MF_VALUES_4(), call->e

/* Calls a host's callback on the host's stack, since runtimes such as Go's and Java's accept no other. */
void mf_call_host(void (*callback)(void *data), void *data);
