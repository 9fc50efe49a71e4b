/* Packing is exact, so a packed matrix can stand for the constant that it was made from. A constant that a
 * host has handed over is therefore released once it is packed, and whoever reads it later gets it unpacked.
 */
#include "exec/weights.h"

#include "base/lock.h"

#include <stdlib.h>
#include <string.h>

typedef struct weight {
  mf_constant
      handed; /* the model's constant, if it was handed over; first, so that its source finds the rest */
  mf_weights *owner;
  struct weight *next;
  const mf_packed *forms[2]; /* by whether it is transposed */

  const void *elements;           /* of one that was handed over; NULL while only a packed form has them */
  bool is_read;                   /* someone has that address, so they stay */
  void (*release)(void *context); /* NULL once it has been called */
  void *context;
} weight;

struct mf_weights {
  mf_lock loading; /* held while a constant of the model is loaded, which may read handed ones */
  mf_lock lock;    /* guards the rest; taken after `loading` */
  mf_arena arena;
  mf_packed_memory memory;
  mf_map of_constant;
  weight *all;
};

static void release_elements(weight *w) {
  if (w->release) w->release(w->context);
  w->release = NULL;
  w->elements = NULL;
}

static void free_weights(mf_weights *weights) {
  for (weight *w = weights->all; w; w = w->next) release_elements(w);
  mf_packed_memory_free(&weights->memory);
  mf_arena_free(&weights->arena);
  free(weights);
}

mf_weights *mf_weights_of(const mf_model *model) {
  static mf_lock making;
  mf_model *owner = model->graph->model;
  mf_lock_take(&making, NULL);
  if (!owner->weights && (owner->weights = calloc(1, sizeof *owner->weights)))
    owner->free_weights = free_weights;
  mf_weights *weights = owner->weights;
  mf_lock_release(&making);
  return weights;
}

static weight *add_weight(mf_weights *weights) {
  weight *added = MF_NEW(&weights->arena, weight, 1);
  if (!added) return NULL;
  added->owner = weights;
  added->next = weights->all;
  return weights->all = added;
}

static mf_tensor as_matrix(const mf_constant *constant, const void *elements, bool transposed) {
  mf_tensor matrix = mf_tensor_over((void *)elements, constant->type, 2, constant->shape);
  if (!transposed) return matrix;
  return (mf_tensor){matrix.data, matrix.type, 2, {matrix.shape[1], matrix.shape[0]}, {1, matrix.shape[1]}};
}

/* ---- Constants that were handed over ---- */

/* Copies `count` elements from `first` on, in row-major order. */
static void unpack_run(const weight *w, int64_t first, int64_t count, char *to) {
  const bool transposed = !w->forms[false];
  const int64_t width = w->handed.shape[1];
  while (count > 0) {
    int64_t row = first / width, column = first % width, columns = mf_min(count, width - column);
    int64_t shape[] = {columns == width ? count / width : 1, columns};
    mf_tensor piece = as_matrix(&(mf_constant){.type = w->handed.type, .shape = shape}, to, transposed);
    mf_unpack(w->forms[transposed], transposed ? column : row, transposed ? row : column, &piece);
    to += mf_tensor_bytes(&piece);
    first += shape[0] * columns;
    count -= shape[0] * columns;
  }
}

static mf_status gather_handed(const mf_constant *constant, size_t offset, size_t size, size_t stride,
                               size_t count, void *to, mf_error *err) {
  (void)err;
  const weight *w = (const weight *)constant;
  const int64_t element = mf_type_bits(constant->type) / 8;
  mf_lock_take(&w->owner->lock, NULL);
  for (size_t run = 0; run < count; run++, offset += stride)
    if (w->elements)
      memcpy((char *)to + run * size, (const char *)w->elements + offset, size);
    else
      unpack_run(w, (int64_t)offset / element, (int64_t)size / element, (char *)to + run * size);
  mf_lock_release(&w->owner->lock);
  return MF_OK;
}

static mf_status keep_handed(mf_constant *constant, const void **elements, mf_error *err) {
  weight *w = (weight *)constant;
  mf_lock_take(&w->owner->lock, NULL);
  char *unpacked = w->elements ? NULL : mf_arena_take(&w->owner->arena, mf_constant_bytes(constant), 1);
  if (unpacked) {
    unpack_run(w, 0, mf_constant_count(constant), unpacked);
    w->elements = unpacked;
  }
  *elements = w->elements;
  w->is_read = *elements;
  mf_lock_release(&w->owner->lock);
  return *elements ? MF_OK : mf_fail_memory(err);
}

static const mf_constant_source handed_source = {.gather = gather_handed, .keep = keep_handed};

static bool is_handed(const mf_constant *constant) { return constant->source == &handed_source; }

