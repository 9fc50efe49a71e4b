/* From an expression of the scores to a modifier. */
#include "kernels/attention/modifier.h"

#include "kernels/attention/sdpa.h"

#include <math.h>
#include <string.h>

enum {
  FAILED = -1,
  MOST_INSTRUCTIONS = 256,
  DEEPEST = 96, /* bounds the recursion */
  /* With fewer, the scores take less time than the look at all keys and values that skipping needs. */
  LEAST_BOUNDED_ROWS = 24,
  LEAST_BOUNDED_KEYS = 48
};

/* An expression that has been met, at these of its elements. */
typedef struct {
  const mf_expr *expr;
  mf_layout window;
  int instruction;
} emitted;

typedef struct {
  const mf_modifier_setting *setting;
  mf_arena *arena;
  mf_modifier *modifier;
  MF_VEC(emitted) emitted;
  MF_VEC(mf_program_output) stored; /* what the sources and tables need computed */
} lowering;

mf_expr *mf_modifier_scores(mf_exprs *exprs, const int64_t shape[MF_SCORE_AXES]) {
  const mf_tensor tensor = mf_tensor_over(NULL, MF_FLOAT32, MF_SCORE_AXES, shape);
  mf_expr *scores = mf_expr_input(exprs, MF_NO_BUFFER, &tensor);
  if (scores) scores->reads_scores = true;
  return scores;
}

/* ---- Instructions ---- */

static int add_instruction(lowering *l, mf_instruction instruction) {
  mf_loop *loop = &l->modifier->whole;
  return loop->code.count < MOST_INSTRUCTIONS && MF_PUSH(l->arena, &loop->code, instruction)
             ? loop->code.count - 1
             : FAILED;
}

/* Where the elements of x will be, as row-major float32. */
static const float *floats_of(lowering *l, mf_expr *x) {
  if (!x || x->reads_scores) return NULL;
  if (x->opcode == MF_DO_LOAD && x->type == MF_FLOAT32 && mf_layout_is_dense(&x->layout) &&
      (uintptr_t)l->setting->buffers[x->buffer] % sizeof(float) == 0)
    return l->setting->buffers[x->buffer];
  MF_EACH (output, &l->stored)
    if (output->value == x) return output->tensor->data;
  mf_tensor *tensor = MF_NEW(l->arena, mf_tensor, 1);
  if (!tensor || x->layout.rank > MF_MAX_RANK) return NULL;
  *tensor = mf_tensor_over(mf_arena_take(l->arena, (size_t)mf_layout_count(&x->layout), sizeof(float)),
                           MF_FLOAT32, x->layout.rank, x->layout.shape);
  return MF_PUSH(l->arena, &l->stored, (mf_program_output){x, tensor}) ? tensor->data : NULL;
}

static int emit_source(lowering *l, mf_expr *x, const mf_layout *window) {
  mf_source source = {floats_of(l, x), mf_layout_count(&x->layout), .offset = window->offset};
  memcpy(source.strides, window->strides, sizeof source.strides);
  if (!source.data || !MF_PUSH(l->arena, &l->modifier->sources, source)) return FAILED;
  return add_instruction(
      l, (mf_instruction){MF_DO_LOAD, .access = l->modifier->sources.count - 1, .bounds = x->bounds});
}

static int emit(lowering *l, mf_expr *x, mf_layout window, int depth);

/* A lookup becomes arithmetic that gives a place in the whole table, and a gather from there. */
static int emit_look_up(lowering *l, const mf_expr *x, const mf_layout *window, int depth) {
  mf_expr *table = x->operands[1];
  const int last = table->layout.rank - 1;
  const int64_t size = table->layout.shape[last];
  for (int axis = 0; table && table->kind == MF_EXPR_VIEW && axis < last; axis++)
    if (table->layout.strides[axis] == 0) table = mf_expr_slice(table, axis, 0, 1, 1);
  if (!table) return FAILED;
  const int64_t count = mf_layout_count(&table->layout);
  mf_expr *place = mf_expr_index(x->operands[0], size);
  if (count > size) {
    mf_expr *rows = mf_expr_reshape(mf_expr_positions(x->owner, count / size), last, table->layout.shape);
    place = mf_expr_binary(MF_DO_ADD, place, mf_expr_with(MF_DO_MUL, rows, (double)size));
  }
  place = mf_expr_broadcast(place, x->layout.rank, x->layout.shape);
  mf_instruction gather = {MF_DO_GATHER, .operand_count = 1, .bounds = x->bounds,
                           .table = floats_of(l, mf_expr_reshape(table, 1, &count)),
                           .table_size = (int)count};
  if (!place || !gather.table || count > (int64_t)MF_LARGEST_EXACT) return FAILED;
  return (gather.operands[0] = emit(l, place, *window, depth + 1)) == FAILED ? FAILED
                                                                             : add_instruction(l, gather);
}

