/* Most biases and masks depend only on the distance j - i, and so have one value on each diagonal of the
 * scores. Where such a value takes many instructions, it is computed for the first column and the first row
 * alone, and loaded from that table everywhere else.
 *
 * Positions are recognized by their contents, so it does not matter how a model makes them. */
#include "kernels/attention/modifier.h"

#include <math.h>

enum {
  LEAST_QUERIES = 16,
  LOAD_COST = 4, /* in simple instructions; a table's elements have to be transposed */
  BOTH_AXES = 1 << MF_QUERY_AXIS | 1 << MF_KEY_AXIS
};

/* What is known of an instruction's results. */
typedef struct {
  float shift;   /* by how much they grow when i and j both grow by 1; NaN if that varies */
  float largest; /* of their magnitudes if they are integers, and else infinite */
  unsigned axes; /* along which they vary */
  int cost;
  bool is_wanted; /* by an instruction that is not part of a table */
} trait;

static int64_t extent(const mf_modifier *modifier, unsigned axes, int axis) {
  return axes >> axis & 1 ? modifier->shape[axis] : 1;
}

static trait source_trait(const mf_modifier *modifier, const mf_source *source) {
  trait t = {NAN, .largest = INFINITY};
  for (int axis = 0; axis < MF_SCORE_AXES; axis++) t.axes |= (source->strides[axis] != 0U) << axis;
  if (!source->data || (t.axes & BOTH_AXES) == BOTH_AXES) return t;
  if (!(t.axes & BOTH_AXES)) return (trait){0, INFINITY, .axes = t.axes};
  const int along = source->strides[MF_KEY_AXIS] ? MF_KEY_AXIS : MF_QUERY_AXIS;
  const int64_t stride = source->strides[along], last = modifier->shape[along] - 1;
  const float step = source->data[source->offset + stride] - source->data[source->offset];
  float largest = 0;
  for (int64_t b = 0; b < extent(modifier, t.axes, MF_BATCH_AXIS); b++)
    for (int64_t h = 0; h < extent(modifier, t.axes, MF_HEAD_AXIS); h++) {
      const float *line = source->data + source->offset + mf_row_offset(source->strides, b, h, 0);
      if (line[0] != rintf(line[0]) || step != rintf(step)) return t;
      for (int64_t i = 0; i <= last; i++)
        if (line[i * stride] != line[0] + step * (float)i) return t;
      largest = fmaxf(largest, fabsf(line[0]) + fabsf(step) * (float)last);
    }
  return largest <= MF_LARGEST_EXACT ? (trait){step, largest, .axes = t.axes} : t;
}

static bool is_slow(mf_opcode opcode) {
  return (opcode >= MF_DO_EXP && opcode <= MF_DO_TANH_GELU) || opcode == MF_DO_SQRT || opcode == MF_DO_CALL ||
         opcode == MF_DO_GATHER || (opcode >= MF_DO_DIV && opcode <= MF_DO_FMOD);
}

static trait trait_of(const mf_modifier *modifier, const mf_instruction *x, const trait *traits) {
  if (x->opcode == MF_DO_LOAD) return source_trait(modifier, &modifier->sources.items[x->access]);
  if (x->opcode == MF_DO_NUMBER)
    return (trait){.largest = x->bounds.low == rintf(x->bounds.low) ? fabsf(x->bounds.low) : INFINITY};
  trait t = {.largest = INFINITY, .cost = is_slow(x->opcode) ? LOAD_COST : 1};
  for (int n = 0; n < x->operand_count; n++) {
    const trait *operand = &traits[x->operands[n]];
    if (operand->shift != 0) t.shift = NAN;
    t.axes |= operand->axes;
    t.cost = (int)mf_min(t.cost + operand->cost, LOAD_COST + 1);
  }
  const trait a = traits[x->operands[0]], b = traits[x->operands[1]];
  if (x->opcode == MF_DO_WITHIN) return (trait){a.shift, a.largest, t.axes, t.cost, false};
  if (mf_is_comparison(x->opcode) && a.shift == b.shift) t.shift = 0;
  if ((x->opcode == MF_DO_ADD || x->opcode == MF_DO_SUB) && a.largest + b.largest <= MF_LARGEST_EXACT) {
    t.shift = x->opcode == MF_DO_ADD ? a.shift + b.shift : a.shift - b.shift;
    t.largest = a.largest + b.largest;
  }
  return t;
}

/* ---- Computing a table ---- */

typedef struct {
  const mf_modifier *modifier;
  mf_exprs exprs;
  MF_VEC(void *) buffers;
  int64_t shape[3]; /* batch, heads, and the scores of one edge */
  bool is_column;   /* the first, from its last score up to the second; or else the first row */
  mf_expr **made;   /* by instruction */
} edge;

