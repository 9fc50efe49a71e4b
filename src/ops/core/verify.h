/* Holding a model's nodes against the op table, so that no edit makes a valid file invalid. */
#pragma once

#include "ir/graph.h"

/* Sets model->verify_ops. The ops that are at fault now came with the file, and stay allowed. */
mf_status mf_start_verifying_ops(mf_model *model, mf_error *err);
