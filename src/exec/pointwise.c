/* The pointwise scheduler: compiles a chain of elementwise nodes into one program for
 * kernels/program/pointwise.h. */
#include "exec/scheduler.h"

#include "kernels/program/pointwise.h"

#include <string.h>

typedef enum {
  PLAIN,  /* the inputs are the operands */
  BIASED, /* an optional second input is added first */
  GATED,  /* the result is multiplied by the second input */
  CLIPPED /* optional lower and upper bounds */
} form;

typedef struct {
  const char *domain, *name;
  mf_opcode opcode;
  form form;
} recipe;

static const recipe recipes[] = {
    {"", "Add", MF_DO_ADD, PLAIN},
    {"", "Sum", MF_DO_ADD, PLAIN},
    {"", "Sub", MF_DO_SUB, PLAIN},
    {"", "Mul", MF_DO_MUL, PLAIN},
    {"", "Div", MF_DO_DIV, PLAIN},
    {"", "Pow", MF_DO_POW, PLAIN},
    {"", "Max", MF_DO_MAX, PLAIN},
    {"", "Min", MF_DO_MIN, PLAIN},
    {"", "Clip", MF_DO_COPY, CLIPPED},
    {"", "Cast", MF_DO_COPY, PLAIN},
    {"", "Neg", MF_DO_NEG, PLAIN},
    {"", "Abs", MF_DO_ABS, PLAIN},
    {"", "Reciprocal", MF_DO_RECIPROCAL, PLAIN},
    {"", "Sqrt", MF_DO_SQRT, PLAIN},
    {"", "Exp", MF_DO_EXP, PLAIN},
    {"", "Log", MF_DO_LOG, PLAIN},
    {"", "Sin", MF_DO_SIN, PLAIN},
    {"", "Cos", MF_DO_COS, PLAIN},
    {"", "Tanh", MF_DO_TANH, PLAIN},
    {"", "Erf", MF_DO_ERF, PLAIN},
    {"", "Sigmoid", MF_DO_SIGMOID, PLAIN},
    {"", "Relu", MF_DO_RELU, PLAIN},
    {"", "LeakyRelu", MF_DO_LEAKY_RELU, PLAIN},
    {"", "ThresholdedRelu", MF_DO_THRESHOLD, PLAIN},
    {"", "Swish", MF_DO_SWISH, PLAIN},
    {"", "SwiGLU", MF_DO_SWISH, GATED},
    {"", "Gelu", MF_DO_GELU, PLAIN},
    {"", "GeGLU", MF_DO_GELU, GATED},
    {"", "Equal", MF_DO_EQUAL, PLAIN},
    {"", "Less", MF_DO_LESS, PLAIN},
    {"", "LessOrEqual", MF_DO_AT_MOST, PLAIN},
    {"", "Greater", MF_DO_GREATER, PLAIN},
    {"", "GreaterOrEqual", MF_DO_AT_LEAST, PLAIN},
    {"", "And", MF_DO_MUL, PLAIN},
    {"", "Or", MF_DO_MAX, PLAIN},
    {"", "Xor", MF_DO_UNEQUAL, PLAIN},
    {"", "Not", MF_DO_NOT, PLAIN},
    {"", "IsNaN", MF_DO_IS_NAN, PLAIN},
    {"", "Where", MF_DO_SELECT, PLAIN},
    {MF_DOMAIN_MS, "Gelu", MF_DO_GELU, PLAIN},
    {MF_DOMAIN_MS, "BiasGelu", MF_DO_GELU, BIASED},
    {MF_DOMAIN_MS, "FastGelu", MF_DO_TANH_GELU, BIASED},
    {MF_DOMAIN_MS, "QuickGelu", MF_DO_SWISH, PLAIN},
};

enum { MOST_OPERANDS = 3, MOST_INSTRUCTIONS = 2 * MF_LONGEST_CHAIN };
/* Each node but the last feeds another, so it brings at most two new inputs. */
_Static_assert(2 * MF_LONGEST_CHAIN + 1 + MOST_INSTRUCTIONS <= MF_MOST_REGISTERS,
               "a chain fits the registers");

static const recipe *recipe_for(const mf_node *node) {
  for (int i = 0; i < MF_COUNT(recipes); i++)
    if (mf_node_runs(node, recipes[i].domain, recipes[i].name)) return &recipes[i];
  return NULL;
}

static bool fits_register(const mf_value *value) {
  return !value || mf_has_kernels(value->facts.type) || value->facts.type == MF_BOOL;
}

static const char *declines_node(const mf_node *node) {
  if (!recipe_for(node))
    return mf_node_has_flag(node, MF_OP_POINTWISE) ? "no kernel for this op" : "not elementwise";
  if (node->op->max_inputs == MF_VARIADIC && node->input_count != 2) return "not two inputs";
  for (int i = node->op->min_inputs; node->graph->function && i < node->input_count; i++)
    if (node->op->max_inputs != MF_VARIADIC && node->inputs[i].value && node->inputs[i].value->is_input)
      return "a call may leave out an input";
  bool fits = node->outputs[0] && fits_register(node->outputs[0]);
  for (int i = 0; i < node->input_count; i++) fits &= fits_register(node->inputs[i].value);
  return fits ? NULL : MF_NO_KERNEL_FOR_TYPE;
}

