/* What the files of arithmetic ops share: requirements, pieces of axis maps, scratch tensors and views. */
#include "ops/core/arithmetic.h"

/* ---- In shape rules ---- */

mf_status mf_require_type_in(const mf_shape_call *call, int input, unsigned types) {
  mf_type type = call->in[input] ? call->in[input]->type : MF_UNDEFINED;
  if (!type || ((unsigned)type <= MF_INT2 && types & MF_TYPE_BIT(type))) return MF_OK;
  return mf_refuse(call, "input %d cannot be %s", input + 1, mf_type_name(type));
}

mf_status mf_require_floats(const mf_shape_call *call) {
  MF_TRY(mf_require_float(call, 0));
  return mf_require_same_type(call, MF_ALL_INPUTS);
}

mf_status mf_require_numbers(const mf_shape_call *call) {
  mf_type type = call->in[0]->type;
  if (type && !mf_type_is_float(type) && !mf_type_is_integer(type))
    return mf_refuse(call, "input 1 is %s, but must hold numbers", mf_type_name(type));
  return mf_require_same_type(call, MF_ALL_INPUTS);
}

typedef struct {
  char text[96];
} phrase;

static phrase sizes_of_axis(const char *name, int axis) {
  phrase what;
  snprintf(what.text, sizeof what.text, "axis %d of %s and the size that it must have", axis, name);
  return what;
}

mf_status mf_require_shape(const mf_shape_call *call, int input, const char *name, int rank,
                           const mf_dim *dims) {
  const mf_facts *given = call->in[input];
  if (!given || given->rank < 0) return MF_OK;
  if (given->rank != rank)
    return mf_refuse(call, "%s has %d axes, but must have %d", name, given->rank, rank);
  for (int axis = 0; axis < rank; axis++)
    if (!mf_dim_is_unknown(dims[axis]) && !mf_dim_equal(given->dims[axis], dims[axis]))
      MF_TRY(mf_require_equal(call, given->dims[axis], dims[axis], sizes_of_axis(name, axis).text));
  return MF_OK;
}

mf_status mf_require_fits(const mf_shape_call *call, int input, const char *name, int rank,
                          const mf_dim *dims) {
  const mf_facts *given = call->in[input];
  if (!given || given->rank < 0 || rank < 0) return MF_OK;
  if (given->rank > rank)
    return mf_refuse(call, "%s has %d axes, but may have at most %d", name, given->rank, rank);
  for (int axis = 0; axis < given->rank; axis++) {
    mf_dim size = dims[rank - given->rank + axis];
    if (mf_dim_is_unknown(size) || mf_dim_equal(given->dims[axis], size)) continue;
    /* Callers often pass one mask for a whole batch, whatever its name says, and no rule minds that. */
    if (axis >= given->rank - 2) mf_hint_if_named_alike(call, given->dims[axis], size);
    MF_TRY(mf_require_broadcasts_to(call, given->dims[axis], size, sizes_of_axis(name, axis).text));
  }
  return MF_OK;
}

mf_status mf_require_one_element(const mf_shape_call *call, int input, const char *name) {
  int64_t count = call->in[input] ? mf_facts_count(call->in[input]) : -1;
  if (count < 0 || count == 1) return MF_OK;
  return mf_refuse(call, "%s has %" PRId64 " elements, but must have one", name, count);
}

mf_status mf_require_within(const mf_shape_call *call, const char *name, int64_t least, int64_t most) {
  int64_t value = mf_node_int(call->node, name);
  if (value >= least && value <= most) return MF_OK;
  return mf_refuse(call, "%s is %" PRId64 ", but must be within %" PRId64 " to %" PRId64, name, value, least,
                   most);
}

int mf_node_choice(const mf_node *node, const char *name, const char *const *words) {
  const char *value = mf_node_string(node, name);
  for (int i = 0; words[i]; i++)
    if (strcmp(value, words[i]) == 0) return i;
  return -1;
}

mf_status mf_require_choice(const mf_shape_call *call, const char *name, const char *const *words) {
  if (!mf_node_attr(call->node, name) || mf_node_choice(call->node, name, words) >= 0) return MF_OK;
  const char *list = words[0];
  for (int i = 1; list && words[i]; i++) list = mf_arena_printf(call->scratch, "%s, %s", list, words[i]);
  if (!list) return mf_fail_memory(call->err);
  return mf_refuse(call, "%s is \"%s\", but must be one of %s", name, mf_node_string(call->node, name), list);
}

mf_status mf_require_type_attr(const mf_shape_call *call, const char *name, mf_type *out) {
  MF_TRY(mf_require_within(call, name, MF_FLOAT32, MF_INT2));
  *out = (mf_type)mf_node_int(call->node, name);
  return MF_OK;
}

