#include "check/run.h"

#include "base/random.h"
#include "ops/eval/eval.h"
#include "runtime/runtime.h"

#include <float.h>
#include <math.h>

enum { MOST_ELEMENTS = 1 << 24 };
static const double KERNEL_NOISE = 16 * FLT_EPSILON;

typedef struct {
  mf_trial *trial;
  mf_side_run *run;
  const mf_region_step *step;
} step_scope;

/* ---- Changing a step's results ---- */

static mf_status own_copy(mf_arena *arena, mf_tensor *tensor, mf_error *err) {
  mf_tensor from = *tensor;
  MF_TRY(mf_tensor_new(arena, MF_FLOAT64, from.rank, from.shape, tensor, err));
  mf_tensor_copy(tensor, &from);
  return MF_OK;
}

mf_status mf_trial_jitter(mf_trial *trial, mf_arena *arena, mf_tensor *tensor, mf_type type, double relative,
                          bool alike, mf_error *err) {
  MF_TRY(own_copy(arena, tensor, err));
  /* The lowest number of a type is a mask, not a measurement. */
  double *items = tensor->data, exact = mf_type_max(type) / 2;
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--)
    if (fabs(items[i]) < exact) items[i] *= 1 + relative * (alike ? 0.5 : mf_random_signed(&trial->random));
  return MF_OK;
}

static bool both_sides_have(const mf_region *region, mf_type type) {
  unsigned sides = 0;
  MF_EACH (slot, &region->slots)
    if (slot->value->facts.type == type) sides |= slot->sides;
  return sides == MF_BOTH_SIDES;
}

/* A Cast rounds as it does in the model. Where both sides use its type they may round at different points,
 * so that is noise; where one side alone does, it is what that side computes. */
static mf_status round_cast(mf_trial *trial, mf_side_run *run, const mf_region_step *step, mf_error *err) {
  mf_tensor *result = &run->tensors[step->writes[0]];
  mf_type from = mf_slot_facts(trial->region, step->reads[0])->type;
  mf_type to = mf_slot_facts(trial->region, step->writes[0])->type;
  if (!mf_type_is_float(to) || from == to) return MF_OK;
  bool widens = mf_type_is_float(from) && mf_type_bits(from) < mf_type_bits(to);
  if (widens) return MF_OK;
  MF_TRY(own_copy(run->arena, result, err));
  double *items = result->data;
  for (int64_t i = mf_tensor_count(result) - 1; i >= 0; i--) items[i] = mf_round_to(to, items[i]);
  if (run->mode != MF_RUN_JITTER || !mf_type_is_float(from) || !both_sides_have(trial->region, to))
    return MF_OK;
  return mf_trial_jitter(trial, run->arena, result, to, mf_type_epsilon(to) / 2, false, err);
}

static bool is_sound(double number) { return isfinite(number) && (number == 0 || fabs(number) >= DBL_MIN); }

/* Marks the elements of a result that come from an input which is not finite itself, such as a mask. */
static mf_status mark_inherited(mf_side_run *run, const mf_region_step *step, const mf_tensor *result,
                                bool *inherited, mf_error *err) {
  int64_t count = mf_tensor_count(result);
  for (int i = 0; i < step->read_count; i++) {
    if (step->reads[i] == MF_NO_SLOT || run->tensors[step->reads[i]].type != MF_FLOAT64) continue;
    const mf_tensor *input = &run->tensors[step->reads[i]];
    mf_tensor spread;
    bool aligned = mf_node_has_flag(step->node, MF_OP_POINTWISE) &&
                   mf_tensor_broadcast(input, result->rank, result->shape, &spread);
    MF_TRY(mf_tensor_as(run->arena, aligned ? &spread : input, MF_FLOAT64, &spread, err));
    bool any = false;
    for (int64_t k = mf_tensor_count(&spread) - 1; k >= 0; k--)
      if (!isfinite(((const double *)spread.data)[k])) *(aligned ? &inherited[k] : &any) = true;
    for (int64_t k = 0; any && k < count; k++) inherited[k] = true;
  }
  return MF_OK;
}

/* Replaces the elements that the step itself made infinite, NaN or subnormal. */
static mf_status mend(mf_trial *trial, mf_side_run *run, const mf_region_step *step, mf_tensor *result,
                      mf_error *err) {
  /* Attention gives NaN for a dead row even where its mask is boolean. */
  bool has_dead_rows = mf_node_kind(step->node) == MF_KIND_ATTENTION;
  bool *inherited = MF_NEW(run->arena, bool, mf_tensor_count(result));
  if (!inherited) return mf_fail_memory(err);
  MF_TRY(own_copy(run->arena, result, err));
  MF_TRY(mark_inherited(run, step, result, inherited, err));
  double *items = result->data;
  for (int64_t i = mf_tensor_count(result) - 1; i >= 0; i--) {
    if (is_sound(items[i]) || has_dead_rows || (inherited[i] && !isfinite(items[i]))) continue;
    items[i] = run->stand_in ? run->stand_in
                             : mf_random_signed(&trial->random) * pow(1e3, mf_random_signed(&trial->random));
    run->mended = true;
  }
  return MF_OK;
}