static const char *declines(const mf_segment *segment) {
  const char *reason = NULL;
  for (int i = 0; i < segment->node_count && !reason; i++) reason = declines_node(segment->nodes[i]);
  return reason;
}

/* ---- Compiling ---- */

typedef struct {
  int input_count;
  MF_VEC(mf_instruction) instructions;
  /* For each node, the registers of its inputs (-1 where absent) and of its result. */
  struct node_registers {
    int inputs[MOST_OPERANDS], result;
  } nodes[];
} program;

static int register_of(const mf_step *step, const program *code, const mf_value *value) {
  for (int i = 0; value && i < step->inputs.count; i++)
    if (step->inputs.items[i] == value) return i;
  for (int i = 0; value && i < step->segment.node_count; i++)
    if (step->segment.nodes[i] == value->producer) return code->nodes[i].result;
  return -1;
}

/* Returns the result's register. Within a node nothing is rounded, as in its reference. */
static int emit(mf_arena *arena, program *code, mf_instruction instruction) {
  for (int i = 0; i < MOST_OPERANDS; i++)
    if (instruction.operands[i] < 0) instruction.operands[i] = 0;
  (void)MF_PUSH(arena, &code->instructions, instruction);
  return code->input_count + code->instructions.count - 1;
}

static int compile_node(mf_arena *arena, program *code, const mf_node *node, const int *in) {
  const recipe *how = recipe_for(node);
  mf_type type = node->outputs[0]->facts.type;
  mf_instruction last = {how->opcode, {in[0], in[1], in[2]}, (float)mf_node_float(node, "alpha"), type};
  if (strcmp(mf_node_string(node, "approximate"), "tanh") == 0) last.opcode = MF_DO_TANH_GELU;
  if (how->form == BIASED && in[1] >= 0)
    last.operands[0] = emit(arena, code, (mf_instruction){.opcode = MF_DO_ADD, .operands = {in[0], in[1]}});
  if (how->form == GATED) {
    last.type = MF_FLOAT32;
    last = (mf_instruction){.opcode = MF_DO_MUL, .operands = {emit(arena, code, last), in[1]}, .type = type};
  }
  if (how->form == CLIPPED) {
    int raised = in[1] < 0
                     ? in[0]
                     : emit(arena, code, (mf_instruction){.opcode = MF_DO_MAX, .operands = {in[0], in[1]}});
    last = (mf_instruction){
        .opcode = in[2] < 0 ? MF_DO_COPY : MF_DO_MIN, .operands = {raised, in[2]}, .type = type};
  }
  return emit(arena, code, last);
}

static bool prepare(mf_arena *arena, mf_step *step) {
  const mf_segment *segment = &step->segment;
  program *code = mf_arena_alloc(arena, 1, sizeof *code + (size_t)segment->node_count * sizeof *code->nodes);
  if (!code) return false;
  code->input_count = step->inputs.count;
  for (int n = 0; n < segment->node_count; n++) {
    struct node_registers *registers = &code->nodes[n];
    for (int i = 0; i < MOST_OPERANDS; i++)
      registers->inputs[i] = register_of(step, code, mf_node_input(segment->nodes[n], i));
    registers->result = compile_node(arena, code, segment->nodes[n], registers->inputs);
  }
  step->state = code;
  return !arena->failed;
}

/* ---- Running ---- */

/* Each node's own shape rule validates it, so a chain refuses what its nodes would. */
static mf_status find_shape(const mf_step *step, mf_task *task, const program *code, mf_tensor *registers) {
  for (int n = 0; n < step->segment.node_count; n++) {
    mf_tensor operands[MOST_OPERANDS] = {0};
    for (int i = 0; i < MOST_OPERANDS; i++)
      if (code->nodes[n].inputs[i] >= 0) operands[i] = registers[code->nodes[n].inputs[i]];
    MF_TRY(mf_eval_shapes(task->scratch, step->segment.nodes[n], operands, task->out, task->err));
    registers[code->nodes[n].result] = task->out[0];
  }
  return MF_OK;
}

static mf_status run(const mf_step *step, mf_task *task) {
  const program *code = step->state;
  mf_tensor registers[MF_MOST_REGISTERS], *output = task->out;
  for (int i = 0; i < code->input_count; i++) {
    registers[i] = task->in[i];
    const mf_value *value = step->inputs.items[i];
    if (value && task->in[i].type != value->facts.type) /* a Loop may hand its body a wide one */
      MF_TRY(mf_task_dense(task, &task->in[i], value->facts.type, &registers[i]));
  }
  MF_TRY(find_shape(step, task, code, registers));
  MF_TRY(mf_task_allocate(task, output));
  for (mf_tensor *input = registers; input < registers + code->input_count; input++) {
    if (mf_tensor_count(input) == 1) input->rank = 0; /* Clip's bounds may have more axes than its input */
    mf_tensor_broadcast(input, output->rank, output->shape, input);
  }
  mf_pointwise(&(mf_pointwise_args){registers, code->input_count, code->instructions.items,
                                    code->instructions.count, *output},
               mf_isa_best(), task->parallel);
  return MF_OK;
}

const mf_scheduler mf_pointwise_scheduler = {"pointwise", declines, prepare, run, true};
