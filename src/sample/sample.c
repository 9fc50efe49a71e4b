/* Fills a model's inputs with elements that fit their roles. */
#include "sample/assumption.h"
#include "sample/draw.h"
#include "sample/sizes.h"

#include <inttypes.h>

enum { WIDE_SPREAD = 4, LARGEST_INPUT = 1 << 30 };

static int64_t rows_of(const void *sizing, const mf_lookup *lookup) {
  return mf_input_sizes_value((mf_input_sizes *)sizing, lookup->table->facts.dims[lookup->axis]);
}

static mf_status new_input(mf_arena *arena, mf_input_sizes *sizing, const mf_value *input, mf_tensor *out,
                           mf_error *err) {
  const mf_facts *facts = &input->facts;
  if (!mf_type_wide(facts->type) || facts->rank < 0)
    return mf_fail(err, MF_EUNSUPPORTED, "it is %s", mf_facts_text(arena, facts));
  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < facts->rank; axis++)
    shape[axis] = mf_input_sizes_value(sizing, facts->dims[axis]);
  MF_TRY(mf_shape_check(facts->rank, shape, err));
  *out = mf_tensor_over(NULL, facts->type, facts->rank, shape);
  if (mf_tensor_count(out) > LARGEST_INPUT)
    return mf_fail(err, MF_ELIMIT, "%s is more than %d elements", mf_shape_text(facts->rank, shape).text,
                   LARGEST_INPUT);
  return mf_tensor_new(arena, facts->type, facts->rank, shape, out, err);
}

/* Adds the input's named sizes to the sample's text, unless that has them. */
static void describe_sizes(mf_arena *arena, const mf_value *input, const mf_tensor *tensor, mf_map *told,
                           mf_sample *sample) {
  const char **text = &sample->sizes;
  for (int axis = 0; input->declared && axis < input->declared->rank && axis < tensor->rank; axis++) {
    mf_dim dim = input->declared->dims[axis];
    sample->has_unnamed_size |= mf_dim_is_unknown(dim);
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
  mf_roles roles = {.arena = arena};
  mf_roles_trace_graph(&roles, model->graph);
  mf_assumptions assumed = {0};
  mf_assumptions_read(arena, model, model, &assumed);
  if (options->rewritten) mf_assumptions_read(arena, options->rewritten, model, &assumed);
  mf_named_tensor *tensors = MF_NEW(arena, mf_named_tensor, inputs->count);
  if (arena->failed) return mf_fail_memory(err);
  mf_input_sizes *sizing;
  MF_TRY(mf_choose_sizes(arena, model, &roles, options, &sizing, err));
  mf_sampler sampler = {.style.kind = MF_DRAW_TYPICAL,
                        .random = options->seed * MF_SAMPLE_SETTINGS + options->setting,
                        .rows_of = rows_of,
                        .context = sizing,
                        .past = mf_input_sizes_past(sizing),
                        .total = mf_input_sizes_total(sizing),
                        .turn = (int64_t)(options->seed % 6) + options->setting};

  *out = (mf_sample){.inputs = {tensors, 0}, .sizes = "", .has_cache = sampler.total > 0};
  mf_map told = {0};
  for (int i = 0; i < inputs->count; i++) {
    const mf_value *input = inputs->items[i];
    if (input->initializer) continue;
    mf_named_tensor *made = &tensors[out->inputs.count++];
    made->name = input->name;
    if (new_input(arena, sizing, input, &made->tensor, err) != MF_OK)
      return mf_error_prefix(err, "cannot make up input \"%s\"", input->name);
    bool is_wide = options->setting == MF_SAMPLE_EMPTY && mf_type_bits(input->facts.type) >= 32;
    sampler.style.magnitude = is_wide ? WIDE_SPREAD : 1; /* a small type would overflow */
    mf_draw(&sampler, input, mf_role_of(&roles, input), &made->tensor);
    MF_EACH (assumption, &assumed)
      if (assumption->value == input) mf_assumption_impose(assumption, &made->tensor, &sampler.random);
    describe_sizes(arena, input, &made->tensor, &told, out);
  }
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}
