/* Comparing two models. Only where an output differs do they run again, one node at a time, to find the first
 * value that both have by one name and that differs too. */
#include "exec/compare.h"

#include "ops/core/op.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXPECTED, FOUND, SIDES };

enum { MOST_ROUNDING = 1000 }; /* tolerances; a larger error is a difference, whatever causes it */

struct mf_comparison {
  const mf_model *models[SIDES];
  mf_plan *plans[SIDES];
  mf_model_runner *run; /* in place of the plans, or NULL */
  void *context;
  mf_tolerance tolerance;
  bool forgives_rounding;
  mf_arena arena; /* of one call */
};

/* Weights of a coarse type are the same in both models, so only what nodes compute counts. */
mf_tolerance mf_model_tolerance(const mf_model *model) {
  mf_type coarsest = MF_FLOAT64;
  MF_EACH (item, &model->values) {
    const mf_value *value = *item;
    mf_type type = value->facts.type;
    if (value->removed || !value->producer || value->facts.constant || !mf_type_is_float(type)) continue;
    if (mf_node_has_flag(value->producer, MF_OP_MOVES)) continue;
    if (mf_type_epsilon(type) > mf_type_epsilon(coarsest)) coarsest = type;
  }
  return mf_tolerance_for(coarsest);
}

mf_status mf_comparison_new(const mf_model *expected, const mf_model *found, const mf_tolerance *tolerance,
                            mf_comparison **out, mf_error *err) {
  *out = NULL;
  mf_comparison *comparison = malloc(sizeof *comparison);
  if (!comparison) return mf_fail_memory(err);
  *comparison = (mf_comparison){.models = {expected, found},
                                .tolerance = tolerance ? *tolerance : mf_model_tolerance(expected),
                                .forgives_rounding = !tolerance};
  for (int side = 0; side < SIDES; side++) {
    if (mf_plan_new(comparison->models[side], MF_PLAN_FEW_RUNS, &comparison->plans[side], err) == MF_OK)
      continue;
    mf_comparison_free(comparison);
    return mf_error_prefix(err, "the %s model", side == EXPECTED ? "first" : "second");
  }
  *out = comparison;
  return MF_OK;
}

mf_status mf_comparison_new_elsewhere(const mf_model *expected, const mf_model *found, mf_tolerance tolerance,
                                      mf_model_runner *run, void *context, mf_comparison **out,
                                      mf_error *err) {
  if (!(*out = malloc(sizeof **out))) return mf_fail_memory(err);
  **out =
      (mf_comparison){.models = {expected, found}, .run = run, .context = context, .tolerance = tolerance};
  return MF_OK;
}

void mf_comparison_free(mf_comparison *comparison) {
  if (!comparison) return;
  for (int side = 0; side < SIDES; side++) mf_plan_free(comparison->plans[side]);
  mf_arena_free(&comparison->arena);
  free(comparison);
}

/* How two tensors differ; NULL if they do not, or if the arena has failed. */
static const char *describe(mf_comparison *comparison, const mf_tensor *expected, const mf_tensor *found,
                            double *relative_error) {
  mf_difference difference;
  bool agree = mf_compare(expected, found, comparison->tolerance, &difference);
  *relative_error = fmax(*relative_error, difference.largest_error /
                                              fmax(difference.magnitude, comparison->tolerance.absolute));
  return agree ? NULL : mf_difference_text(&comparison->arena, expected, found, &difference);
}

/* ---- Finding the first value that differs ---- */

typedef struct {
  mf_tensor tensor; /* a copy of the first model's */
  int position;     /* in its running order */
} recording;

typedef struct {
  mf_comparison *comparison;
  bool *upstream; /* by value id in the first model: the output depends on it */
  mf_map recordings;
  int recorded, earliest;
  mf_parting *parting;
} search;

static void mark_upstream(void *context, mf_value *value) { ((bool *)context)[value->id] = true; }

static void find_upstream(const mf_value *output, bool *upstream) {
  upstream[output->id] = true;
  for (const mf_node *node = output->producer; node; node = node->prev)
    for (int i = 0; i < node->output_count; i++)
      if (node->outputs[i] && upstream[node->outputs[i]->id])
        mf_node_each_read(node, mark_upstream, upstream);
}

