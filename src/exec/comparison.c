/* Comparing two models. Only where an output differs do they run again, one node at a time, to find the first
 * value that both have by one name and that differs too. */
#include "exec/compare.h"

#include "ops/op.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXPECTED, FOUND, SIDES };

/* A tolerance may grow to this many times a model's own rounding error, and this many times its usual size.
 */
enum { NOISE_MARGIN = 10, MOST_GROWTH = 100 };

struct mf_comparison {
  const mf_model *models[SIDES];
  mf_plan *plans[SIDES];
  mf_tolerance usual;
  bool adapts;
  mf_tolerance tolerance; /* of one call */
  mf_arena arena;         /* of one call */
};

/* Weights of a coarse type are the same in both models, so only what nodes compute counts. */
mf_tolerance mf_model_tolerance(const mf_model *model) {
  mf_type coarsest = MF_FLOAT64;
  MF_EACH (item, &model->values) {
    const mf_value *value = *item;
    mf_type type = value->facts.type;
    if (value->removed || !value->producer || value->facts.constant || !mf_type_is_float(type)) continue;
    if (value->producer->op && value->producer->op->flags & MF_OP_MOVES) continue;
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
                                .usual = tolerance ? *tolerance : mf_model_tolerance(expected),
                                .adapts = !tolerance};
  for (int side = 0; side < SIDES; side++) {
    if (mf_plan_new(comparison->models[side], MF_PLAN_FEW_RUNS, &comparison->plans[side], err) == MF_OK)
      continue;
    mf_comparison_free(comparison);
    return mf_error_prefix(err, "the %s model", side == EXPECTED ? "first" : "second");
  }
  *out = comparison;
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
  mf_arena *arena = &comparison->arena;
  if (expected->type != found->type)
    return mf_arena_printf(arena, "type %s became %s", mf_type_name(expected->type),
                           mf_type_name(found->type));
  mf_difference difference;
  bool agree = mf_compare(expected, found, comparison->tolerance, &difference);
  if (difference.magnitude > 0)
    *relative_error = fmax(*relative_error, difference.largest_error / difference.magnitude);
  return agree ? NULL : mf_difference_text(arena, expected, found, &difference);
}

/* ---- Where the models part ---- */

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

static mf_status hold_against_record(void *context, const mf_value *value, const mf_tensor *tensor,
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

static mf_status run_observed(const mf_model *model, mf_named_tensors inputs, const mf_run_options *options,
                              mf_error *err) {
  mf_plan *plan;
  MF_TRY(mf_plan_new(model, MF_PLAN_EVERY_VALUE, &plan, err));
  mf_status status = mf_plan_run(plan, inputs, options, &(mf_named_tensors){0}, err);
  mf_plan_free(plan);
  return status;
}

static mf_status find_parting(mf_comparison *comparison, const mf_value *output, mf_named_tensors inputs,
                              mf_run_options options, mf_parting *out, mf_error *err) {
  search hunt = {.comparison = comparison, .parting = out};
  hunt.upstream = MF_NEW(&comparison->arena, bool, comparison->models[EXPECTED]->values.count);
  if (!hunt.upstream) return mf_fail_memory(err);
  find_upstream(output, hunt.upstream);
  options.context = &hunt;
  options.observe = record;
  MF_TRY(run_observed(comparison->models[EXPECTED], inputs, &options, err));
  hunt.earliest = hunt.recorded;
  options.observe = hold_against_record;
  return run_observed(comparison->models[FOUND], inputs, &options, err);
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

/* Returns the place in the first model of the first output that both have and that differs, or -1. */
static int compare_outputs(mf_comparison *comparison, const mf_named_tensors *outputs, mf_parting *out) {
  mf_map named[SIDES] = {by_name(&comparison->arena, outputs[EXPECTED]),
                         by_name(&comparison->arena, outputs[FOUND])};
  for (int side = 0; side < SIDES; side++)
    for (int i = 0; i < outputs[side].count; i++) {
      const char *name = outputs[side].items[i].name;
      if (!mf_map_get(&named[!side], name, strlen(name)))
        note_output(out, name,
                    side == EXPECTED ? "only the first model has it" : "only the second model has it");
    }
  for (int i = 0; i < outputs[EXPECTED].count && !out->output; i++) {
    const mf_named_tensor *expected = &outputs[EXPECTED].items[i];
    const mf_tensor *found = mf_map_get(&named[FOUND], expected->name, strlen(expected->name));
    note_output(out, expected->name, describe(comparison, &expected->tensor, found, &out->largest_error));
    if (out->output) return i;
  }
  return -1;
}

static double widest_tolerance(const mf_comparison *comparison) {
  return fmin(MOST_GROWTH * comparison->usual.relative, MF_LOOSEST_TOLERANCE);
}

/* A deep model may magnify rounding a thousandfold, above all on made-up inputs. The reference rounds
 * otherwise than the kernels, so running the first model on it shows how much. */
static mf_status allow_for_rounding(mf_comparison *comparison, mf_named_tensors inputs,
                                    const mf_run_options *options, mf_named_tensors expected, mf_error *err) {
  mf_plan *plan;
  mf_named_tensors again;
  MF_TRY(mf_plan_new(comparison->models[EXPECTED], MF_PLAN_REFERENCE, &plan, err));
  mf_status status = mf_plan_run(plan, inputs, options, &again, err);
  for (int i = 0; i < again.count; i++) {
    mf_difference noise;
    mf_compare(&expected.items[i].tensor, &again.items[i].tensor, comparison->usual, &noise);
    double allowed = NOISE_MARGIN * noise.largest_error / noise.magnitude;
    if (isfinite(allowed) && allowed > comparison->tolerance.relative)
      comparison->tolerance.relative = fmin(allowed, widest_tolerance(comparison));
  }
  mf_plan_free(plan);
  return status;
}

mf_status mf_comparison_run(mf_comparison *comparison, mf_named_tensors inputs, const mf_run_options *options,
                            mf_parting *out, mf_error *err) {
  *out = (mf_parting){0};
  comparison->tolerance = comparison->usual;
  mf_arena_reset(&comparison->arena);
  mf_run_options plain = {.parallel = options ? options->parallel : NULL,
                          .cancel = options ? options->cancel : NULL};
  mf_named_tensors outputs[SIDES];
  MF_TRY(mf_plan_run(comparison->plans[EXPECTED], inputs, &plain, &outputs[EXPECTED], err));
  mf_status status = mf_plan_run(comparison->plans[FOUND], inputs, &plain, &outputs[FOUND], err);
  if (status != MF_OK && status != MF_EINVAL) return status;

  int differing = status == MF_OK ? compare_outputs(comparison, outputs, out) : -1;
  if (differing >= 0 && comparison->adapts && out->largest_error <= widest_tolerance(comparison)) {
    MF_TRY(allow_for_rounding(comparison, inputs, &plain, outputs[EXPECTED], err));
    *out = (mf_parting){0};
    differing = compare_outputs(comparison, outputs, out);
  }
  if (status != MF_OK)
    note_output(out, outputs[EXPECTED].count ? outputs[EXPECTED].items[0].name : "",
                mf_arena_printf(&comparison->arena, "the second model does not run: %s", err->message));
  if (comparison->arena.failed) return mf_fail_memory(err);
  if (differing < 0) return MF_OK;
  return find_parting(comparison, comparison->models[EXPECTED]->graph->outputs.items[differing]->value,
                      inputs, plain, out, err);
}
