/* The linear scheduler: runs a step (linear.h) as one call of the matrix product. A region before it makes
 * rows just before they are multiplied, and one after it takes each tile of the results while that is cached.
 */
#include "exec/linear.h"

#include "exec/region.h"
#include "ops/core/bind.h"

#include <stdatomic.h>

typedef struct {
  const mf_step *step;
  const mf_members *members;
  mf_task *task;
  bool in_pieces; /* regions may run inside the product */
  mf_matmul_part parts[MF_MATMUL_MOST_PARTS];
  mf_matmul_args args;
  /* Each without a program if its region runs by itself. */
  mf_program_call leader, followers[MF_MOST_FOLLOWERS];
  atomic_bool failed;
} linear_run;

/* ---- Products ---- */

/* The shapes are so simple that the shape rule runs only to say what is wrong with them. */
static mf_status refuse(const mf_step_weights *weights, const mf_tensor *x, const mf_tensor *addend,
                        mf_task *task) {
  const mf_tensor in[] = {*x, mf_step_weights_stand_in(weights), *addend};
  MF_TRY(mf_eval_shapes(task->scratch, weights->node, in, task->out, task->err));
  mf_error_set(task->err, MF_EINVAL, "its inputs do not fit its weights");
  return mf_blame_node(weights->node, task->err);
}

/* A vector is a matrix of one row. */
static mf_tensor as_rows(const mf_tensor *tensor) {
  if (tensor->rank > 1) return *tensor;
  return (mf_tensor){tensor->data, tensor->type, 2, {1, tensor->shape[0]}, {0, tensor->strides[0]}};
}

/* The result gets no data yet. */
static mf_status describe_part(linear_run *run, const mf_tensor *x, int index) {
  mf_task *task = run->task;
  const mf_step_weights *weights = &run->step->weights.items[index];
  const mf_tensor *addend = &task->in[1 + index];
  const mf_facts *wanted = &weights->node->outputs[0]->facts;
  if (x->type != wanted->type || x->rank < 1 || (weights->use.needs_matrix && x->rank != 2) ||
      x->shape[x->rank - 1] != weights->packed->depth)
    return refuse(weights, x, addend, task);
  mf_tensor *y = &task->out[index];
  *y = *x;
  y->shape[y->rank - 1] = weights->packed->columns;
  *y = mf_tensor_over(NULL, x->type, y->rank, y->shape);
  mf_matmul_part *part = &run->parts[index];
  *part = (mf_matmul_part){.packed = weights->packed, .alpha = weights->use.alpha, .beta = weights->use.beta};
  if (addend->type && !mf_tensor_broadcast(addend, y->rank, y->shape, &part->addend))
    return refuse(weights, x, addend, task);
  if (part->beta == 0) part->addend.type = MF_UNDEFINED;
  return MF_OK;
}

/* ---- Regions ---- */

static mf_status task_of(const linear_run *run, const mf_member *member, mf_task *out) {
  const mf_step *step = member->step;
  const mf_task *whole = run->task;
  mf_tensor *in = MF_NEW(whole->scratch, mf_tensor, mf_max(step->inputs.count, MF_TASK_PORTS));
  if (!in) return mf_fail_memory(whole->err);
  for (int i = 0; i < step->inputs.count; i++)
    in[i] = member->products[i] < 0 ? whole->in[member->first_input + i] : whole->out[member->products[i]];
  *out = *whole;
  out->node = step->segment.nodes[step->segment.node_count - 1];
  out->in = in;
  out->out = whole->out + member->first_output;
  return MF_OK;
}

static mf_status run_by_itself(const linear_run *run, const mf_member *member) {
  mf_task task;
  MF_TRY(task_of(run, member, &task));
  return mf_region_scheduler.run(member->step, &task);
}

static void make_rows(void *context, const mf_matmul_tile *band) {
  linear_run *run = context;
  const mf_tensor *a = &run->args.a;
  if (!mf_program_run_rows(&run->leader, band->worker, band->row, band->rows, mf_span(a, 0, a->rank - 1)))
    run->failed = true;
}