static mf_status record(void *context, const mf_value *value, const mf_tensor *tensor, mf_error *err) {
  search *hunt = context;
  mf_arena *arena = &hunt->comparison->arena;
  if (!hunt->upstream[value->id]) return MF_OK;
  recording *kept = MF_NEW(arena, recording, 1);
  void **slot = mf_map_slot(&hunt->recordings, arena, value->name, strlen(value->name));
  if (!kept || !slot) return mf_fail_memory(err);
  MF_TRY(mf_tensor_new(arena, tensor->type, tensor->rank, tensor->shape, &kept->tensor, err));
  mf_tensor_copy(&kept->tensor, tensor);
  kept->position = hunt->recorded++;
  *slot = kept;
  return MF_OK;
}

static mf_status compare_with_record(void *context, const mf_value *value, const mf_tensor *tensor,
                                     mf_error *err) {
  search *hunt = context;
  const recording *kept = mf_map_get(&hunt->recordings, value->name, strlen(value->name));
  if (!kept || kept->position >= hunt->earliest) return MF_OK;
  const char *text = describe(hunt->comparison, &kept->tensor, tensor, &(double){0});
  if (!text) return hunt->comparison->arena.failed ? mf_fail_memory(err) : MF_OK;
  hunt->earliest = kept->position;
  hunt->parting->value = value->name;
  hunt->parting->value_text = text;
  return MF_OK;
}

static mf_status run_observed(const mf_model *model, unsigned flags, mf_named_tensors inputs,
                              const mf_run_options *options, mf_error *err) {
  mf_plan *plan;
  MF_TRY(mf_plan_new(model, flags | MF_PLAN_EVERY_VALUE, &plan, err));
  mf_status status = mf_plan_run(plan, inputs, options, &(mf_named_tensors){0}, err);
  mf_plan_free(plan);
  return status;
}

static mf_status find_first_difference(mf_comparison *comparison, const mf_value *output, unsigned flags,
                                       mf_named_tensors inputs, mf_run_options options, mf_parting *out,
                                       mf_error *err) {
  search hunt = {.comparison = comparison, .parting = out};
  hunt.upstream = MF_NEW(&comparison->arena, bool, comparison->models[EXPECTED]->values.count);
  if (!hunt.upstream) return mf_fail_memory(err);
  find_upstream(output, hunt.upstream);
  options.context = &hunt;
  options.observe = record;
  MF_TRY(run_observed(comparison->models[EXPECTED], flags, inputs, &options, err));
  hunt.earliest = hunt.recorded;
  options.observe = compare_with_record;
  return run_observed(comparison->models[FOUND], flags, inputs, &options, err);
}

/* ---- Outputs ---- */

static mf_map by_name(mf_arena *arena, mf_named_tensors tensors) {
  mf_map map = {0};
  for (int i = 0; i < tensors.count; i++) {
    void **slot = mf_map_slot(&map, arena, tensors.items[i].name, strlen(tensors.items[i].name));
    if (slot) *slot = (void *)&tensors.items[i].tensor;
  }
  return map;
}

static void note_output(mf_parting *out, const char *name, const char *text) {
  if (out->output || !text) return;
  out->output = out->value = name;
  out->output_text = out->value_text = text;
}

static void compare_interfaces(mf_arena *arena, const mf_named_tensors *outputs, mf_parting *out) {
  for (int side = 0; side < SIDES; side++) {
    mf_map others = by_name(arena, outputs[!side]);
    for (int i = 0; i < outputs[side].count && !out->output; i++) {
      const mf_named_tensor *own = &outputs[side].items[i];
      const mf_tensor *other = mf_map_get(&others, own->name, strlen(own->name));
      if (!other)
        note_output(out, own->name,
                    side == EXPECTED ? "only the first model has it" : "only the second model has it");
      else if (other->type != own->tensor.type)
        note_output(out, own->name,
                    mf_arena_printf(arena, "type %s became %s", mf_type_name(own->tensor.type),
                                    mf_type_name(other->type)));
    }
  }
}

