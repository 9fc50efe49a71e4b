/* The float32 matrix product. */
#pragma once

#include "kernels/pool.h"

/* c = alpha * a b + beta * c, for a [...,M,K], b [...,K,N] and c [...,M,N], all float32 and of rank 2 or
 * more. The leading axes of a and b broadcast to those of c. Any strides will do, so a transposed operand is
 * a view. With a beta of 0, c is not read. */
mf_status mf_matmul(const mf_tensor *a, const mf_tensor *b, const mf_tensor *c, float alpha, float beta,
                    const mf_parallel *parallel, mf_error *err);
