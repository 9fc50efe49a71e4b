/* What the tests of the C API share: rules with known results, a scratch folder, and checked calls. */
#pragma once

#include "moonfuse.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* y = x / Sqrt(ReduceMean(x * x) + epsilon) * weight, in 6 nodes. Tests run from the repository's root. */
#define NORM_MODEL "examples/embed/own_op.onnxtxt"
/* On that model the first two apply once each, and the last is rejected. */
#define POW_RULE "function rule.pow(x) return x * x, x ^ 2 end\n"
#define RECIPROCAL_RULE "function rule.reciprocal(x, y) return x / Sqrt(y), x * Reciprocal(Sqrt(y)) end\n"
#define WRONG_RULE "function rule.wrong(x) return Sqrt(x), Abs(x) end\n"

/* These need an `mf_error err` in scope. */
#define SUCCEEDS(call)                                                                                       \
  do {                                                                                                       \
    if ((call) != MF_OK) fail_msg("%s", err.message);                                                        \
  } while (0)
#define FAILS(call, with_status, saying)                                                                     \
  do {                                                                                                       \
    assert_int_equal(call, with_status);                                                                     \
    assert_int_equal(err.status, with_status);                                                               \
    if (!strstr(err.message, saying)) fail_msg("\"%s\" does not say \"%s\"", err.message, saying);           \
  } while (0)

/* Zeros for a rule that did not run. */
mf_rule_counts counts_of(const mf_result *result, const char *rule);

/* A number from the environment. */
long setting(const char *name, long otherwise);

/* A fixture whose state is the path of a file that does not exist yet, alone in a folder of its own. The
 * folder must hold nothing else at the end. */
int make_scratch_path(void **state);
int remove_scratch_path(void **state);
void put_text(const char *path, const char *text);