/* Inside functions too, since a sum that cancels there is as noisy as one outside. */
static mf_status jitter_results(void *context, const mf_node *node, mf_tensor *outputs, mf_error *err) {
  const step_scope *scope = context;
  if (scope->run->mode != MF_RUN_JITTER || node->op->flags & MF_OP_MOVES || node->op->kind == MF_KIND_CAST)
    return MF_OK;
  for (int i = 0; i < node->output_count; i++) {
    if (outputs[i].type != MF_FLOAT64) continue;
    mf_type type = mf_type_is_float(node->outputs[i]->facts.type) ? node->outputs[i]->facts.type : MF_FLOAT32;
    MF_TRY(mf_trial_jitter(scope->trial, scope->run->arena, &outputs[i], type, 4 * DBL_EPSILON, false, err));
  }
  return MF_OK;
}

static mf_status finish_step(mf_trial *trial, mf_side_run *run, const mf_region_step *step, mf_error *err) {
  const mf_node *node = step->node;
  if (mf_node_has_flag(node, MF_OP_MOVES)) return MF_OK;
  if (mf_node_kind(node) == MF_KIND_CAST) return round_cast(trial, run, step, err);
  for (int i = 0; i < node->output_count && run->mode == MF_RUN_MEND; i++) {
    mf_tensor *result = step->writes[i] == MF_NO_SLOT ? NULL : &run->tensors[step->writes[i]];
    if (result && result->type == MF_FLOAT64) MF_TRY(mend(trial, run, step, result, err));
  }
  return MF_OK;
}

/* ---- Steps ---- */

/* Entry `i` of a step's sizing input, where that is a fixed size which may have shrunk. */
static void resize_entry(const mf_trial *trial, const mf_region_step *step, int i, int count,
                         int64_t *entry) {
  const mf_node *node = step->node;
  const mf_facts *operand = mf_slot_facts(trial->region, step->reads[mf_sizing_input(node)]);
  int result = step->writes[0], axis = mf_slot_facts(trial->region, result)->rank - count + i;
  if (mf_node_kind(node) == MF_KIND_SPLIT) {
    if (i >= node->output_count || (result = step->writes[i]) == MF_NO_SLOT) return;
    axis = mf_node_axis(node, mf_slot_facts(trial->region, result)->rank);
  }
  if (axis < 0 || axis >= mf_slot_facts(trial->region, result)->rank) return;
  int64_t size = mf_sizing_axis(trial->sizing, result, axis);
  if (mf_node_kind(node) == MF_KIND_TILE) {
    int64_t tile = mf_slot_facts(trial->region, step->reads[0])->rank == count
                       ? mf_sizing_axis(trial->sizing, step->reads[0], axis)
                       : 0;
    if (tile > 0) *entry = size / tile;
  } else if (mf_dim_equal(operand->elements[i], mf_slot_facts(trial->region, result)->dims[axis])) {
    *entry = size;
  }
}

static mf_status resize(const mf_trial *trial, mf_arena *arena, const mf_region_step *step, mf_tensor *inputs,
                        mf_error *err) {
  int input = mf_sizing_input(step->node);
  if (input < 0 || step->writes[0] == MF_NO_SLOT) return MF_OK;
  const mf_slot *slot = &trial->region->slots.items[step->reads[input]];
  if (!slot->value->facts.elements || (slot->source != MF_SLOT_SIZES && slot->source != MF_SLOT_LITERAL))
    return MF_OK;
  int count = (int)mf_tensor_count(&inputs[input]);
  int64_t *entries = mf_arena_copy(arena, inputs[input].data, (size_t)count, sizeof *entries);
  if (!entries) return mf_fail_memory(err);
  for (int i = 0; i < count; i++) resize_entry(trial, step, i, count, &entries[i]);
  inputs[input].data = entries;
  return MF_OK;
}

static const mf_tensor *outer_value(void *context, const mf_value *value) {
  const step_scope *scope = context;
  for (int i = 0; i < scope->step->read_count; i++) {
    int slot = scope->step->reads[i];
    if (slot != MF_NO_SLOT && scope->trial->region->slots.items[slot].value == value)
      return &scope->run->tensors[slot];
  }
  return NULL;
}

/* What an integer attribute becomes at this trial's sizes. */
static int64_t adapted(const mf_trial *trial, const mf_node *node, const mf_attr *attr,
                       const mf_tensor *inputs) {
  const mf_attr_spec *spec = mf_op_attr(node->op, attr->name);
  int64_t number = attr->i;
  if (spec && spec->is_distance) {
    if (trial->recipe.scaled) return mf_cutoffs_scale(trial->recipe.scaled, number);
    mf_sizing_element(trial->sizing, mf_dim_of(attr->i), &number);
  }
  const mf_value *measured = spec && spec->repeats.may ? mf_node_input(node, spec->repeats.input) : NULL;
  if (!measured || measured->facts.rank != inputs[spec->repeats.input].rank) return number;
  int axis = spec->repeats.axis + (spec->repeats.axis < 0 ? measured->facts.rank : 0);
  bool repeats = axis >= 0 && axis < measured->facts.rank && mf_dim_is(measured->facts.dims[axis], number);
  return repeats ? inputs[spec->repeats.input].shape[axis] : number;
}

