/* Facts: reading them from constants and annotations, storing them, and keeping them up with what is learnt.
 */
#include "ops/infer/infer.h"
#include "ops/infer/inference.h"

#include <string.h>

mf_shape mf_shape_of(const mf_facts *facts) {
  mf_shape shape = {.type = facts->type, .elements = facts->elements, .constant = facts->constant};
  mf_shape_set(&shape, facts->rank, facts->dims);
  return shape;
}

/* ---- Constants ---- */

/* Weights in another file are left there, unless they may well be sizes. */
static bool worth_reading(const mf_constant *constant) {
  if (constant->type == MF_INT64 || constant->type == MF_INT32 || constant->type == MF_BOOL) return true;
  return constant->data && mf_type_is_integer(constant->type) && constant->type != MF_UINT64;
}

mf_shape mf_constant_shape(mf_arena *arena, mf_constant *constant) {
  mf_shape shape = {.type = constant->type, .constant = constant};
  mf_shape_set_rank(&shape, constant->rank);
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = mf_dim_of(constant->shape[axis]);
  int64_t count = worth_reading(constant) ? mf_shape_count(&shape) : -1;
  if (count < 0 || count > MF_MAX_ELEMENTS) return shape;
  mf_tensor values;
  mf_error err;
  mf_status status = mf_constant_read(constant, &values, &err);
  arena->failed |= status == MF_ENOMEM;
  mf_dim *elements = status == MF_OK ? MF_NEW(arena, mf_dim, count) : NULL;
  for (int i = 0; elements && i < count; i++) elements[i] = mf_dim_of(mf_tensor_int(&values, i));
  shape.elements = elements;
  return shape;
}

mf_status mf_infer_constant(mf_value *value, mf_error *err) {
  mf_arena *arena = &value->graph->model->arena;
  mf_shape shape = mf_constant_shape(arena, value->initializer);
  const mf_dim *dims =
      mf_arena_copy(arena, shape.dims, (size_t)(shape.rank > 0 ? shape.rank : 0), sizeof *dims);
  if (!dims) return mf_fail_memory(err);
  value->facts = (mf_facts){shape.type, shape.rank, dims, shape.elements, shape.constant};
  return MF_OK;
}

/* ---- Annotations ---- */

mf_shape mf_annotated_shape(const mf_value *value) {
  mf_shape shape = {.type = value->declared ? value->declared->type : MF_UNDEFINED};
  mf_shape_set_rank(&shape, value->declared ? value->declared->rank : -1);
  return shape;
}

/* What tells a size from others of its name: the input, and the axis too if the input has the name twice. */
static const char *place_of(mf_arena *arena, const mf_value *input, int axis) {
  const mf_dim *dims = input->declared->dims;
  for (int earlier = 0; earlier < axis; earlier++)
    if (mf_dim_equal(dims[earlier], dims[axis])) return mf_arena_printf(arena, "%s.%d", input->name, axis);
  return input->name;
}

mf_shape mf_input_shape(mf_inference *run, const mf_value *input) {
  mf_shape shape = mf_annotated_shape(input);
  if (!shape.type && input->initializer) shape.type = input->initializer->type;
  for (int axis = 0; axis < shape.rank; axis++) {
    mf_dim declared = input->declared->dims[axis];
    const char *place = place_of(&run->scratch, input, axis);
    bool stands = mf_dim_is_fixed(declared) || (run->model->takes_names_as_true && mf_dim_symbol(declared));
    if (place)
      shape.dims[axis] =
          stands ? declared : mf_dim_of_input(run->sizes, (mf_input_axis){input->id, axis}, declared, place);
  }
  return shape;
}

/* ---- Storing ---- */

static bool same_dims(const mf_dim *a, const mf_dim *b, int64_t count) {
  return a && memcmp(a, b, (size_t)count * sizeof *a) == 0;
}

static const mf_dim *keep_dims(mf_arena *arena, const mf_dim *dims, int rank, const mf_facts *old,
                               const mf_facts *like) {
  if (old->rank == rank && same_dims(old->dims, dims, rank)) return old->dims;
  if (like && like->rank == rank && same_dims(like->dims, dims, rank)) return like->dims;
  return mf_arena_copy(arena, dims, (size_t)rank, sizeof *dims);
}

