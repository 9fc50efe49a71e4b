/* A host's ops as entries of the op table. Shape rule and axis map both follow from the signature. */
#pragma once

#include "moonfuse/engine.h"
#include "ops/core/op.h"

/* All of *out is in the arena. */
mf_status mf_host_ops_define(mf_arena *arena, const mf_host_op *ops, int count, mf_host_ops *out,
                             mf_error *err);
