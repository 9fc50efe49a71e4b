/* Computing a recipe's constant in slabs of its outermost axis.
 *
 * The cut is followed back through the recipes to the stored weights. Every tensor that it reaches is divided
 * into the same number of equal parts, and a slab is a run of parts. The recipes on the way become a graph
 * whose inputs are slabs of the weights, and whatever the cut does not reach is a constant of that graph. */
#include "exec/run.h"
#include "kernels/program/program.h"
#include "ops/infer/infer.h"
#include "weights/recipe.h"

enum {
  SLAB_ELEMENTS = 1 << 17,      /* of the largest tensor, so that a slab's steps work in the cache */
  WIDE_SLAB_ELEMENTS = 1 << 22, /* the most, where columns are read */
  GOOD_READ = 2048,             /* bytes that make a system call worth its cost */
  KEPT_BYTES = 1 << 18          /* an operand this small, such as a row of scales, is computed only once */
};

/* A constant, as cut on one axis. */
typedef struct operand {
  mf_constant *constant;
  int axis;
  struct operand **inputs;   /* if it is computed in the graph; otherwise NULL */
  const mf_constant *source; /* otherwise: where to read it */
  mf_tensor slab;            /* of one that is read, or transposed as it is read */
  mf_value *value;           /* in the present graph */
} operand;

typedef struct {
  mf_arena arena;
  int opset;
  MF_VEC(operand *) operands; /* each after its inputs, so the result is last */
  int64_t parts;
  /* The graph, for slabs of one thickness. */
  mf_model *model;
  mf_plan *plan;
  MF_VEC(mf_named_tensor) feeds;
  mf_error *err;
} slab_run;

static int64_t span(const mf_constant *constant, int begin, int end) {
  int64_t count = 1;
  for (int axis = begin; axis < end; axis++) count *= constant->shape[axis];
  return count;
}

/* The bits of one index of the axes before the cut one. */
static int64_t row_bits(const operand *op) {
  return span(op->constant, op->axis, op->constant->rank) * mf_type_bits(op->constant->type);
}

/* ---- Following the cut ---- */

static mf_status load_source(slab_run *run, operand *op) {
  mf_tensor values;
  if (!mf_constant_is_seekable(op->constant) && mf_constant_bytes(op->constant) <= KEPT_BYTES)
    MF_TRY(mf_constant_read(op->constant, &values, run->err));
  if (op->axis != MF_WHOLE)
    return mf_constant_make_seekable(op->constant, &run->arena, &op->source, run->err);
  /* The executor would keep what it reads of the model's own constant. */
  MF_TRY(mf_constant_load(op->constant, &run->arena, &values, run->err));
  mf_constant copy = {
      .type = values.type, .rank = values.rank, .shape = op->constant->shape, .data = values.data};
  return (op->source = mf_arena_copy(&run->arena, &copy, 1, sizeof copy)) ? MF_OK : mf_fail_memory(run->err);
}

static mf_status add_operand(slab_run *run, mf_constant *constant, int axis, bool is_result, operand **out) {
  MF_EACH (known, &run->operands)
    if ((*known)->constant == constant && (*known)->axis == axis) {
      *out = *known;
      return MF_OK;
    }
  operand *op = *out = MF_NEW(&run->arena, operand, 1);
  if (!op) return mf_fail_memory(run->err);
  *op = (operand){.constant = constant, .axis = axis};
  if (axis != MF_WHOLE) { /* a part must be whole bytes */
    run->parts = mf_gcd(run->parts, constant->shape[axis]);
    run->parts = row_bits(op) % 8 ? 1 : mf_gcd(run->parts, row_bits(op) / 8);
  }
  const mf_recipe *recipe = mf_recipe_of(constant);
  if (is_result || (recipe && !constant->data && recipe->opset == run->opset && axis != MF_WHOLE &&
                    recipe->cuttable >> axis & 1)) {
    if (!(op->inputs = MF_NEW(&run->arena, operand *, recipe->node.input_count)))
      return mf_fail_memory(run->err);
    for (int i = 0; i < recipe->node.input_count; i++) {
      const mf_ingredient *input = &recipe->inputs[i];
      if (input->constant)
        MF_TRY(add_operand(run, input->constant, axis == MF_WHOLE ? axis : input->follows[axis], false,
                           &op->inputs[i]));
    }
  } else {
    MF_TRY(load_source(run, op));
  }
  return MF_PUSH(&run->arena, &run->operands, op) ? MF_OK : mf_fail_memory(run->err);
}

