/* What the files of arithmetic ops share. */
#pragma once

#include "ops/core/define.h"
#include "ops/core/walk.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* ---- In shape rules. Like those of ops/core/define.h, these pass an input that is absent or not known. */

#define MF_TYPE_BIT(type) (1U << (type))
/* What onnxruntime's own ops take. On the CPU it casts float16 around a float32 kernel; bfloat16 needs CUDA.
 */
#define MF_ORT_FLOATS (MF_TYPE_BIT(MF_FLOAT32) | MF_TYPE_BIT(MF_FLOAT16) | MF_TYPE_BIT(MF_BFLOAT16))

/* `types` is a set of MF_TYPE_BITs. */
mf_status mf_require_type_in(const mf_shape_call *call, int input, unsigned types);
/* Input 0 is a float, and all inputs have its type. */
mf_status mf_require_floats(const mf_shape_call *call);
/* Input 0 is a float or an integer, and all inputs have its type. */
mf_status mf_require_numbers(const mf_shape_call *call);
/* The input has exactly these sizes; an unknown one stands for any. */
mf_status mf_require_shape(const mf_shape_call *call, int input, const char *name, int rank,
                           const mf_dim *dims);
#define MF_REQUIRE_SHAPE(call, input, name, ...)                                                             \
  mf_require_shape(call, input, name, MF_COUNT(((mf_dim[]){__VA_ARGS__})), (mf_dim[]){__VA_ARGS__})
/* The input broadcasts to these sizes without making them grow. */
mf_status mf_require_fits(const mf_shape_call *call, int input, const char *name, int rank,
                          const mf_dim *dims);
mf_status mf_require_one_element(const mf_shape_call *call, int input, const char *name);
/* An integer attribute is within bounds. An absent one counts as 0. */
mf_status mf_require_within(const mf_shape_call *call, const char *name, int64_t least, int64_t most);
/* A string attribute is one of the words, which end at NULL. */
mf_status mf_require_choice(const mf_shape_call *call, const char *name, const char *const *words);
/* The place of the attribute's value among the words, or -1. */
int mf_node_choice(const mf_node *node, const char *name, const char *const *words);
/* The element type that an attribute names. */
mf_status mf_require_type_attr(const mf_shape_call *call, const char *name, mf_type *out);

/* ---- In axis maps ---- */

/* Aligns an input, if it is present, with the end of `rank` labels from `label` on, as in broadcasting. */
bool mf_axes_fit(const mf_shape_call *call, mf_axis_map *map, int input, int label, int rank);
/* Output 0 has input 0's axes, and the other inputs broadcast to them. */
bool mf_axes_fit_first(const mf_shape_call *call, mf_axis_map *map);
/* Gives the leading axes these labels, any of which may be MF_AXIS_NONE. */
void mf_axes_set(mf_axis *axes, int count, const int *labels);
#define MF_AXES_SET(axes, ...) mf_axes_set(axes, MF_COUNT(((int[]){__VA_ARGS__})), (int[]){__VA_ARGS__})

/* ---- In evaluators ---- */

/* Says that a valid node is beyond the evaluator. */
#define mf_decline(call, ...) mf_fail((call)->err, MF_EUNSUPPORTED, __VA_ARGS__)

/* Runs a macro whose first argument is the C type that holds input 0's elements. */
#define MF_BY_TYPE(call, MACRO, ...)                                                                         \
  do {                                                                                                       \
    if ((call)->in[0].type == MF_FLOAT64)                                                                    \
      MACRO(double, __VA_ARGS__);                                                                            \
    else if ((call)->shape->in[0]->type == MF_UINT64)                                                        \
      MACRO(uint64_t, __VA_ARGS__);                                                                          \
    else                                                                                                     \
      MACRO(int64_t, __VA_ARGS__);                                                                           \
  } while (0)

/* The larger and the smaller of two variables of any type; NaN wins. */
#define MF_LARGER(a, b) ((b) > (a) || isnan((double)(b)) ? (b) : (a))
#define MF_SMALLER(a, b) ((b) < (a) || isnan((double)(b)) ? (b) : (a))

/* A zeroed row-major tensor, within the evaluator's limit on sizes. */
mf_status mf_eval_scratch(const mf_eval_call *call, mf_type type, int rank, const int64_t *shape,
                          mf_tensor *out);
/* An input as float64, whether it holds floats or integers. */
mf_status mf_eval_floats(const mf_eval_call *call, int input, mf_tensor *out);
/* Sets each element of a wide tensor. */
void mf_fill(const mf_tensor *to, double value);
/* to += from, for float64 tensors; `from` broadcasts, and may be absent. */
void mf_add_into(const mf_tensor *to, const mf_tensor *from);
/* The least and greatest values of an integer type, or of bool, as a wide tensor holds them. */
void mf_integer_range(mf_type type, int64_t *least, int64_t *most);
/* The nearest value of an integer type, ties to even; its least for NaN. */
int64_t mf_saturate_to(mf_type type, double value);
/* The value to store for a result of a small float type: past the type's range, its largest value if
 * `saturate`, and otherwise infinity, or NaN where the type has none. */
double mf_bound_small_float(mf_type type, bool saturate, double value);

/* Views. A reshaped tensor must be row-major; an absent one stays absent. */
#define MF_RESHAPED(tensor, ...)                                                                             \
  mf_tensor_over((tensor)->data, (tensor)->type, MF_COUNT(((int64_t[]){__VA_ARGS__})),                       \
                 (int64_t[]){__VA_ARGS__})
/* One position of an axis, which the view then lacks. */
mf_tensor mf_without_axis(const mf_tensor *whole, int axis, int64_t index);
mf_tensor mf_swap_axes(const mf_tensor *tensor, int first, int second);

/* y += a b, for wide a [...,M,K] and b [...,K,N] of any strides, whose leading axes broadcast to those of the
 * row-major y [...,M,N]. */
mf_status mf_multiply(const mf_eval_call *call, const mf_tensor *y, const mf_tensor *a, const mf_tensor *b);
