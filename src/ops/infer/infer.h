/* Type and shape inference, which also binds each node to its op or function. */
#pragma once

#include "ops/core/op.h"

/* Fills in the facts of every value. The model is assumed to run, so sizes that an op needs to be equal
 * become one size. A node that is unknown or impossible, that has an attribute which its op lacks or which
 * refers to a caller's, or whose opset is newer than the table, gets no op: nothing matches or evaluates it.
 * Inside a function, the facts are those that hold at every call. */
mf_status mf_infer_model(mf_model *model, mf_error *err);

/* A model's *hints* are equalities between its inputs' sizes that it suggests without proving them: sizes
 * with one name that meet in an op, as in a broadcast, and sizes that Concat needs to agree unless a part is
 * empty.
 *
 * This improves an inferred model's facts by taking them to be true, unless the ops contradict them. Whoever
 * then changes the model on the strength of those facts must make it fail where a hint is false. A second
 * call adds the hints of the nodes that are new. */
mf_status mf_assume_hints(mf_model *model, mf_error *err);
/* Goes back to what is proved. */
mf_status mf_forget_hints(mf_model *model, mf_error *err);
/* The same at the end of work whose outcome was `status`. If that is a failure, it is the one returned. */
mf_status mf_forget_hints_after(mf_model *model, mf_status status, mf_error *err);

/* The same as mf_infer_model for one new node, linked or not, assuming nothing and changing no other value's
 * facts outside the node's own subgraphs. MF_EINVAL says why the node is impossible. */
mf_status mf_infer_node(mf_node *node, mf_error *err);
/* Fills in the facts of a new initializer. */
mf_status mf_infer_constant(mf_value *value, mf_error *err);