static const mf_dim *keep_elements(mf_inference *run, mf_arena *arena, const mf_facts *facts,
                                   const mf_facts *old) {
  int64_t count = mf_facts_count(facts);
  if (count < 0 || count > MF_MAX_ELEMENTS || mf_type_wide(facts->type) != MF_INT64) return NULL;
  mf_dim elements[MF_MAX_ELEMENTS];
  bool useful = count == 0;
  for (int i = 0; i < count; i++) {
    elements[i] = mf_dim_resolve(run->sizes, facts->elements[i]);
    useful |= !mf_dim_is_unknown(elements[i]);
  }
  if (!useful) return NULL;
  if (mf_facts_count(old) == count && same_dims(old->elements, elements, count)) return old->elements;
  return mf_arena_copy(arena, elements, (size_t)count, sizeof *elements);
}

void mf_store_facts(mf_inference *run, mf_value *value, const mf_shape *shape, const mf_facts *like) {
  mf_arena *arena = run->trial ? &run->scratch : &run->model->arena;
  mf_facts facts = {.type = shape->type, .rank = shape->rank, .constant = shape->constant};
  mf_dim dims[MF_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) {
    dims[axis] = mf_dim_resolve(run->sizes, shape->dims[axis]);
    bool negative = mf_dim_is_fixed(dims[axis]) && dims[axis].constant < 0;
    if (negative || mf_dim_is_unknown(dims[axis])) dims[axis] = mf_dim_fresh(run->sizes);
  }
  if (shape->rank >= 0) facts.dims = keep_dims(arena, dims, shape->rank, &value->facts, like);
  if (!facts.dims) facts.rank = -1;
  if (shape->elements && mf_shape_count(shape) >= 0) {
    facts.elements = shape->elements;
    facts.elements = keep_elements(run, arena, &facts, &value->facts);
  }
  value->facts = facts;
}

static const mf_dim *resolve_all(mf_inference *run, const mf_dim *dims, int64_t count) {
  mf_dim *copy = NULL;
  for (int i = 0; i < count; i++) {
    if (mf_dim_is_fixed(dims[i])) continue;
    mf_dim resolved = mf_dim_resolve(run->sizes, dims[i]);
    if (mf_dim_is_unknown(resolved) || mf_dim_equal(resolved, dims[i])) continue;
    if (!copy) copy = mf_arena_copy(&run->scratch, dims, (size_t)count, sizeof *dims);
    if (copy) copy[i] = resolved;
  }
  return copy ? copy : dims;
}

const mf_facts *mf_current_facts(mf_inference *run, const mf_facts *facts) {
  if (!mf_sizes_have_equalities(run->sizes)) return facts;
  mf_facts current = *facts;
  current.dims = resolve_all(run, facts->dims, facts->rank);
  if (facts->elements) current.elements = resolve_all(run, facts->elements, mf_facts_count(facts));
  if (current.dims == facts->dims && current.elements == facts->elements) return facts;
  for (int axis = 0; axis < current.rank;
       axis++) /* the lessons contradict each other: the model cannot run */
    if (mf_dim_is_fixed(current.dims[axis]) && current.dims[axis].constant < 0) return facts;
  const mf_facts *copy = mf_arena_copy(&run->scratch, &current, 1, sizeof current);
  return copy ? copy : facts;
}

void mf_recall_facts(mf_inference *run, mf_shape *shape, const mf_facts *earlier, mf_sizes_mark visit) {
  if (!shape->type) shape->type = earlier->type;
  if (shape->rank < 0) mf_shape_set(shape, earlier->rank, earlier->dims);
  if (shape->rank != earlier->rank) return;
  for (int axis = 0; axis < shape->rank; axis++) {
    mf_dim *size = &shape->dims[axis];
    if (!mf_dim_is_unknown(*size) && !mf_dim_is_newer(*size, visit)) continue;
    if (run->assume) mf_sizes_learn_equal(run->sizes, *size, earlier->dims[axis]);
    *size = earlier->dims[axis];
  }
}

bool mf_shape_join(mf_shape *shape, const mf_facts *other) {
  bool kept = (!shape->type || shape->type == other->type) && (shape->rank < 0 || shape->rank == other->rank);
  if (shape->type != other->type) shape->type = MF_UNDEFINED;
  if (shape->rank != other->rank) shape->rank = -1;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (mf_dim_is_unknown(shape->dims[axis]) || mf_dim_equal(shape->dims[axis], other->dims[axis])) continue;
    shape->dims[axis] = mf_dim_unknown();
    kept = false;
  }
  int64_t count = shape->elements ? mf_shape_count(shape) : -1;
  if (count < 0 || !same_dims(other->elements, shape->elements, count)) shape->elements = NULL;
  if (shape->constant &&
      !(other->constant && mf_constant_equal(shape->constant, other->constant, MF_MAX_ELEMENTS)))
    shape->constant = NULL;
  return kept;
}
