/* Type and shape inference, which also binds each node to its op or function. */
#pragma once

#include "ops/core/op.h"

/* Fills in the facts of every value. The model is assumed to run, so sizes that an op needs to be equal
 * become one size. A node that is unknown or impossible, that has an attribute which its op lacks or which
 * refers to a caller's, or whose opset is newer than the table, gets no op: nothing matches or evaluates it.
 * Inside a function, the facts are those that hold at every call. */
mf_status mf_infer_model(mf_model *model, mf_error *err);

/* The same for one new node, linked or not, assuming nothing and changing no other value's facts outside the
 * node's own subgraphs. MF_EINVAL says why the node is impossible. */
mf_status mf_infer_node(mf_node *node, mf_error *err);
/* Fills in the facts of a new initializer. */
mf_status mf_infer_constant(mf_value *value, mf_error *err);