static mf_expr *input(edge *e, const float *data, mf_tensor tensor) {
  return MF_PUSH(e->exprs.arena, &e->buffers, (void *)data)
             ? mf_expr_input(&e->exprs, e->buffers.count - 1, &tensor)
             : NULL;
}

static mf_expr *along_edge(edge *e, int index) {
  const mf_instruction *x = &e->modifier->whole.code.items[index];
  if (e->made[index]) return e->made[index];
  if (x->opcode == MF_DO_NUMBER) return mf_expr_number(&e->exprs, x->bounds.low);
  if (x->opcode == MF_DO_LOAD) {
    const mf_source *source = &e->modifier->sources.items[x->access];
    const int64_t *strides = source->strides, down = strides[MF_QUERY_AXIS];
    mf_tensor line = {
        NULL, MF_FLOAT32, 3, {0}, {strides[0], strides[1], e->is_column ? -down : strides[MF_KEY_AXIS]}};
    for (int axis = 0; axis < 3; axis++) line.shape[axis] = line.strides[axis] ? e->shape[axis] : 1;
    return e->made[index] =
               input(e, source->data + source->offset + (e->is_column ? e->shape[2] * down : 0), line);
  }
  mf_expr *in[3] = {NULL};
  for (int n = 0; n < x->operand_count; n++)
    if (!(in[n] = along_edge(e, x->operands[n]))) return NULL;
  if (x->opcode == MF_DO_GATHER)
    return e->made[index] = mf_expr_look_up(
               input(e, x->table, mf_tensor_over(NULL, MF_FLOAT32, 1, &(int64_t){x->table_size})), in[0]);
  return e->made[index] = mf_expr_apply(x->opcode, in, x->operand_count, x->bounds, x->function);
}

static bool tabulate(mf_modifier *modifier, const mf_modifier_setting *setting, int index, unsigned axes) {
  mf_arena *arena = setting->exprs->arena;
  const int64_t above = modifier->shape[MF_QUERY_AXIS] - 1;
  edge e = {modifier,
            {.arena = arena},
            .shape = {extent(modifier, axes, MF_BATCH_AXIS), extent(modifier, axes, MF_HEAD_AXIS)}};
  mf_expr *edges[2];
  for (int i = 0; i < 2; i++) {
    e.is_column = i == 0;
    e.shape[2] = e.is_column ? above : modifier->shape[MF_KEY_AXIS];
    if (!(e.made = MF_NEW(arena, mf_expr *, index + 1))) return false;
    edges[i] = mf_expr_broadcast(along_edge(&e, index), 3, e.shape);
  }
  e.shape[2] += above;
  mf_tensor table = mf_tensor_over(NULL, MF_FLOAT32, 3, e.shape);
  table.data = mf_arena_take(arena, (size_t)mf_tensor_count(&table), sizeof(float));
  const mf_source source = {
      table.data, mf_tensor_count(&table), above,
      .strides = {e.shape[0] > 1 ? table.strides[0] : 0, e.shape[1] > 1 ? table.strides[1] : 0, -1, 1}};
  const mf_program_output output = {mf_expr_join(edges, 2, 2), &table};
  if (!table.data ||
      !mf_compute(&e.exprs, e.buffers.items, e.buffers.count, &output, 1, setting->isa, setting->parallel) ||
      !MF_PUSH(arena, &modifier->sources, source))
    return false;
  mf_instruction *x = &modifier->whole.code.items[index];
  *x = (mf_instruction){MF_DO_LOAD, .access = modifier->sources.count - 1, .bounds = x->bounds};
  return true;
}

bool mf_tabulate_diagonals(mf_modifier *modifier, const mf_modifier_setting *setting) {
  if (modifier->shape[MF_QUERY_AXIS] < LEAST_QUERIES) return true;
  const mf_instruction *code = modifier->whole.code.items;
  const int count = modifier->whole.code.count;
  trait *traits = MF_NEW(setting->exprs->arena, trait, count);
  if (!traits) return false;
  for (int i = 0; i < count; i++) traits[i] = trait_of(modifier, &code[i], traits);
  traits[count - 1].is_wanted = true;
  for (int i = count - 1; i >= 0; i--) {
    const trait *t = &traits[i];
    const bool pays = t->shift == 0 && (t->axes & BOTH_AXES) == BOTH_AXES && t->cost > LOAD_COST;
    if (t->is_wanted && pays && !tabulate(modifier, setting, i, t->axes)) return false;
    for (int n = 0; t->is_wanted && n < code[i].operand_count; n++)
      traits[code[i].operands[n]].is_wanted = true;
  }
  return true;
}