static int emit_anew(lowering *l, mf_expr *x, const mf_layout *window, int depth) {
  if (x->opcode == MF_DO_NUMBER)
    return add_instruction(l, (mf_instruction){MF_DO_NUMBER, .bounds = x->bounds, .is_uniform = true});
  if (x->opcode == MF_DO_LOAD && x->reads_scores)
    return mf_layout_is_dense(window)
               ? add_instruction(
                     l, (mf_instruction){MF_DO_LOAD, .access = MF_SCORES_SOURCE, .bounds = x->bounds})
               : FAILED;
  const bool is_large = x->reads_scores || (window->strides[MF_QUERY_AXIS] && window->strides[MF_KEY_AXIS]);
  if (!is_large || x->kind != MF_EXPR_ELEMENTS || x->operand_count == 0 || depth > DEEPEST)
    return emit_source(l, x, window);
  if (x->opcode == MF_DO_LOOK_UP) return emit_look_up(l, x, window, depth);
  mf_instruction instruction = {x->opcode, .operand_count = x->operand_count, .bounds = x->bounds,
                                .function = x->function};
  for (int n = 0; n < x->operand_count; n++) {
    const int i = mf_operand_in_turn(x->opcode, n);
    if ((instruction.operands[i] = emit(l, x->operands[i], *window, depth + 1)) == FAILED) return FAILED;
  }
  return add_instruction(l, instruction);
}

/* The instruction that gives, for each score, the element of `x` that the window names. */
static int emit(lowering *l, mf_expr *x, mf_layout window, int depth) {
  for (mf_layout moved;
       x->kind == MF_EXPR_VIEW && mf_layout_compose(&window, &x->layout, &moved, &(mf_split){0});
       x = x->operands[0])
    window = moved;
  for (int axis = 0; axis < MF_SCORE_AXES; axis++)
    if (window.shape[axis] == 1) window.strides[axis] = 0;
  MF_EACH (earlier, &l->emitted)
    if (earlier->expr == x && mf_layout_same_places(&earlier->window, &window)) return earlier->instruction;
  const int instruction = emit_anew(l, x, &window, depth);
  return MF_PUSH(l->arena, &l->emitted, (emitted){x, window, instruction}) ? instruction : FAILED;
}

/* Drops the instructions that the result does not need. The result is then the last. */
static void prune(mf_loop *loop, int result) {
  mf_instruction *code = loop->code.items;
  bool is_needed[MOST_INSTRUCTIONS] = {false};
  int moved_to[MOST_INSTRUCTIONS];
  is_needed[result] = true;
  for (int i = result; i >= 0; i--)
    for (int n = 0; is_needed[i] && n < code[i].operand_count; n++) is_needed[code[i].operands[n]] = true;
  loop->code.count = 0;
  for (int i = 0; i <= result; i++) {
    if (!is_needed[i]) continue;
    for (int n = 0; n < code[i].operand_count; n++) code[i].operands[n] = moved_to[code[i].operands[n]];
    code[moved_to[i] = loop->code.count++] = code[i];
  }
}

/* ---- The instructions for tiles that masks leave alone ---- */

static bool hides(const mf_instruction *x) {
  return x->opcode == MF_DO_NUMBER && x->bounds.low <= MF_SDPA_NEGLIGIBLE;
}

/* If the instruction looks like a mask's, the operand that it passes on under *assumed. A wrong guess only
 * costs time. `is_score` says which instructions depend on the scores. */
static int unmasked(const mf_instruction *code, const bool *is_score, int index, mf_assumption *assumed) {
  const int *operands = code[index].operands;
  const mf_opcode opcode = code[index].opcode;
  if (opcode == MF_DO_SELECT && !is_score[operands[0]]) {
    for (int kept = 1; kept <= 2; kept++) {
      const int other = operands[3 - kept];
      *assumed = (mf_assumption){operands[0], kept == 1};
      if (hides(&code[other]) || (is_score[operands[kept]] && !is_score[other])) return operands[kept];
    }
  }
  for (int kept = 0; code[index].operand_count == 2 && kept < 2; kept++) {
    const mf_interval mask = code[operands[1 - kept]].bounds;
    *assumed = (mf_assumption){operands[1 - kept], opcode == MF_DO_MUL};
    if (!is_score[operands[kept]] || is_score[operands[1 - kept]]) continue;
    if ((opcode == MF_DO_ADD && mask.low <= MF_SDPA_NEGLIGIBLE && mask.high == 0) ||
        (opcode == MF_DO_SUB && kept == 0 && mask.low == 0 && -mask.high <= MF_SDPA_NEGLIGIBLE &&
         isfinite(mask.high)) ||
        (opcode == MF_DO_MUL && mask.low == 0 && mask.high == 1))
      return operands[kept];
  }
  return index;
}

