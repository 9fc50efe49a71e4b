/* The region scheduler: runs nodes that have formulas as one program (kernels/program/program.h).
 *
 * A program is compiled for the sizes and strides of one run's inputs, and kept until those change. Where
 * there is none, or it meets an integer that it cannot hold, each node runs by itself, if need be by its
 * evaluator. */
#include "exec/region.h"

#include "exec/compare.h"
#include "ops/fast/trace.h"

/* Nodes, with the values that they read from outside and those that are wanted of them; any may be NULL. */
typedef struct {
  const mf_node *const *nodes;
  int node_count;
  mf_values inputs, outputs;
  uint32_t in_tiles; /* the inputs that a product hands over, by bit */
} region;

typedef struct {
  mf_arena arena;
  mf_trace trace; /* its first inputs are the region's, as they were when it was compiled */
  bool is_traced;
  mf_program *program; /* NULL if there can be none for those inputs */
  mf_tensor *outputs;  /* without data */
  void **buffers;
} compiled;

static bool is_empty(const mf_tensor *tensor) { return !tensor->type || mf_tensor_count(tensor) == 0; }

/* ---- Compiling ---- */

/* A product's tile holds its float32 sums, and nothing can be read from it while tracing. */
static void take_unrounded(mf_traced *input) {
  input->buffer = -1;
  if (!input->expr) return;
  input->expr->type = MF_FLOAT32;
  input->expr = mf_expr_as(input->expr, input->tensor.type);
}

static int64_t rows_of(const mf_tensor *tensor) { return mf_span(tensor, 0, tensor->rank - 1); }

/* Whether it is a result of the model that no node reads. */
static bool is_final(const mf_value *value) {
  MF_EACH_USE (use, value)
    if (mf_use_reader(use)) return false;
  return value->graph == value->graph->model->graph;
}

static uint32_t final_outputs(const region *r) {
  uint32_t bits = 0;
  for (int i = 0; i < mf_min(r->outputs.count, 32); i++)
    if (r->outputs.items[i] && is_final(r->outputs.items[i])) bits |= 1U << i;
  return bits;
}

static mf_status trace_region(const region *r, const mf_tensor *in, compiled *code,
                              mf_program_output *wanted) {
  mf_trace *trace = &code->trace;
  for (int i = 0; i < r->inputs.count; i++) {
    const mf_value *value = r->inputs.items[i];
    mf_traced *input = mf_trace_add_input(trace, &in[i], value && value->facts.constant);
    if (!input) return mf_fail_memory(trace->err);
    if (i < MF_MOST_TILE_INPUTS && r->in_tiles >> i & 1) take_unrounded(input);
    if (value) MF_TRY(mf_trace_bind(trace, value, in[i].type ? input : NULL));
  }
  for (int i = 0; i < r->node_count; i++) MF_TRY(mf_trace_node(trace, r->nodes[i]));
  for (int i = 0; i < r->outputs.count; i++) {
    mf_traced *result;
    MF_TRY(mf_trace_find(trace, r->outputs.items[i], &result));
    if (!result) continue;
    code->outputs[i] = mf_tensor_over(NULL, result->tensor.type, result->tensor.rank, result->tensor.shape);
    wanted[i].value = result->expr;
    wanted[i].tensor = is_empty(&code->outputs[i]) ? NULL : &code->outputs[i];
  }
  return MF_OK;
}

/* The next run's inputs are compared with these, so the trace needs contents of its own. */
static void copy_pinned_inputs(compiled *code) {
  mf_error unused; /* the arena remembers */
  MF_EACH (input, &code->trace.inputs) {
    const mf_tensor given = input->tensor;
    if (input->is_pinned &&
        mf_tensor_new(&code->arena, given.type, given.rank, given.shape, &input->contents, &unused) == MF_OK)
      mf_tensor_copy(&input->contents, &given);
  }
}

/* Fails only for want of memory. Whatever else is wrong, running the nodes one by one will say. */
static mf_status compile(const region *r, const mf_tensor *in, compiled *code, mf_error *err) {
  mf_arena *arena = &code->arena;
  mf_arena_reset(arena);
  arena->failed = false;
  *code = (compiled){*arena, {.exprs.arena = arena, .err = err}, .outputs = NULL};
  code->outputs = MF_NEW(arena, mf_tensor, r->outputs.count);
  mf_program_output *wanted = MF_NEW(arena, mf_program_output, r->outputs.count);
  if (!arena->failed && trace_region(r, in, code, wanted) == MF_OK)
    code->program = mf_program_new(arena, &code->trace.exprs, code->trace.inputs.count, wanted,
                                   r->outputs.count, final_outputs(r), mf_isa_best());
  if (code->program && r->in_tiles) {
    const mf_tensor *given = &in[__builtin_ctz(r->in_tiles)];
    if (!mf_program_take_tiles(code->program, r->in_tiles, rows_of(given), given->shape[given->rank - 1]))
      code->program = NULL;
  }
  copy_pinned_inputs(code);
  code->buffers = MF_NEW(arena, void *, code->trace.inputs.count + r->outputs.count);
  code->is_traced = !arena->failed;
  return code->is_traced ? MF_OK : mf_fail_memory(err);
}

