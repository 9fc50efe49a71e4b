/* Fills a model's inputs with elements that fit their roles. */
#include "base/random.h"
#include "sample/parts.h"

#include <inttypes.h>

enum { SMALL_INTEGERS = 4, WIDE_SPREAD = 4, LARGEST_INPUT = 1 << 30 };

typedef struct {
  mf_input_sizes *sizing;
  uint64_t random;
  double spread; /* of float data */
  int64_t turn;  /* varies the padding from one seed and setting to the next */
} sampler;

typedef struct {
  int64_t least, count;
} span;

/* The integers that index all of the role's tables, or `otherwise` of them where none has a known size. */
static span index_span(sampler *source, const mf_role *role, int64_t otherwise) {
  int64_t least = 0, end = INT64_MAX;
  MF_EACH (table, &role->tables) {
    int64_t rows = mf_input_sizes_value(source->sizing, table->rows);
    if (rows >= 0 && rows - table->offset < end) end = rows - table->offset;
    if (-table->offset > least) least = -table->offset;
  }
  return (span){least, end == INT64_MAX ? otherwise : end > least ? end - least : 1};
}

/* Rows take turns: whole, padded on the left, padded on the right. Each keeps at least one element. */
static bool mask_element(const sampler *source, int64_t length, int64_t row, int64_t column) {
  if (length == 1) return true;
  int64_t kind = (row + source->turn) % 3, padding = (length + 2) / 3;
  return kind == 1 ? column >= padding : kind == 0 || column < length - padding;
}

static void fill(sampler *source, const mf_role *role, const mf_tensor *tensor) {
  int64_t count = mf_tensor_count(tensor), length = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
  int64_t past = mf_input_sizes_past(source->sizing), total = mf_input_sizes_total(source->sizing);
  span rows = index_span(source, role, role->kind == MF_ROLE_POSITION ? INT64_MAX : 1);
  bool is_float = mf_type_is_float(tensor->type),
       is_switch = tensor->type == MF_BOOL && tensor->rank < 2 && count == 1;
  double spread = mf_type_bits(tensor->type) >= 32 ? source->spread : 1; /* a small type would overflow */
  for (int64_t i = 0; i < count; i++) {
    double value = 1;
    switch (role->kind) {
    case MF_ROLE_DATA:
      value = is_float ? spread * mf_random_normal(&source->random)
                       : (double)(1 + mf_random_below(&source->random, SMALL_INTEGERS));
      break;
    case MF_ROLE_POSITIVE: value = 1 + fabs(mf_random_normal(&source->random)); break;
    case MF_ROLE_POSITION: value = (double)(rows.least + (past + i % length) % rows.count); break;
    case MF_ROLE_MASK:
      value = is_switch ? source->turn % 2 == 0 : mask_element(source, length, i / length, i % length);
      break;
    case MF_ROLE_INDEX: value = (double)(rows.least + mf_random_below(&source->random, rows.count)); break;
    case MF_ROLE_SIZE: value = count == 1 ? (double)(1 + source->turn % 3) : 1; break;
    case MF_ROLE_LAST_KEY: value = (double)(total - 1); break;
    case MF_ROLE_KEY_COUNT: value = (double)total; break;
    }
    mf_tensor_set_float(tensor, i, value);
  }
}

static mf_status make_input(mf_arena *arena, sampler *source, const mf_value *input, const mf_role *role,
                            mf_tensor *out, mf_error *err) {
  const mf_facts *facts = &input->facts;
  if (!mf_type_wide(facts->type) || facts->rank < 0)
    return mf_fail(err, MF_EUNSUPPORTED, "it is %s", mf_facts_text(arena, facts));
  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < facts->rank; axis++)
    shape[axis] = mf_input_sizes_value(source->sizing, facts->dims[axis]);
  MF_TRY(mf_shape_check(facts->rank, shape, err));
  *out = mf_tensor_over(NULL, facts->type, facts->rank, shape);
  if (mf_tensor_count(out) > LARGEST_INPUT)
    return mf_fail(err, MF_ELIMIT, "%s is more than %d elements", mf_shape_text(facts->rank, shape).text,
                   LARGEST_INPUT);
  MF_TRY(mf_tensor_new(arena, facts->type, facts->rank, shape, out, err));
  fill(source, role, out);
  return MF_OK;
}

/* Adds the input's named sizes to the text, unless it has them. */
static void describe_sizes(mf_arena *arena, const mf_value *input, const mf_tensor *tensor, mf_map *told,
                           const char **text) {
  for (int axis = 0; input->declared && axis < input->declared->rank && axis < tensor->rank; axis++) {
    mf_dim dim = input->declared->dims[axis];
    if (mf_dim_is_fixed(dim) || mf_dim_is_unknown(dim)) continue;
    void **slot = mf_map_slot(told, arena, &dim.poly, sizeof(const mf_poly *));
    if (!slot || *slot || !*text) continue;
    *slot = told;
    *text = mf_arena_printf(arena, "%s%s%s=%" PRId64, *text, **text ? " " : "", mf_dim_text(arena, dim),
                            tensor->shape[axis]);
  }
}

mf_status mf_sample_inputs(mf_arena *arena, const mf_model *model, const mf_sample_options *options,
                           mf_sample *out, mf_error *err) {
  const mf_values *inputs = &model->graph->inputs;
  mf_role *roles = mf_find_roles(arena, model);
  mf_named_tensor *tensors = MF_NEW(arena, mf_named_tensor, inputs->count);
  if (!roles || !tensors) return mf_fail_memory(err);
  sampler source = {.random = options->seed * MF_SAMPLE_SETTINGS + options->setting,
                    .spread = options->setting == MF_SAMPLE_EMPTY ? WIDE_SPREAD : 1,
                    .turn = (int64_t)(options->seed % 6) + options->setting};
  MF_TRY(mf_choose_sizes(arena, model, roles, options, &source.sizing, err));

  *out = (mf_sample){.inputs = {tensors, 0}, .sizes = ""};
  mf_map told = {0};
  for (int i = 0; i < inputs->count; i++) {
    const mf_value *input = inputs->items[i];
    if (input->initializer) continue;
    mf_named_tensor *made = &tensors[out->inputs.count++];
    made->name = input->name;
    if (make_input(arena, &source, input, &roles[i], &made->tensor, err) != MF_OK)
      return mf_error_prefix(err, "cannot make up input \"%s\"", input->name);
    describe_sizes(arena, input, &made->tensor, &told, &out->sizes);
  }
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}