static bool specialize(mf_modifier *modifier, mf_arena *arena) {
  const mf_instruction *code = modifier->whole.code.items;
  const int count = modifier->whole.code.count;
  bool is_score[MOST_INSTRUCTIONS];
  int stand_in[MOST_INSTRUCTIONS] = {0};
  for (int i = 0; i < count; i++) {
    mf_instruction copy = code[i];
    is_score[i] = mf_loads_scores(&copy);
    for (int n = 0; n < copy.operand_count; n++) {
      is_score[i] |= is_score[copy.operands[n]];
      copy.operands[n] = stand_in[copy.operands[n]];
    }
    mf_assumption assumed;
    const int passed = unmasked(code, is_score, i, &assumed);
    stand_in[i] = passed == i ? i : stand_in[passed];
    if (passed != i && !MF_PUSH(arena, &modifier->assumptions, assumed)) return false;
    if (!MF_PUSH(arena, &modifier->clear.code, copy)) return false;
  }
  prune(&modifier->clear, stand_in[count - 1]);
  return mf_chain_loop(&modifier->clear, arena, arena);
}

/* ---- Bounds of the sources ---- */

static bool bound_sources(mf_modifier *modifier, const mf_modifier_setting *setting) {
  const mf_tile_marker *marker = MF_SIMD_PICK(mf_tile_marker, setting->isa);
  MF_EACH (instruction, &modifier->whole.code) {
    if (instruction->opcode == MF_DO_GATHER)
      instruction->bounds = marker->bound_floats(instruction->table, instruction->table_size);
    mf_source *source = &modifier->sources.items[instruction->access];
    /* One that has an element for each score would take long to read, and is seldom a mask. */
    const bool is_huge = source->strides[MF_HEAD_AXIS] &&
                         source->count >= modifier->shape[MF_HEAD_AXIS] * modifier->shape[MF_QUERY_AXIS] *
                                              modifier->shape[MF_KEY_AXIS];
    if (instruction->opcode != MF_DO_LOAD || source->strides[MF_KEY_AXIS] != 1 || is_huge) continue;
    const int64_t tiles = mf_ceil_div(source->count, MF_TILE_KEYS), room = tiles + MF_SDPA_MAX_LANES;
    float *low = MF_NEW(setting->exprs->arena, float, 2 * room);
    if (!low) return false;
    marker->bound_tiles(source->data, source->count, low, low + room);
    source->low = low;
    source->high = low + room;
  }
  return true;
}

mf_modifier *mf_modifier_new(const mf_modifier_setting *setting, mf_expr *result) {
  mf_arena *arena = setting->exprs->arena;
  mf_modifier *modifier = MF_NEW(arena, mf_modifier, 1);
  if (!result || !modifier || !MF_PUSH(arena, &modifier->sources, (mf_source){0})) return NULL;
  memcpy(modifier->shape, result->layout.shape, sizeof modifier->shape);
  modifier->kernel = MF_SIMD_PICK(mf_loop_kernel, setting->isa);
  modifier->has_bounds =
      setting->rows >= LEAST_BOUNDED_ROWS && modifier->shape[MF_KEY_AXIS] >= LEAST_BOUNDED_KEYS;

  lowering l = {setting, arena, .modifier = modifier};
  if (emit(&l, result, mf_layout_dense(MF_SCORE_AXES, modifier->shape), 0) == FAILED ||
      !mf_compute(setting->exprs, setting->buffers, setting->buffer_count, l.stored.items, l.stored.count,
                  setting->isa, setting->parallel) ||
      !mf_tabulate_diagonals(modifier, setting))
    return NULL;
  prune(&modifier->whole, modifier->whole.code.count - 1);
  if (modifier->has_bounds && !(specialize(modifier, arena) && bound_sources(modifier, setting))) return NULL;
  return mf_chain_loop(&modifier->whole, arena, arena) ? modifier : NULL;
}
