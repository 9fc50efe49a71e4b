/* Which constants a plan uses in packed form, and packing them before its first run. */
#include "exec/plan.h"

#include "ops/core/bind.h"

static bool widens_exactly(const mf_node *cast) {
  return mf_has_kernels(mf_node_input(cast, 0)->facts.type) && cast->outputs[0]->facts.type == MF_FLOAT32;
}

/* Looks through the transposes and the widening casts that lie between a constant and a value. */
static bool find_matrix(const mf_value *value, mf_weight_matrix *matrix) {
  while (!value->facts.constant) {
    const mf_node *node = value->producer;
    int64_t order[2];
    mf_op_kind kind = mf_node_kind(node);
    if (value->facts.rank != 2 || !node || mf_node_has_references(node)) return false;
    if (kind == MF_KIND_TRANSPOSE)
      matrix->transposed ^= mf_node_ints(node, "perm", order, 2) != 2 || order[0] == 1;
    else if (kind != MF_KIND_IDENTITY && !(kind == MF_KIND_CAST && widens_exactly(node)))
      return false;
    value = mf_node_input(node, 0);
  }
  matrix->constant = value->facts.constant;
  return mf_is_worth_packing(*matrix);
}

bool mf_is_worth_packing(mf_weight_matrix matrix) {
  enum { LEAST_COLUMNS = 8 }; /* the panel of a narrower matrix would be mostly padding */
  const mf_constant *constant = matrix.constant;
  return constant->rank == 2 && mf_has_kernels(constant->type) && mf_constant_is_readable(constant) &&
         constant->shape[matrix.transposed] > 0 && constant->shape[!matrix.transposed] >= LEAST_COLUMNS;
}

bool mf_take_weights(mf_plan *plan, mf_step *step) {
  const mf_node *node = step->segment.nodes[0];
  mf_step_weights taken = {.node = node};
  if (mf_expression_scheduler.declines(&step->segment) || !mf_node_uses_weights(node, &taken.use))
    return true;
  taken.matrix.transposed = taken.use.transposed;
  if (!find_matrix(mf_node_input(node, taken.use.input), &taken.matrix)) return true;
  /* A table may have to be read as it is, and then it must be the input itself. */
  if (taken.use.kind == MF_WEIGHTS_LOOKED_UP && !mf_node_input(node, taken.use.input)->facts.constant)
    return true;
  step->inputs.items[taken.use.input] = NULL;
  return MF_PUSH(&plan->arena, &step->weights, taken);
}

mf_tensor mf_step_weights_stand_in(const mf_step_weights *weights) {
  const int64_t *shape = weights->matrix.constant->shape;
  bool swapped = weights->matrix.transposed != weights->use.transposed;
  mf_type type = mf_node_input(weights->node, weights->use.input)->facts.type;
  return mf_tensor_over(NULL, type, 2, (int64_t[]){shape[swapped], shape[!swapped]});
}

/* ---- Before the first run ---- */

static bool multiplies_by_sizes_of(const mf_plan *plan, const mf_constant *table) {
  MF_EACH (step, &plan->steps)
    MF_EACH (weights, &(*step)->weights)
      if (weights->packed && weights->packed->depth == table->shape[1] &&
          weights->packed->columns == table->shape[0])
        return true;
  return false;
}

/* An embedding table is often the output projection too, and then the packed one serves for both. */
static mf_status find_table(mf_plan *plan, mf_step *step, mf_error *err) {
  mf_step_weights *weights = step->weights.items;
  const mf_constant *table = weights->matrix.constant;
  if (!table->data && multiplies_by_sizes_of(plan, table))
    MF_TRY(mf_weights_find_equal(plan->weights, weights->matrix, &weights->packed, err));
  if (weights->packed) return MF_OK;
  step->inputs.items[weights->use.input] = mf_node_input(weights->node, weights->use.input);
  step->weights.count = 0;
  return MF_OK;
}

static bool looks_up(const mf_step *step) {
  return step->weights.count > 0 && step->weights.items[0].use.kind == MF_WEIGHTS_LOOKED_UP;
}

static mf_status pack_step(mf_plan *plan, mf_step *step, mf_error *err) {
  MF_EACH (weights, &step->weights) {
    MF_TRY(mf_check_cancel(plan, err));
    if (mf_weights_pack(plan->weights, weights->matrix, plan->options.parallel, &weights->packed, err) !=
        MF_OK)
      return mf_error_prefix(err, "\"%s\"", mf_node_input(weights->node, weights->use.input)->name);
  }
  return MF_OK;
}

mf_status mf_pack_weights(mf_plan *plan, mf_error *err) {
  /* What a step reads as it is must not be released by packing, so that is read first. */
  const mf_slot *slot;
  MF_EACH (step, &plan->schedules.items[0]->steps)
    MF_EACH (input, &(*step)->inputs)
      if (*input) MF_TRY(mf_plan_read(plan, *input, &slot, err));
  MF_EACH (step, &plan->steps)
    if (!looks_up(*step)) MF_TRY(pack_step(plan, *step, err));
  MF_EACH (step, &plan->steps)
    if (looks_up(*step)) MF_TRY(find_table(plan, *step, err));
  return MF_OK;
}