/* Whether the code was compiled for inputs like these. */
static bool serves(const compiled *code, const mf_tensor *in, int count) {
  if (!code->is_traced) return false;
  for (int i = 0; i < count; i++) {
    const mf_trace_input *then = &code->trace.inputs.items[i];
    if (in[i].type != then->tensor.type || in[i].rank != then->tensor.rank) return false;
    for (int axis = 0; axis < in[i].rank; axis++)
      if (in[i].shape[axis] != then->tensor.shape[axis] || in[i].strides[axis] != then->tensor.strides[axis])
        return false;
    if (then->is_pinned && !mf_compare(&then->contents, &in[i], (mf_tolerance){0}, &(mf_difference){0}))
      return false;
  }
  return true;
}

/* ---- Running ---- */

/* Gives the outputs their data, and the program its buffers and scratch memory. */
static mf_status make_call(const region *r, const compiled *code, mf_task *task, const mf_tensor *in,
                           mf_tensor *out, mf_program_call *call) {
  const int input_count = code->trace.inputs.count;
  for (int i = 0; i < input_count; i++)
    code->buffers[i] = i < r->inputs.count ? in[i].data : code->trace.inputs.items[i].tensor.data;
  for (int i = 0; i < r->outputs.count; i++) {
    out[i] = code->outputs[i];
    if (out[i].type) MF_TRY(mf_task_allocate(task, &out[i]));
    code->buffers[input_count + i] = out[i].data;
  }
  const int64_t bytes = (int64_t)mf_program_scratch(code->program, mf_parallel_threads(task->parallel));
  mf_tensor scratch = mf_tensor_over(NULL, MF_UINT8, 1, &bytes);
  MF_TRY(mf_task_allocate(task, &scratch));
  *call = (mf_program_call){code->program, code->buffers, scratch.data};
  return MF_OK;
}

static mf_status run_program(const region *r, const compiled *code, mf_task *task, const mf_tensor *in,
                             mf_tensor *out, bool *done) {
  mf_program_call call = {0};
  if (code->program) MF_TRY(make_call(r, code, task, in, out, &call));
  *done = call.program && mf_program_run(&call, task->parallel);
  return MF_OK;
}

static mf_status evaluate(mf_task *task, const mf_node *node, const mf_tensor *in, mf_tensor *out) {
  mf_evaluator reference = *task->evaluator;
  reference.run_graph = NULL; /* the body of a function that a region took has no plan */
  return mf_eval_node(&reference, node, in, out, task->err);
}

/* Runs one node of a region. `tensors` maps each value so far to its tensor, and gains the node's outputs. */
static mf_status run_alone(mf_task *task, const mf_node *node, mf_map *tensors) {
  region r = {&node, 1, .outputs = {node->outputs, node->output_count, 0}};
  mf_tensor *in = MF_NEW(task->scratch, mf_tensor, node->input_count),
            *out = MF_NEW(task->scratch, mf_tensor, node->output_count);
  for (int i = 0; in && i < node->input_count; i++) {
    mf_value *value = node->inputs[i].value;
    if (value) in[i] = *(mf_tensor *)mf_map_get(tensors, &value, sizeof(mf_value *));
    (void)MF_PUSH(task->scratch, &r.inputs, value);
  }
  for (int i = 0; out && i < node->output_count; i++) {
    void **slot = mf_map_slot(tensors, task->scratch, &node->outputs[i], sizeof(mf_value *));
    if (slot) *slot = &out[i];
  }
  if (task->scratch->failed) return mf_fail_memory(task->err);
  compiled code = {0};
  bool done = false;
  mf_status status = compile(&r, in, &code, task->err);
  if (status == MF_OK) status = run_program(&r, &code, task, in, out, &done);
  mf_arena_free(&code.arena);
  return status == MF_OK && !done ? evaluate(task, node, in, out) : status;
}

