/* MatMul's rules, for the ops that are a matrix product of two of their inputs. */
#pragma once

#include "ops/core/arithmetic.h"

/* Output 0 is the product of inputs `a` and `b`, by numpy's rule for vectors and leading axes. */
mf_status mf_product_shape(mf_shape_call *call, int a, int b);
bool mf_product_axes(const mf_shape_call *call, mf_axis_map *map, int a, int b);
/* Input 0 or 1 of a MatMul, Gemm or FusedMatMul, transposed as the node says. */
mf_tensor mf_product_operand(const mf_node *node, const mf_tensor *operand, int input);
/* Views an operand that is a vector as a matrix, and gives the result the same axis of size 1. */
void mf_product_matrices(mf_tensor *y, mf_tensor *a, mf_tensor *b);
/* Adds that product to the row-major y. Unlike mf_multiply, it takes vectors. */
mf_status mf_product(const mf_eval_call *call, const mf_tensor *y, const mf_tensor *a, const mf_tensor *b);

extern const mf_kernel mf_product_kernel;