static void take_tile(void *context, const mf_matmul_tile *tile) {
  linear_run *run = context;
  for (int n = 0; n < run->members->follower_count; n++) {
    const mf_member *member = &run->members->followers[n];
    mf_program_tile piece = {tile->row, tile->rows, tile->column, tile->columns, tile->pitch, {0}};
    bool is_whole = run->followers[n].program;
    for (int i = 0; is_whole && i < member->step->inputs.count; i++)
      if (member->products[i] >= 0) is_whole = (piece.data[i] = tile->data[member->products[i]]);
    if (is_whole && !mf_program_run_tile(&run->followers[n], tile->worker, &piece)) run->failed = true;
  }
}

static mf_status begin_leader(linear_run *run) {
  const mf_member *leader = &run->members->leader;
  mf_task task;
  MF_TRY(task_of(run, leader, &task));
  if (run->in_pieces) MF_TRY(mf_region_begin_rows(leader->step, &task, run->members->left, &run->leader));
  if (!run->leader.program) return run_by_itself(run, leader);
  run->args.prepare = make_rows;
  return MF_OK;
}

/* Sets the bits of the products in *stored if it cannot take them in tiles. */
static mf_status begin_follower(linear_run *run, int index, unsigned *stored) {
  const mf_member *member = &run->members->followers[index];
  uint32_t inputs = 0, products = 0;
  for (int i = 0; i < member->step->inputs.count; i++) {
    if (member->products[i] < 0) continue;
    inputs |= 1U << i;
    products |= 1U << member->products[i];
  }
  const bool reads_several = products & (products - 1);
  bool fits = run->in_pieces;
  for (int i = 1; reads_several && i < run->args.part_count; i++)
    fits &= run->parts[i].packed->columns == run->parts->packed->columns;
  mf_task task;
  MF_TRY(task_of(run, member, &task));
  if (fits) MF_TRY(mf_region_begin_tiles(member->step, &task, inputs, &run->followers[index]));
  if (!run->followers[index].program) {
    *stored |= products;
    return MF_OK;
  }
  run->args.finish = take_tile;
  run->args.together |= reads_several;
  return MF_OK;
}

/* ---- The whole step ---- */

static mf_status run_all(linear_run *run) {
  mf_task *task = run->task;
  const mf_members *members = run->members;
  run->args = (mf_matmul_args){.parts = run->parts, .part_count = run->step->weights.count, .context = run};
  if (members->leader.step) MF_TRY(begin_leader(run));
  const mf_tensor *x =
      members->leader.step ? &task->out[members->leader.first_output + members->left] : task->in;
  for (int i = 0; i < run->args.part_count; i++) MF_TRY(describe_part(run, x, i));
  run->args.a = as_rows(x);

  unsigned stored = 0;
  for (int i = 0; i < members->follower_count; i++) MF_TRY(begin_follower(run, i, &stored));
  for (int i = 0; i < run->args.part_count; i++) {
    if (run->step->outputs.items[i] || stored >> i & 1) MF_TRY(mf_task_allocate(task, &task->out[i]));
    run->parts[i].y = as_rows(&task->out[i]);
  }
  MF_TRY(mf_task_multiply(task, &run->args));
  for (int i = 0; i < members->follower_count && !run->failed; i++)
    if (!run->followers[i].program) MF_TRY(run_by_itself(run, &members->followers[i]));
  return MF_OK;
}

/* A region whose program meets a number that it cannot hold knows what to do, once it runs by itself. */
static mf_status run(const mf_step *step, mf_task *task) {
  linear_run first = {step, step->state, task, .in_pieces = true};
  MF_TRY(run_all(&first));
  return first.failed ? run_all(&(linear_run){step, step->state, task, .in_pieces = false}) : MF_OK;
}

static void release(mf_step *step) {
  mf_members *members = step->state;
  if (members->leader.step) mf_region_scheduler.release(members->leader.step);
  for (int i = 0; i < members->follower_count; i++) mf_region_scheduler.release(members->followers[i].step);
}

/* It is not asked: mf_join_products makes its steps. */
const mf_scheduler mf_linear_scheduler = {
    .name = "linear", .run = run, .has_kernels = true, .release = release};