/* Keeps the numbers that a node states in step with the sizes and cutoffs of this trial. */
static mf_status adapt_node(void *context, mf_node *node, mf_tensor *inputs, mf_error *err) {
  const step_scope *scope = context;
  const mf_cutoffs *scaled = scope->trial->recipe.scaled;
  for (int i = 0; scaled && i < node->input_count; i++)
    if (inputs[i].type && (node->op->flags & MF_OP_POINTWISE || node->op->kind == MF_KIND_TRIANGLE))
      MF_TRY(mf_cutoffs_scale_input(scaled, scope->run->arena, node->inputs[i].value, &inputs[i], err));
  for (int i = 0; i < node->attrs.count; i++) {
    const mf_attr *attr = &node->attrs.items[i];
    int64_t number = attr->kind == MF_ATTR_INT ? adapted(scope->trial, node, attr, inputs) : 0;
    if (attr->kind != MF_ATTR_INT || number == attr->i) continue;
    node->attrs.items =
        mf_arena_copy(scope->run->arena, node->attrs.items, (size_t)node->attrs.count, sizeof *attr);
    if (!node->attrs.items) return mf_fail_memory(err);
    node->attrs.items[i].i = number;
  }
  return MF_OK;
}

/* Scaled positions are a guess, which holds only if the original's results come out as planned. */
static bool is_as_planned(const mf_trial *trial, int slot, const mf_tensor *result) {
  for (int axis = 0; axis < result->rank && axis < mf_slot_facts(trial->region, slot)->rank; axis++)
    if (result->shape[axis] != mf_sizing_axis(trial->sizing, slot, axis)) return false;
  return true;
}

/* A runtime's kernel rounds as it goes and approximates its functions, so its results are noisier than ours.
 */
static mf_status ask_runtime(mf_trial *trial, mf_side_run *run, const mf_node *node, const mf_tensor *inputs,
                             mf_tensor *outputs, mf_error *err) {
  MF_TRY(mf_runtime_eval_node(trial->region->runtime, run->arena, node, inputs, outputs, err));
  for (int i = 0; i < node->output_count && run->mode == MF_RUN_JITTER; i++) {
    mf_type type = outputs[i].type;
    if (!mf_type_is_float(type)) continue;
    double noise = fmax(mf_type_epsilon(type), KERNEL_NOISE);
    MF_TRY(mf_trial_jitter(trial, run->arena, &outputs[i], type, noise, false, err));
  }
  return MF_OK;
}

static mf_status run_step(mf_trial *trial, mf_side_run *run, const mf_region_step *step, mf_error *err) {
  const mf_node *node = step->node;
  mf_tensor *inputs = MF_NEW(run->arena, mf_tensor, node->input_count + node->output_count);
  if (!inputs) return mf_fail_memory(err);
  mf_tensor *outputs = inputs + node->input_count;
  for (int i = 0; i < node->input_count; i++)
    if (step->reads[i] != MF_NO_SLOT) inputs[i] = run->tensors[step->reads[i]];
  MF_TRY(resize(trial, run->arena, step, inputs, err));
  step_scope scope = {trial, run, step};
  mf_evaluator evaluator = {
      .arena = run->arena,
      .rounding = run->mode == MF_RUN_ROUNDED ||
                          (trial->recipe.rounds_weights && mf_step_computes_weights(trial->region, step))
                      ? MF_ROUND_TO_TYPE
                      : MF_KEEP_PRECISION,
      .max_elements = MOST_ELEMENTS,
      .outer = outer_value,
      .before = adapt_node,
      .after = jitter_results,
      .context = &scope};
  MF_TRY(trial->region->runtime && mf_step_needs_runtime(step)
             ? ask_runtime(trial, run, node, inputs, outputs, err)
             : mf_eval_node(&evaluator, node, inputs, outputs, err));
  for (int i = 0; i < node->output_count; i++) {
    if (step->writes[i] == MF_NO_SLOT) continue;
    mf_tensor *result = &run->tensors[step->writes[i]];
    mf_type wide = mf_type_wide(outputs[i].type);
    *result = outputs[i];
    if (result->type != wide) MF_TRY(mf_tensor_as(run->arena, &outputs[i], wide, result, err));
    if (trial->sizing->shrinking.scaled && !is_as_planned(trial, step->writes[i], result))
      return mf_fail(err, MF_ELIMIT, "the tensors are too large, and %s keeps them from shrinking",
                     node->op_type);
  }
  return finish_step(trial, run, step, err);
}

mf_status mf_trial_run_side(mf_trial *trial, mf_side_run *run, bool replacement, mf_error *err) {
  const mf_region *region = trial->region;
  int end = replacement ? region->steps.count : region->original_steps;
  for (int i = replacement ? region->original_steps : 0; i < end; i++) {
    run->failed = region->steps.items[i].node;
    MF_TRY(run_step(trial, run, &region->steps.items[i], err));
  }
  run->failed = NULL;
  return MF_OK;
}
