/* The random scheduler. Random ops have no evaluator, so that nothing folds or checks them; here each node
 * has a generator that goes on from run to run. It starts from the node's seed, or else its output's name, so
 * that two forms of a model draw alike and can be compared. */
#include "base/random.h"
#include "exec/scheduler.h"

#include <string.h>

static const char *declines(const mf_segment *segment) {
  mf_op_kind kind = mf_node_kind(segment->nodes[0]);
  return kind == MF_KIND_NORMAL || kind == MF_KIND_UNIFORM || kind == MF_KIND_BERNOULLI ? NULL
                                                                                        : "draws no numbers";
}

static bool prepare(mf_arena *arena, mf_step *step) {
  const mf_node *node = step->segment.nodes[0];
  const mf_attr *given = mf_node_attr(node, "seed");
  uint64_t seed = 0;
  if (given) memcpy(&seed, &given->f, sizeof given->f);
  for (const char *letter = node->outputs[0]->name; !given && *letter; letter++)
    seed = 257 * seed + (unsigned char)*letter;
  return (step->state = mf_arena_copy(arena, &seed, 1, sizeof seed));
}

static mf_status run(const mf_step *step, mf_task *task) {
  const mf_node *node = task->node;
  bool normal = node->op->kind == MF_KIND_NORMAL, uniform = node->op->kind == MF_KIND_UNIFORM;
  double start = mf_node_float(node, normal ? "mean" : "low");
  double spread = normal ? mf_node_float(node, "scale") : mf_node_float(node, "high") - start;
  mf_tensor chances = {0};
  MF_TRY(mf_task_outputs(task));
  if (!normal && !uniform) MF_TRY(mf_task_dense(task, task->in, MF_FLOAT64, &chances));
  for (int64_t i = 0, count = mf_tensor_count(task->out); i < count; i++) {
    double draw = (normal ? mf_random_normal : mf_random_uniform)(step->state);
    mf_tensor_set_float(task->out, i,
                        chances.type ? draw < mf_tensor_float(&chances, i) : start + spread * draw);
  }
  return MF_OK;
}

const mf_scheduler mf_random_scheduler = {
    .name = "random", .declines = declines, .prepare = prepare, .run = run};