/* ---- In axis maps ---- */

bool mf_axes_fit(const mf_shape_call *call, mf_axis_map *map, int input, int label, int rank) {
  const mf_facts *given = call->in[input];
  if (!given) return true;
  if (given->rank > rank) return false;
  mf_axes_run(map->inputs[input], given->rank, label + rank - given->rank, MF_AXIS_BROADCAST);
  return true;
}

bool mf_axes_fit_first(const mf_shape_call *call, mf_axis_map *map) {
  bool fits = mf_axes_like_input(call, map);
  for (int input = 1; fits && input < call->input_count; input++)
    fits = mf_axes_fit(call, map, input, 0, call->in[0]->rank);
  return fits;
}

void mf_axes_set(mf_axis *axes, int count, const int *labels) {
  for (int axis = 0; axis < count; axis++) axes[axis] = (mf_axis){labels[axis], MF_AXIS_SAME};
}

/* ---- In evaluators ---- */

mf_status mf_eval_scratch(const mf_eval_call *call, mf_type type, int rank, const int64_t *shape,
                          mf_tensor *out) {
  MF_TRY(mf_shape_check(rank, shape, call->err));
  mf_tensor wanted = mf_tensor_over(NULL, type, rank, shape);
  int64_t limit = call->evaluator->max_elements;
  if (limit && mf_tensor_count(&wanted) > limit)
    return mf_fail(call->err, MF_ELIMIT,
                   "a working tensor of shape %s is past the limit of %" PRId64 " elements",
                   mf_shape_text(rank, shape).text, limit);
  return mf_tensor_new(call->arena, type, rank, shape, out, call->err);
}

mf_status mf_eval_floats(const mf_eval_call *call, int input, mf_tensor *out) {
  mf_tensor given = call->in[input];
  if (call->shape->in[input]->type == MF_UINT64) given.type = MF_UINT64;
  return mf_tensor_as(call->arena, &given, MF_FLOAT64, out, call->err);
}

void mf_fill(const mf_tensor *to, double value) {
  mf_tensor scalar = mf_tensor_over(&value, MF_FLOAT64, 0, NULL), repeated;
  mf_tensor_broadcast(&scalar, to->rank, to->shape, &repeated);
  mf_tensor_copy(to, &repeated);
}

void mf_add_into(const mf_tensor *to, const mf_tensor *from) {
  if (from->type) MF_ZIP(double, to, double, to, from, a + b);
}

void mf_integer_range(mf_type type, int64_t *least, int64_t *most) {
  int64_t all_ones = mf_wrap_to(type, -1);
  bool is_signed = all_ones < 0 && type != MF_UINT64;
  *most = is_signed ? INT64_MAX >> (64 - mf_type_bits(type)) : all_ones;
  *least = is_signed ? -*most - 1 : 0;
}

int64_t mf_saturate_to(mf_type type, double value) {
  int64_t least, most;
  mf_integer_range(type, &least, &most);
  if (!(value > (double)least)) return least;
  if (type == MF_UINT64) return value < 0x1p64 ? (int64_t)(uint64_t)rint(value) : most;
  return value < (double)most ? (int64_t)rint(value) : most;
}

double mf_bound_small_float(mf_type type, bool saturate, double value) {
  double largest = mf_type_max(type);
  if (!(fabs(value) > largest)) return value;
  /* Half the value rounds as the value would with a wider exponent. float4 has nothing to overflow to. */
  if (saturate || type == MF_FLOAT4E2M1 || 2 * mf_round_to(type, fabs(value) / 2) <= largest)
    return copysign(largest, value);
  return isinf(mf_round_to(type, INFINITY)) ? copysign(INFINITY, value) : NAN;
}

mf_tensor mf_swap_axes(const mf_tensor *tensor, int first, int second) {
  mf_tensor view = *tensor;
  view.shape[first] = tensor->shape[second];
  view.shape[second] = tensor->shape[first];
  view.strides[first] = tensor->strides[second];
  view.strides[second] = tensor->strides[first];
  return view;
}

mf_tensor mf_without_axis(const mf_tensor *whole, int axis, int64_t index) {
  mf_tensor part = mf_tensor_slice(whole, axis, index, 1);
  part.rank--;
  memmove(part.shape + axis, part.shape + axis + 1, (size_t)(part.rank - axis) * sizeof *part.shape);
  memmove(part.strides + axis, part.strides + axis + 1, (size_t)(part.rank - axis) * sizeof *part.strides);
  return part;
}
