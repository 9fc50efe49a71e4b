/* MatMul's rules, for the ops that are a matrix product of two of their inputs. */
#pragma once

#include "ops/arithmetic.h"

/* Output 0 is the product of inputs `a` and `b`, by numpy's rule for vectors and leading axes. */
mf_status mf_product_shape(mf_shape_call *call, int a, int b);
bool mf_product_axes(const mf_shape_call *call, mf_axis_map *map, int a, int b);
/* Adds that product to the row-major y. Unlike mf_multiply, it takes vectors. */
mf_status mf_product(const mf_eval_call *call, const mf_tensor *y, const mf_tensor *a, const mf_tensor *b);