/* How many parts make a slab. */
static int64_t choose_thickness(const slab_run *run) {
  int64_t largest = 1, for_reading = 1;
  MF_EACH (it, &run->operands) {
    const operand *op = *it;
    if (op->axis == MF_WHOLE) continue;
    largest = mf_max(largest, mf_constant_count(op->constant) / run->parts);
    if (!op->inputs && span(op->constant, 0, op->axis) > 1)
      for_reading = mf_max(for_reading, GOOD_READ * run->parts * 8 / row_bits(op));
  }
  int64_t thickness = mf_max(SLAB_ELEMENTS / largest, mf_min(for_reading, WIDE_SLAB_ELEMENTS / largest));
  return mf_max(1, mf_min(thickness, run->parts));
}

/* ---- The graph for one slab ---- */

/* Without data. */
static mf_tensor slab_of(const slab_run *run, const operand *op, int64_t thickness) {
  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < op->constant->rank; axis++)
    shape[axis] =
        axis == op->axis ? op->constant->shape[axis] / run->parts * thickness : op->constant->shape[axis];
  return mf_tensor_over(NULL, op->constant->type, op->constant->rank, shape);
}

static mf_value *new_value(mf_model *model) {
  return mf_value_new(model->graph, mf_model_fresh_name(model, "slab"));
}

static bool allocate_slab(const slab_run *run, operand *op, mf_tensor slab) {
  op->slab = slab;
  return (op->slab.data = mf_arena_take(&run->model->arena, mf_tensor_bytes(&slab), 1));
}

static bool add_input(slab_run *run, operand *op) {
  mf_arena *arena = &run->model->arena;
  mf_facts *facts = MF_NEW(arena, mf_facts, 1);
  mf_dim *dims = MF_NEW(arena, mf_dim, op->slab.rank);
  if (!facts || !dims) return false;
  for (int axis = 0; axis < op->slab.rank; axis++) dims[axis] = mf_dim_of(op->slab.shape[axis]);
  *facts = (mf_facts){.type = op->slab.type, .rank = op->slab.rank, .dims = dims};
  op->value->declared = facts;
  return mf_graph_add_input(op->value->graph, op->value) &&
         MF_PUSH(arena, &run->feeds, (mf_named_tensor){op->value->name, op->slab});
}

/* Whether the operand is a Transpose of stored weights. That is done while reading: the executor would make
 * it a view, and each step that reads the view would stride across the whole slab. */
static bool transposes_weights(const operand *op) {
  return op->inputs && op->axis != MF_WHOLE &&
         mf_node_kind(&mf_recipe_of(op->constant)->node) == MF_KIND_TRANSPOSE && !op->inputs[0]->inputs &&
         mf_type_bits(op->constant->type) >= 8;
}

/* A new Reshape or Expand to the slab's sizes, since the folded node names those of the whole tensor. */
static mf_node *reshaping_node(mf_model *model, const mf_recipe *recipe, mf_value *data, mf_tensor slab) {
  const char *name = mf_node_kind(&recipe->node) == MF_KIND_EXPAND ? "Expand" : "Reshape";
  mf_tensor sizes = mf_tensor_over(slab.shape, MF_INT64, 1, &(int64_t){slab.rank});
  mf_constant *constant = mf_constant_new(&model->arena, MF_INT64, &sizes);
  mf_value *target = new_value(model);
  mf_node *node = mf_node_new(model->graph, "", name, 2, 1);
  if (!constant || !target || !node || !mf_graph_add_initializer(model->graph, target, constant)) return NULL;
  node->inputs[0].value = data;
  node->inputs[1].value = target;
  return node;
}

static mf_node *copied_node(mf_model *model, const mf_recipe *recipe, operand *const *inputs) {
  const mf_node *was = &recipe->node;
  mf_node *node = mf_node_new(model->graph, "", was->op_type, was->input_count, was->output_count);
  if (!node) return NULL;
  node->attrs = was->attrs;
  for (int i = 0; i < node->input_count; i++) node->inputs[i].value = inputs[i] ? inputs[i]->value : NULL;
  for (int i = 0; i < node->output_count; i++) {
    if (i == recipe->output || !was->outputs[i]) continue;
    mf_value *unread = new_value(model);
    if (!unread) return NULL;
    mf_node_set_output(node, i, unread);
  }
  return node;
}

