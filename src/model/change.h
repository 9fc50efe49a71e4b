/* Users' edits, for C and for Lua: each is validated, made as one transaction, and leaves the facts true. */
#pragma once

#include "ir/edit.h"
#include "ops/core/op.h"

/* The entry that a new node will have, and the version at which its domain is or will be imported. *op is
 * NULL for a call, and for an op of a domain that we do not know. */
mf_status mf_change_find_op(const mf_graph *graph, const char *domain, const char *name, const mf_op **op,
                            int *version, mf_error *err);
/* The attribute of that name that `op` takes. *out is NULL if `op` is. */
mf_status mf_change_find_attr(const mf_op *op, const char *name, const mf_attr_spec **out, mf_error *err);
/* Infers and commits a new node of the edit. Its domain is imported, and stays so only if all goes well. */
mf_status mf_change_commit_node(mf_edit *edit, mf_node *node, int version, bool is_known, mf_error *err);
/* The attribute's memory must be the model's. Kind 0 removes it. */
mf_status mf_change_attr(mf_edit *edit, mf_node *node, mf_attr attr, mf_error *err);
mf_status mf_change_input(mf_edit *edit, mf_node *node, int index, mf_value *value, mf_error *err);
/* In functions too. A node in the old spelling has no op until it is converted. */
mf_status mf_change_opset(mf_model *model, const char *domain, int version, mf_error *err);
/* Infers the copies that a commit has added where an output must keep its name. */
mf_status mf_change_finish(const mf_edit *edit, mf_error *err);