static mf_status run_apart(const region *r, mf_task *task, const mf_tensor *in) {
  mf_map tensors = {0};
  for (int i = 0; i < r->inputs.count; i++) {
    void **slot = mf_map_slot(&tensors, task->scratch, &r->inputs.items[i], sizeof(mf_value *));
    if (!slot) return mf_fail_memory(task->err);
    *slot = (void *)&in[i];
  }
  for (int i = 0; i < r->node_count; i++) MF_TRY(run_alone(task, r->nodes[i], &tensors));
  for (int i = 0; i < r->outputs.count; i++)
    task->out[i] = *(mf_tensor *)mf_map_get(&tensors, &r->outputs.items[i], sizeof(mf_value *));
  return MF_OK;
}

/* A Loop may hand its body a wide tensor, which programs do not read. */
static mf_status narrow_inputs(const mf_step *step, mf_task *task, const mf_tensor **out) {
  mf_tensor *copies = NULL;
  for (int i = 0; i < step->inputs.count; i++) {
    const mf_value *value = step->inputs.items[i];
    if (!task->in[i].type || task->in[i].type == value->facts.type || !mf_program_takes(value->facts.type))
      continue;
    if (!copies &&
        !(copies = mf_arena_copy(task->scratch, task->in, (size_t)step->inputs.count, sizeof *copies)))
      return mf_fail_memory(task->err);
    MF_TRY(mf_task_dense(task, &task->in[i], value->facts.type, &copies[i]));
  }
  *out = copies ? copies : task->in;
  return MF_OK;
}

/* A step's state is two programs: one that runs by itself or by rows, and one that takes tiles. */
enum { WHOLE, IN_TILES, FORMS };

static region region_of(const mf_step *step, uint32_t in_tiles) {
  return (region){step->segment.nodes, step->segment.node_count, step->inputs, step->outputs, in_tiles};
}

static mf_status find_code(const mf_step *step, const region *r, mf_task *task, const mf_tensor **in,
                           compiled **code) {
  *code = (compiled *)step->state + (r->in_tiles ? IN_TILES : WHOLE);
  MF_TRY(narrow_inputs(step, task, in));
  return serves(*code, *in, r->inputs.count) ? MF_OK : compile(r, *in, *code, task->err);
}

static mf_status run(const mf_step *step, mf_task *task) {
  const region r = region_of(step, 0);
  compiled *code;
  const mf_tensor *in;
  bool done;
  MF_TRY(find_code(step, &r, task, &in, &code));
  MF_TRY(run_program(&r, code, task, in, task->out, &done));
  if (done) return MF_OK;
  return r.node_count == 1 ? evaluate(task, task->node, in, task->out) : run_apart(&r, task, in);
}

/* `output` is -1 for tiles. */
static mf_status begin(const mf_step *step, mf_task *task, uint32_t in_tiles, int output,
                       mf_program_call *call) {
  const region r = region_of(step, in_tiles);
  compiled *code;
  const mf_tensor *in;
  *call = (mf_program_call){0};
  MF_TRY(find_code(step, &r, task, &in, &code));
  if (!code->program) return MF_OK;
  if (output >= 0 && (is_empty(&code->outputs[output]) || code->outputs[output].rank == 0 ||
                      !mf_program_has_rows(code->program, code->trace.inputs.count + output,
                                           rows_of(&code->outputs[output]))))
    return MF_OK;
  MF_TRY(make_call(&r, code, task, in, task->out, call));
  if (!mf_program_begin(call, task->parallel)) call->program = NULL;
  return MF_OK;
}

mf_status mf_region_begin_rows(const mf_step *step, mf_task *task, int output, mf_program_call *call) {
  return begin(step, task, 0, output, call);
}

mf_status mf_region_begin_tiles(const mf_step *step, mf_task *task, uint32_t inputs, mf_program_call *call) {
  return begin(step, task, inputs, -1, call);
}

/* ---- Planning ---- */

/* The segmenter joins only nodes that a region can take. */
static const char *declines(const mf_segment *segment) {
  if (segment->node_count > 1) return NULL;
  return mf_computes_sizes(segment->nodes[0]) ? "a few sizes are quicker to evaluate"
                                              : mf_trace_declines(segment->nodes[0]);
}

static bool prepare(mf_arena *arena, mf_step *step) { return (step->state = MF_NEW(arena, compiled, FORMS)); }
static void release(mf_step *step) {
  for (int form = 0; step->state && form < FORMS; form++)
    mf_arena_free(&((compiled *)step->state)[form].arena);
}

const mf_scheduler mf_region_scheduler = {.name = "region",
                                          .declines = declines,
                                          .prepare = prepare,
                                          .release = release,
                                          .run = run,
                                          .has_kernels = true};