static bool add_to_graph(slab_run *run, operand *op, int64_t thickness) {
  mf_model *model = run->model;
  mf_tensor slab = slab_of(run, op, thickness);
  if (!(op->value = new_value(model))) return false;
  if (!op->inputs && op->axis == MF_WHOLE)
    return mf_graph_add_initializer(model->graph, op->value, (mf_constant *)op->source);
  if (!op->inputs || transposes_weights(op)) return allocate_slab(run, op, slab) && add_input(run, op);
  const mf_recipe *recipe = mf_recipe_of(op->constant);
  mf_node *node = mf_recipe_reshapes(recipe) ? reshaping_node(model, recipe, op->inputs[0]->value, slab)
                                             : copied_node(model, recipe, op->inputs);
  if (!node) return false;
  mf_node_set_output(node, recipe->output, op->value);
  mf_node_link(node, NULL);
  return true;
}

static void drop_graph(slab_run *run) {
  mf_plan_free(run->plan);
  mf_model_free(run->model);
  run->plan = NULL;
  run->model = NULL;
  run->feeds = (__typeof__(run->feeds)){0};
}

static mf_status build_graph(slab_run *run, int64_t thickness) {
  drop_graph(run);
  bool built = (run->model = mf_model_new()) && mf_graph_set_opset(run->model->graph, "", run->opset);
  MF_EACH (op, &run->operands) built = built && add_to_graph(run, *op, thickness);
  if (!built || !mf_graph_add_output(run->model->graph, run->operands.items[run->operands.count - 1]->value))
    return mf_fail_memory(run->err);
  MF_TRY(mf_infer_model(run->model, run->err));
  return mf_plan_new(run->model, MF_PLAN_FEW_RUNS, &run->plan, run->err);
}

/* ---- Running it ---- */

static void transpose_slab(const operand *op) {
  const mf_tensor *stored = &op->inputs[0]->slab;
  const int *order = mf_recipe_of(op->constant)->inputs[0].follows;
  mf_tensor view = op->slab;
  view.data = stored->data;
  for (int axis = 0; axis < view.rank; axis++)
    view.strides[axis] = order[axis] == MF_WHOLE ? 0 : stored->strides[order[axis]];
  mf_convert(&op->slab, &view, NULL);
}

static mf_status read_slabs(const slab_run *run, int64_t first, int64_t thickness) {
  MF_EACH (it, &run->operands) {
    const operand *op = *it;
    if (transposes_weights(op)) transpose_slab(op);
    if (op->inputs || op->axis == MF_WHOLE) continue;
    size_t row = (size_t)row_bits(op) / 8, part = row / (size_t)run->parts;
    void *to = op->slab.data;
    MF_TRY(thickness == run->parts
               ? mf_constant_gather(op->source, 0, mf_constant_bytes(op->constant), 0, 1, to, run->err)
               : mf_constant_gather(op->source, (size_t)first * part, (size_t)thickness * part, row,
                                    (size_t)span(op->constant, 0, op->axis), to, run->err));
  }
  return MF_OK;
}

static mf_status run_slabs(slab_run *run, const mf_recipe *recipe, mf_sink sink) {
  int axis = 0;
  while (axis < recipe->constant.rank && recipe->constant.shape[axis] == 1) axis++;
  if (!(recipe->cuttable >> axis & 1)) axis = MF_WHOLE;
  run->parts = axis == MF_WHOLE ? 1 : recipe->constant.shape[axis];
  operand *result;
  MF_TRY(add_operand(run, (mf_constant *)&recipe->constant, axis, true, &result));
  int64_t usual = choose_thickness(run);
  for (int64_t first = 0; first < run->parts; first += usual) {
    int64_t thickness = mf_min(usual, run->parts - first);
    if (!first || thickness != usual) MF_TRY(build_graph(run, thickness));
    MF_TRY(read_slabs(run, first, thickness));
    mf_named_tensors outputs;
    MF_TRY(mf_plan_run(run->plan, (mf_named_tensors){run->feeds.items, run->feeds.count}, NULL, &outputs,
                       run->err));
    mf_tensor expected = slab_of(run, result, thickness);
    const mf_tensor *slab = &outputs.items[0].tensor;
    if (slab->type != expected.type || mf_tensor_count(slab) != mf_tensor_count(&expected))
      return mf_fail(run->err, MF_EINVAL, "its result is not of the size that was inferred");
    MF_TRY(sink.take(sink.context, slab->data, mf_tensor_bytes(slab), run->err));
  }
  return MF_OK;
}

mf_status mf_recipe_stream(const mf_constant *constant, mf_sink sink, mf_error *err) {
  const mf_recipe *recipe = mf_recipe_of(constant);
  slab_run run = {.opset = recipe->opset, .err = err};
  mf_status status = run_slabs(&run, recipe, sink);
  drop_graph(&run);
  mf_arena_free(&run.arena);
  return status == MF_EINVAL
             ? mf_error_prefix(err, "cannot fold %s \"%s\"", recipe->node.op_type, recipe->node.name)
             : status;
}
