/* Checks a run's inputs against what the model declares. */
#include "exec/plan.h"

#include "moonfuse/support.h"

#include <inttypes.h>
#include <string.h>

mf_status mf_check_input(const mf_named_tensor *input, mf_error *err) {
  const mf_tensor *tensor = &input->tensor;
  if (mf_shape_check(tensor->rank, tensor->shape, err) != MF_OK)
    return mf_error_prefix(err, "input \"%s\"", input->name);
  if (!mf_type_bits(tensor->type) || (!tensor->data && mf_tensor_count(tensor) > 0))
    return mf_fail(err, MF_EINVAL, "input \"%s\" holds no numbers", input->name);
  return MF_OK;
}

/* As in onnxruntime, sizes with one name need not be equal. */
static mf_status check_declaration(mf_arena *arena, const mf_value *input, const mf_tensor *tensor,
                                   mf_error *err) {
  const mf_facts *declared = input->declared ? input->declared : &input->facts;
  bool fits = (!declared->type || declared->type == tensor->type) &&
              (declared->rank < 0 || declared->rank == tensor->rank);
  for (int axis = 0; fits && axis < declared->rank; axis++)
    fits = !mf_dim_is_fixed(declared->dims[axis]) || declared->dims[axis].constant == tensor->shape[axis];
  if (!fits)
    return mf_fail(err, MF_EINVAL, "input \"%s\" is %s%s, but the model takes %s", input->name,
                   mf_type_name(tensor->type), mf_shape_text(tensor->rank, tensor->shape).text,
                   mf_facts_text(arena, declared));
  return MF_OK;
}

static mf_status refuse_name(const mf_graph *graph, const char *name, mf_error *err) {
  mf_suggestion nearest = {.typed = name};
  MF_EACH (input, &graph->inputs) mf_suggestion_offer(&nearest, (*input)->name);
  return mf_fail(err, MF_EINVAL, "the model has no input \"%s\"%s", name, mf_suggestion_text(&nearest).text);
}

mf_status mf_bind_inputs(mf_plan *plan, mf_named_tensors inputs, mf_error *err) {
  const mf_graph *graph = plan->model->graph;
  mf_arena *scratch = &plan->schedules.items[0]->scratch;
  mf_arena_reset(scratch);
  for (const mf_named_tensor *given = inputs.items; given && given < inputs.items + inputs.count; given++) {
    const mf_value *input = mf_map_get(&plan->input_named, given->name, strlen(given->name));
    if (!input) return refuse_name(graph, given->name, err);
    if (plan->slots[input->id].tensor.type)
      return mf_fail(err, MF_EINVAL, "input \"%s\" is given twice", input->name);
    MF_TRY(mf_check_input(given, err));
    MF_TRY(check_declaration(scratch, input, &given->tensor, err));
    plan->slots[input->id] = (mf_slot){.tensor = given->tensor};
  }
  MF_EACH (input, &graph->inputs)
    if (!plan->slots[(*input)->id].tensor.type && !(*input)->initializer)
      return mf_fail(err, MF_EINVAL, "input \"%s\" is missing; the model takes %s", (*input)->name,
                     mf_facts_text(scratch, &(*input)->facts));
  return MF_OK;
}
