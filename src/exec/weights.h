/* The packed weights of a model, which all its plans share. Any thread may call these. */
#pragma once

#include "ir/graph.h"
#include "kernels/linear/packed.h"

typedef struct mf_weights mf_weights;

/* A constant of rank 2, or its transpose, as the right operand of a product. */
typedef struct {
  mf_constant *constant;
  bool transposed;
} mf_weight_matrix;

/* They live as long as the model. NULL without memory. */
mf_weights *mf_weights_of(const mf_model *model);

/* mf_constant_read, for plans that may run at the same time. */
mf_status mf_weights_read(mf_weights *weights, mf_constant *constant, mf_tensor *out, mf_error *err);
/* Packs the matrix, unless that has been done. Elements that were not in memory before are not kept, and
 * those that a host has handed over are released, unless they have been read. */
mf_status mf_weights_pack(mf_weights *weights, mf_weight_matrix matrix, const mf_parallel *parallel,
                          const mf_packed **out, mf_error *err);
/* Finds a packed matrix with the same elements, as an output projection that is tied to an embedding table
 * has. *out is NULL if there is none. */
mf_status mf_weights_find_equal(mf_weights *weights, mf_weight_matrix matrix, const mf_packed **out,
                                mf_error *err);
