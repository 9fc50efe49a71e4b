/* Words for near misses. They name no node or value of a layer, so that layers which fail alike read alike.
 * The texts are in the arena, or "?" without memory. */
#pragma once

#include "rewrite/match/match.h"

const char *mf_describe_term(mf_arena *arena, const mf_term *term);
const char *mf_describe_value(mf_arena *arena, const mf_value *value); /* NULL: no input */
const char *mf_describe_attr(mf_arena *arena, const mf_attr *attr);    /* NULL: none */
/* What the chain of views from `source` to `value` does, with the names of `like`, which may be NULL. */
const char *mf_describe_chain(mf_arena *arena, const mf_value *source, const mf_value *value,
                              const mf_fit *like);
/* " with h = 6, d = 16", or nothing: the named sizes, all of them or those in a notation. */
const char *mf_describe_sizes(mf_arena *arena, const mf_named_sizes *sizes, const mf_notation *only);
/* "Softmax", "ms.FastGelu", "fused.SDPA" or "com.acme.Foo". */
const char *mf_describe_op(mf_arena *arena, const char *domain, const char *name);
