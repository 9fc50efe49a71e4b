/* A part: a set of claimed nodes, which onnxruntime runs as one node. */
#pragma once

#include "provider.h"

/* Adds a part to the provider's. *out is how onnxruntime runs it. */
OrtStatus *part_new(provider *owner, const OrtGraph *handle, const OrtNode *fused_node,
                    OrtNodeComputeInfo **out);
void part_free(part *self);
part *part_next(const part *self);

/* Rewrites the part with other rules, and sets the result aside. It fails if a rewrite is newly rejected. */
mf_status part_propose(part *self, mf_engine *engine, mf_error *err);
/* Puts what was proposed in force for the runs to come, or else drops it. */
void part_settle(part *self, bool accept);
