/* The verifier: it stands between a mistake in an edit and an invalid file. */
#pragma once

#include "ir/graph.h"

/* Runs before each save. It checks the invariants that ir/graph.h states, and in a model that has been
 * inferred, that each node is valid at its opset and none is an internal op that the target cannot run. */
mf_status mf_verify(const mf_model *model, mf_error *err);
/* The invariants alone, for the end of an edit: a pass may take several edits to make a node valid again. It
 * does nothing unless the model was made with the environment variable MOONFUSE_VERIFY_EDITS set, as it is in
 * the tests. */
mf_status mf_verify_edit(const mf_model *model, mf_error *err);
