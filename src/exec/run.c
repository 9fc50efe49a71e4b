/* Running a plan: steps in turn, each value released after its last reader. */
#include "exec/plan.h"

#include "base/clock.h"
#include "kernels/program/program.h"
#include "ops/standard/sequence.h"

#include <string.h>

static void clear_slot(mf_plan *plan, const mf_value *value) {
  mf_slot *slot = &plan->slots[value->id];
  mf_buffers_release(&plan->buffers, slot->buffer);
  slot->tensor.type = MF_UNDEFINED;
  slot->buffer = NULL;
  slot->constant = NULL;
}

/* After a failure any value may be left; otherwise only the graph's inputs and outputs are. */
static void clear_graph(mf_plan *plan, const mf_schedule *schedule, mf_status status) {
  MF_EACH (input, &schedule->graph->inputs) clear_slot(plan, *input);
  MF_EACH (output, &schedule->graph->outputs)
    if ((*output)->value->graph == schedule->graph) clear_slot(plan, (*output)->value);
  if (status == MF_OK) return;
  MF_EACH (step, &schedule->steps)
    MF_EACH (value, &(*step)->dying) clear_slot(plan, *value);
}

static mf_status run_timed(mf_plan *plan, mf_step *step, mf_arena *scratch, mf_error *err) {
  double start = mf_seconds(), counted = plan->seconds;
  MF_TRY(mf_run_step(plan, step, scratch, err));
  double own = mf_seconds() - start - (plan->seconds - counted);
  step->segment.seconds += own;
  plan->seconds += own;
  return MF_OK;
}

static mf_status show_outputs(const mf_plan *plan, const mf_step *step, mf_error *err) {
  for (int i = 0; i < step->outputs.count; i++) {
    const mf_value *value = step->outputs.items[i];
    if (value && plan->slots[value->id].tensor.type)
      MF_TRY(plan->options.observe(plan->options.context, value, &plan->slots[value->id].tensor, err));
  }
  return MF_OK;
}

mf_status mf_check_cancel(const mf_plan *plan, mf_error *err) {
  const atomic_bool *cancel = plan->options.cancel;
  return cancel && *cancel ? mf_fail(err, MF_ECANCELLED, "the run was cancelled") : MF_OK;
}

static mf_status run_steps(mf_plan *plan, mf_schedule *schedule, mf_error *err) {
  MF_TRY(mf_check_cancel(plan, err)); /* a Loop's body may have no steps */
  MF_EACH (item, &schedule->steps) {
    mf_step *step = *item;
    MF_TRY((plan->options.timed ? run_timed(plan, step, &schedule->scratch, err)
                                : mf_run_step(plan, step, &schedule->scratch, err)));
    if (plan->options.observe && step->segment.depth == 0) MF_TRY(show_outputs(plan, step, err));
    MF_EACH (value, &step->dying) clear_slot(plan, *value);
    MF_TRY(mf_check_cancel(plan, err));
  }
  return MF_OK;
}

/* ---- Bodies ---- */

static mf_status copy_outputs(mf_plan *plan, const mf_graph *graph, mf_arena *arena, mf_tensor *outputs,
                              mf_error *err) {
  for (int i = 0; i < graph->outputs.count; i++) {
    const mf_slot *slot;
    MF_TRY(mf_plan_read(plan, graph->outputs.items[i]->value, &slot, err));
    const mf_tensor *tensor = &slot->tensor;
    outputs[i] = (mf_tensor){0};
    if (!tensor->type) continue; /* a function that passes on an absent input */
    MF_TRY(mf_tensor_new(arena, tensor->type, tensor->rank, tensor->shape, &outputs[i], err));
    mf_tensor_copy(&outputs[i], tensor);
  }
  return MF_OK;
}

mf_status mf_run_body(mf_plan *plan, const mf_graph *graph, const mf_tensor *inputs, mf_arena *arena,
                      mf_tensor *outputs, mf_error *err) {
  mf_schedule *schedule = mf_map_get(&plan->schedule_of_graph, &graph, sizeof(const mf_graph *));
  const mf_values *arguments = &plan->step->inputs;
  bool is_call = graph->function && graph->function->body == graph;
  for (int i = 0; i < graph->inputs.count; i++) {
    const mf_value *argument = is_call && i < arguments->count ? arguments->items[i] : NULL;
    plan->slots[graph->inputs.items[i]->id] =
        (mf_slot){.tensor = inputs[i], .constant = argument ? plan->slots[argument->id].constant : NULL};
  }
  mf_status status = run_steps(plan, schedule, err);
  if (status == MF_OK) status = copy_outputs(plan, graph, arena, outputs, err);
  clear_graph(plan, schedule, status);
  return status;
}