mf_status mf_value_hand_over(mf_value *value, void (*release)(void *context), void *context, mf_error *err) {
  const mf_constant *borrowed = value->initializer;
  if (!borrowed || !borrowed->data || borrowed->origin)
    return mf_fail(err, MF_EINVAL, "\"%s\" is no borrowed constant", value->name);
  mf_weights *weights = mf_weights_of(value->graph->model);
  weight *w = weights ? add_weight(weights) : NULL;
  if (!w) return mf_fail_memory(err);
  w->handed = (mf_constant){
      .type = borrowed->type, .rank = borrowed->rank, .shape = borrowed->shape, .source = &handed_source};
  w->elements = borrowed->data;
  w->release = release;
  w->context = context;
  if (value->facts.constant == borrowed) value->facts.constant = &w->handed;
  value->initializer = &w->handed;
  return MF_OK;
}

mf_status mf_weights_read(mf_weights *weights, mf_constant *constant, mf_tensor *out, mf_error *err) {
  mf_lock_take(&weights->loading, NULL);
  mf_status status = mf_constant_read(constant, out, err);
  mf_lock_release(&weights->loading);
  return status;
}

/* ---- Packing ---- */

/* Sets *form from the matrix, if it can. */
typedef mf_status form_maker(weight *w, const mf_tensor *matrix, const mf_parallel *parallel,
                             const mf_packed **form, mf_error *err);

static mf_status pack(weight *w, const mf_tensor *matrix, const mf_parallel *parallel, const mf_packed **form,
                      mf_error *err) {
  mf_packed *packed = MF_NEW(&w->owner->arena, mf_packed, 1);
  if (!packed) return mf_fail_memory(err);
  MF_TRY(mf_pack(matrix, mf_isa_best(), parallel, &w->owner->memory, packed, err));
  *form = packed;
  return MF_OK;
}

static mf_status find_equal(weight *w, const mf_tensor *matrix, const mf_parallel *parallel,
                            const mf_packed **form, mf_error *err) {
  (void)parallel, (void)err;
  for (const weight *other = w->owner->all; other && !*form; other = other->next)
    for (int i = 0; i < MF_COUNT(other->forms); i++)
      if (other->forms[i] && mf_packed_equals(other->forms[i], matrix)) *form = other->forms[i];
  return MF_OK;
}

static weight *weight_for(mf_weights *weights, mf_constant *constant) {
  if (is_handed(constant)) return (weight *)constant;
  void **known = mf_map_slot(&weights->of_constant, &weights->arena, &constant, sizeof(mf_constant *));
  if (known && !*known) *known = add_weight(weights);
  return known ? *known : NULL;
}

static mf_status make_from(weight *w, mf_weight_matrix wanted, const void *elements, form_maker *make,
                           const mf_parallel *parallel, mf_error *err) {
  const mf_packed **form = &w->forms[wanted.transposed];
  mf_tensor matrix = as_matrix(wanted.constant, elements, wanted.transposed);
  if (!*form) MF_TRY(make(w, &matrix, parallel, form, err));
  if (*form && !w->is_read) release_elements(w);
  return MF_OK;
}

static mf_status make_form(mf_weights *weights, mf_weight_matrix wanted, form_maker *make,
                           const mf_parallel *parallel, const mf_packed **out, mf_error *err) {
  mf_lock_take(&weights->loading, NULL);
  mf_weights *owner = is_handed(wanted.constant) ? ((weight *)wanted.constant)->owner : weights;
  mf_lock_take(&owner->lock, NULL);
  weight *w = weight_for(owner, wanted.constant);
  mf_status status = w ? MF_OK : mf_fail_memory(err);
  if (w && w->elements) status = make_from(w, wanted, w->elements, make, parallel, err);
  mf_arena scratch = {0};
  if (w && !w->elements && !w->forms[wanted.transposed]) {
    mf_tensor loaded;
    mf_lock_release(&owner->lock);
    status = mf_constant_load(wanted.constant, &scratch, &loaded, err);
    mf_lock_take(&owner->lock, NULL);
    if (status == MF_OK) status = make_from(w, wanted, loaded.data, make, parallel, err);
  }
  *out = w ? w->forms[wanted.transposed] : NULL;
  mf_lock_release(&owner->lock);
  mf_lock_release(&weights->loading);
  mf_arena_free(&scratch);
  return status;
}

mf_status mf_weights_pack(mf_weights *weights, mf_weight_matrix matrix, const mf_parallel *parallel,
                          const mf_packed **out, mf_error *err) {
  return make_form(weights, matrix, pack, parallel, out, err);
}

mf_status mf_weights_find_equal(mf_weights *weights, mf_weight_matrix matrix, const mf_packed **out,
                                mf_error *err) {
  return make_form(weights, matrix, find_equal, NULL, out, err);
}