/* Returns the first output of the first model that differs, or NULL. */
static const mf_value *compare_outputs(mf_comparison *comparison, const mf_named_tensors *outputs,
                                       mf_parting *out) {
  const mf_value *differing = NULL;
  mf_map others = by_name(&comparison->arena, outputs[FOUND]);
  for (int i = 0; i < outputs[EXPECTED].count && !comparison->arena.failed; i++) {
    const mf_named_tensor *own = &outputs[EXPECTED].items[i];
    const mf_tensor *other = mf_map_get(&others, own->name, strlen(own->name));
    const char *text = describe(comparison, &own->tensor, other, &out->largest_error);
    note_output(out, own->name, text);
    if (text && !differing) differing = comparison->models[EXPECTED]->graph->outputs.items[i]->value;
  }
  return differing;
}

static mf_status compare_unrounded(mf_comparison *comparison, mf_named_tensors inputs,
                                   const mf_run_options *options, mf_parting *out, const mf_value **differing,
                                   mf_error *err) {
  mf_plan *plans[SIDES] = {0};
  mf_named_tensors outputs[SIDES];
  mf_status status = MF_OK;
  for (int side = 0; side < SIDES && status == MF_OK; side++) {
    status = mf_plan_new(comparison->models[side], MF_PLAN_UNROUNDED, &plans[side], err);
    if (status == MF_OK) status = mf_plan_run(plans[side], inputs, options, &outputs[side], err);
  }
  if (status == MF_OK) *differing = compare_outputs(comparison, outputs, out);
  for (int side = 0; side < SIDES; side++) mf_plan_free(plans[side]);
  return status;
}

/* Rounding alone can make two right models differ: a deep one magnifies it, and in float16 a mask's lowest
 * value swallows most of a score. So models that differ a little are compared again in float64. */
static mf_status compare_numbers(mf_comparison *comparison, mf_named_tensors inputs,
                                 const mf_run_options *options, const mf_named_tensors *outputs,
                                 mf_parting *out, mf_error *err) {
  const mf_value *differing = compare_outputs(comparison, outputs, out);
  if (!differing || comparison->run) return MF_OK;
  if (!comparison->forgives_rounding || out->largest_error > MOST_ROUNDING * comparison->tolerance.relative)
    return find_first_difference(comparison, differing, 0, inputs, *options, out, err);
  mf_parting rounded = *out;
  *out = (mf_parting){0};
  MF_TRY(compare_unrounded(comparison, inputs, options, out, &differing, err));
  if (differing)
    return find_first_difference(comparison, differing, MF_PLAN_UNROUNDED, inputs, *options, out, err);
  out->rounding_error = rounded.largest_error;
  return MF_OK;
}

static mf_status run_side(mf_comparison *comparison, int side, mf_named_tensors inputs,
                          const mf_run_options *options, mf_named_tensors *outputs, mf_error *err) {
  if (comparison->run) return comparison->run(comparison->context, side, inputs, outputs, err);
  return mf_plan_run(comparison->plans[side], inputs, options, outputs, err);
}

mf_status mf_comparison_run(mf_comparison *comparison, mf_named_tensors inputs, const mf_run_options *options,
                            mf_parting *out, mf_error *err) {
  *out = (mf_parting){0};
  mf_arena *arena = &comparison->arena;
  mf_arena_reset(arena);
  mf_run_options plain = {.parallel = options ? options->parallel : NULL,
                          .cancel = options ? options->cancel : NULL};
  mf_named_tensors outputs[SIDES];
  MF_TRY(run_side(comparison, EXPECTED, inputs, &plain, &outputs[EXPECTED], err));
  mf_status status = run_side(comparison, FOUND, inputs, &plain, &outputs[FOUND], err);
  if (status == MF_OK)
    compare_interfaces(arena, outputs, out);
  else if (status == MF_EINVAL)
    note_output(out, outputs[EXPECTED].count ? outputs[EXPECTED].items[0].name : "",
                mf_arena_printf(arena, "the second model does not run: %s", err->message));
  else
    return status;
  if (status == MF_OK && !out->output && !arena->failed)
    MF_TRY(compare_numbers(comparison, inputs, &plain, outputs, out, err));
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}