/* ---- The main graph ---- */

/* Makes an output row-major: in the caller's memory if it gives some, or else in a buffer of the plan's. */
static mf_status own_output(mf_plan *plan, int index, mf_error *err) {
  const mf_value *value = mf_graph_output(plan->model->graph, index);
  const mf_slot *slot;
  MF_TRY(mf_plan_read(plan, value, &slot, err));
  const mf_tensor *tensor = &slot->tensor, *placed = &plan->placed[index];
  if (!tensor->type) return mf_fail(err, MF_EMODEL, "output \"%s\" gets no value", value->name);
  if (!value->facts.type && mf_holds_sequence(tensor))
    return mf_fail(err, MF_EUNSUPPORTED, "output \"%s\" is a sequence, and only tensors can be given back",
                   value->name);
  MF_TRY(mf_plan_place(plan, index, tensor, err));
  if (placed->type && !mf_tensor_same_shape(placed, tensor))
    return mf_fail(err, MF_EUNSUPPORTED, "output \"%s\" changed its shape after it was placed", value->name);
  if (placed->data) {
    if (placed->data != tensor->data) mf_convert(placed, tensor, plan->options.parallel);
    return MF_OK;
  }
  if (slot->buffer && mf_tensor_is_contiguous(tensor)) return MF_OK;
  mf_slot owned = {.buffer = mf_buffers_take(&plan->buffers, mf_tensor_bytes(tensor))};
  if (!owned.buffer) return mf_fail_memory(err);
  owned.tensor = mf_tensor_over(owned.buffer->data, tensor->type, tensor->rank, tensor->shape);
  mf_convert(&owned.tensor, tensor, plan->options.parallel);
  clear_slot(plan, value);
  plan->slots[value->id] = owned;
  return MF_OK;
}

/* The last run's outputs go only now, since they may be this one's inputs. */
static mf_status publish_outputs(mf_plan *plan, mf_error *err) {
  const mf_graph *graph = plan->model->graph;
  for (int i = 0; i < graph->outputs.count; i++) MF_TRY(own_output(plan, i, err));
  for (int i = 0; i < graph->outputs.count; i++) {
    const mf_value *value = graph->outputs.items[i]->value;
    const mf_slot *slot = &plan->slots[value->id];
    bool is_placed = plan->placed[i].data;
    const mf_tensor *tensor = is_placed ? &plan->placed[i] : &slot->tensor;
    mf_buffers_release(&plan->buffers, plan->output_buffers[i]);
    mf_buffer_hold(plan->output_buffers[i] = is_placed ? NULL : slot->buffer);
    plan->outputs[i] = (mf_named_tensor){
        value->name, mf_tensor_over(tensor->data, tensor->type, tensor->rank, tensor->shape)};
  }
  return MF_OK;
}

mf_status mf_plan_run(mf_plan *plan, mf_named_tensors inputs, const mf_run_options *options,
                      mf_named_tensors *outputs, mf_error *err) {
  mf_schedule *schedule = plan->schedules.items[0];
  plan->options = options ? *options : (mf_run_options){0};
  plan->seconds = 0;
  memset(plan->placed, 0, (size_t)schedule->graph->outputs.count * sizeof *plan->placed);
  if (plan->options.timed)
    MF_EACH (step, &plan->steps) (*step)->segment.seconds = 0;

  mf_status status = mf_bind_inputs(plan, inputs, err);
  if (status == MF_OK && !plan->has_packed) plan->has_packed = (status = mf_pack_weights(plan, err)) == MF_OK;
  if (status == MF_OK) status = run_steps(plan, schedule, err);
  if (status == MF_OK) status = publish_outputs(plan, err);
  clear_graph(plan, schedule, status);
  mf_buffers_trim(&plan->buffers);
  *outputs = status == MF_OK ? (mf_named_tensors){plan->outputs, schedule->graph->outputs.count}
                             : (mf_named_tensors){0};
  return status;
}
