/* From expressions to loops. An expression is computed inside the loop that uses it, unless that would
 * compute it more than once; then it is stored, by a loop of its own. Views cost nothing: they only change
 * the strides of the loads beneath them. */
#include "kernels/program/loop.h"

#include <string.h>

/* This bounds the depth of the recursion below, and the memory that a loop needs. */
enum { MOST_EXPRS_IN_LOOP = 48 };
/* For reading a join in place: its least elements, and the most times that one loop is cut for that. */
enum { LEAST_JOIN = 256, MOST_CUTS = 8 };
/* For spelling a reduction out: its most terms, the same where they are neighbours, and its least results. */
enum { MOST_TERMS = 8, MOST_NEIGHBOURS = 4, LEAST_SPELT_OUT = 256 };
enum { NO_LOOP = 0, MANY_LOOPS = -1, FAILED = -1 };

typedef struct {
  /* How the results use it: */
  int loop; /* a number for the one loop that computes or reads it */
  int uses;
  bool viewed, is_table;
  bool repeated; /* by a view; or it is an index, which a loop needs before its chain runs */
} usage;

typedef struct {
  usage used;
  bool stored;
  bool is_reduced;   /* it is the operand of a reduction */
  bool is_spelt_out; /* it is a reduction that is computed as a + b + c, like any other element */
  int size;          /* at most the instructions that compute it, up to MOST_EXPRS_IN_LOOP */
  int output;        /* the output that it is stored in, counted from 1; or 0 */
  mf_access home;
} placement;

/* An expression that the loop in hand has computed already, at these of its elements. */
typedef struct {
  const mf_expr *expr;
  const mf_layout *window;
  int instruction;
} emitted;

typedef struct {
  mf_program *program;
  mf_arena *arena, *scratch;
  const mf_exprs *exprs;
  placement *places; /* by id */

  mf_loop *loop;
  const mf_expr *root; /* of the loop */
  MF_VEC(emitted) emitted;
  /* After a failure: the view whose strides did not compose, and the split that would help. Or the join whose
   * parts meet inside the loop, and the index of the loop at which they do. */
  const mf_expr *obstacle;
  mf_split split;
  struct {
    int axis;
    int64_t at;
  } cut;
  int cuts_left;
} lowering;

/* ---- Short reductions ---- */

static int64_t term_count(const mf_expr *reduction) {
  return mf_layout_count(&reduction->operands[0]->layout) / mf_layout_count(&reduction->layout);
}

/* A few terms are best summed in registers. But vectors then lie across them, which is slow to load if the
 * terms are neighbours in memory. */
static bool should_spell_out(const mf_expr *reduction, int term_size) {
  const mf_layout *kept = &reduction->layout, *all = &reduction->operands[0]->layout;
  int64_t neighbours = 1;
  for (int axis = kept->rank - 1; axis >= 0 && kept->shape[axis] == 1; axis--) neighbours *= all->shape[axis];
  return term_count(reduction) <= MOST_TERMS && neighbours <= MOST_NEIGHBOURS &&
         term_count(reduction) * term_size < MOST_EXPRS_IN_LOOP && mf_layout_count(kept) >= LEAST_SPELT_OUT;
}

static void study_reductions(lowering *l) {
  MF_EACH (item, &l->exprs->all) {
    const mf_expr *x = *item;
    placement *place = &l->places[x->id];
    int64_t size = x->kind != MF_EXPR_VIEW;
    for (int i = 0; i < x->operand_count; i++) size += l->places[x->operands[i]->id].size;
    if (x->kind == MF_EXPR_VIEW && mf_layout_repeats(&x->layout)) size = 1; /* that is read back */
    if (x->kind == MF_EXPR_REDUCE) {
      placement *terms = &l->places[x->operands[0]->id];
      terms->is_reduced = true;
      place->is_spelt_out = should_spell_out(x, terms->size);
      size = place->is_spelt_out ? size * term_count(x) : 1;
    }
    place->size = (int)mf_min(size, MOST_EXPRS_IN_LOOP);
  }
}

static bool needs_fold(const lowering *l, const mf_expr *x) {
  return x->kind == MF_EXPR_REDUCE && !l->places[x->id].is_spelt_out;
}

/* ---- What is stored ---- */

static bool is_computed(const mf_expr *x) { return x->kind != MF_EXPR_VIEW && x->operand_count > 0; }

/* A join of inputs and numbers, as padding is, would only be a copy. */
static bool is_read_in_place(const mf_expr *join, const usage *used) {
  for (int i = 0; i < join->operand_count; i++) {
    const mf_expr *part = join->operands[i];
    while (part->kind == MF_EXPR_VIEW) part = part->operands[0];
    if (part->operand_count > 0) return false;
  }
  return !used->is_table && !used->repeated && mf_layout_count(&join->layout) >= LEAST_JOIN;
}

/* One step with a number or a statistic, such as x - mean, costs less to do again than to store. That holds
 * if x is in memory anyway, as it is where a reduction reads it too. */
static bool is_cheap_to_repeat(const lowering *l, const mf_expr *x) {
  if (x->kind != MF_EXPR_ELEMENTS) return false;
  if (x->opcode != MF_DO_ADD && x->opcode != MF_DO_SUB && x->opcode != MF_DO_MUL) return false;
  const mf_expr *large = x->operands[0], *small = x->operands[1];
  return small->kind == MF_EXPR_VIEW && mf_layout_repeats(&small->layout) &&
         (l->places[large->id].is_reduced || (large->opcode == MF_DO_LOAD && large->type == MF_FLOAT32));
}

static bool must_be_stored(const lowering *l, const mf_expr *x, const usage *used) {
  if (x->kind == MF_EXPR_JOIN) return !is_read_in_place(x, used);
  if (needs_fold(l, x)) return true;
  if (used->is_table) return x->kind != MF_EXPR_VIEW && x->opcode != MF_DO_LOAD;
  return is_computed(x) && ((used->loop == MANY_LOOPS && !is_cheap_to_repeat(l, x)) || used->repeated ||
                            (used->viewed && used->uses > 1));
}

static void add_use(usage *used, usage by) {
  used->loop = used->loop == NO_LOOP || used->loop == by.loop ? by.loop : MANY_LOOPS;
  used->uses += by.uses;
  used->viewed |= by.viewed;
  used->repeated |= by.repeated;
  used->is_table |= by.is_table;
}

/* Goes from the results back, so that it meets all uses of an expression before the expression. */
static bool choose_stores(lowering *l) {
  MF_VEC(int) sizes = {0}; /* of the loops, by number */
  if (!MF_PUSH(l->scratch, &sizes, 0)) return false;
  for (int id = 0; id < l->exprs->all.count; id++) l->places[id].used = (usage){0};
  for (int id = l->exprs->all.count - 1; id >= 0; id--) {
    const mf_expr *x = l->exprs->all.items[id];
    placement *place = &l->places[id];
    usage by = place->used;
    if (by.loop == NO_LOOP && !place->output) continue;
    place->stored |=
        place->output || must_be_stored(l, x, &by) ||
        (is_computed(x) && by.loop != MANY_LOOPS && sizes.items[by.loop]++ >= MOST_EXPRS_IN_LOOP);
    for (int i = 0; i < x->operand_count; i++) {
      if (place->stored && (i == 0 || x->kind == MF_EXPR_JOIN)) {
        by = (usage){.loop = sizes.count, .uses = 1};
        if (!MF_PUSH(l->scratch, &sizes, 0)) return false;
      }
      usage use = {.loop = by.loop,
                   .uses = 1,
                   .repeated = x->opcode == MF_DO_LOOK_UP,
                   .is_table = x->opcode == MF_DO_LOOK_UP && i == 1};
      if (x->kind == MF_EXPR_VIEW)
        use = (usage){by.loop, by.viewed ? by.uses : 1, .viewed = true, .is_table = by.is_table,
                      .repeated = by.repeated || mf_layout_repeats(&x->layout)};
      add_use(&l->places[x->operands[i]->id].used, use);
    }
  }
  return true;
}

/* ---- A loop's instructions ---- */

static int add_instruction(lowering *l, mf_instruction instruction) {
  return MF_PUSH(l->arena, &l->loop->code, instruction) ? l->loop->code.count - 1 : FAILED;
}

static bool compose(lowering *l, const mf_expr *x, const mf_layout *base, mf_layout *window) {
  if (mf_layout_compose(window, base, window, &l->split)) return true;
  l->obstacle = x;
  return false;
}

static bool is_read_back(const lowering *l, const mf_expr *x) {
  return l->places[x->id].stored && x != l->root;
}

/* Follows views down to what they are views of; NULL if the window cannot follow. */
static const mf_expr *beneath_views(lowering *l, const mf_expr *x, mf_layout *window) {
  for (; x->kind == MF_EXPR_VIEW && !is_read_back(l, x); x = x->operands[0])
    if (!compose(l, x, &x->layout, window)) return NULL;
  return x;
}

static int add_access(lowering *l, const mf_expr *x, mf_layout window) {
  mf_access access = {x->opcode == MF_DO_LOAD ? x->buffer : MF_NO_BUFFER, x->type, x->layout, 0, 0};
  if (is_read_back(l, x)) access = l->places[x->id].home;
  if (!compose(l, x, &access.layout, &window)) return FAILED;
  access.layout = window;
  return MF_PUSH(l->arena, &l->loop->accesses, access) ? l->loop->accesses.count - 1 : FAILED;
}

/* The table has one axis more than the loop: that along which the index runs. */
static int add_table(lowering *l, const mf_expr *table, mf_layout window) {
  const int last = window.rank++;
  window.shape[last] = table->layout.shape[table->layout.rank - 1];
  window.strides[last] = 1;
  window.offset *= window.shape[last];
  for (int axis = 0; axis < last; axis++) window.strides[axis] *= window.shape[last];
  table = beneath_views(l, table, &window);
  int number = table ? add_access(l, table, window) : FAILED;
  if (number == FAILED) return FAILED;
  mf_access *access = &l->loop->accesses.items[number];
  access->table_size = access->layout.shape[last];
  access->table_stride = access->layout.strides[last];
  access->layout.rank--;
  return number;
}

static int emit(lowering *l, const mf_expr *x, const mf_layout *window);

static int emit_arithmetic(lowering *l, const mf_expr *x, const mf_layout *window) {
  mf_instruction instruction = {x->opcode, .operand_count = x->operand_count, .bounds = x->bounds,
                                .function = x->function};
  if (x->opcode == MF_DO_LOOK_UP) {
    instruction.operand_count = 1;
    if ((instruction.access = add_table(l, x->operands[1], *window)) == FAILED) return FAILED;
  }
  for (int n = 0; n < instruction.operand_count; n++) {
    const int i = mf_operand_in_turn(x->opcode, n);
    if ((instruction.operands[i] = emit(l, x->operands[i], window)) == FAILED) return FAILED;
  }
  return add_instruction(l, instruction);
}

/* The part of a join that the window lies in. If it spans several, the loop has to be cut. */
static int emit_part(lowering *l, const mf_expr *join, const mf_layout *window) {
  mf_layout along = join->layout, places = *window;
  for (int axis = 0; axis < along.rank; axis++) along.strides[axis] = axis == join->axis;
  if (!compose(l, join, &along, &places)) return FAILED;
  int moving = FAILED; /* the axis of the loop that goes along the join */
  l->obstacle = join;
  l->split = (mf_split){0};
  for (int axis = 0; axis < places.rank; axis++) {
    if (places.shape[axis] == 1 || places.strides[axis] == 0) continue;
    if (moving != FAILED || places.strides[axis] != 1) return FAILED;
    moving = axis;
  }
  mf_expr *const *part = join->operands;
  int64_t begin = 0;
  for (; begin + (*part)->layout.shape[join->axis] <= places.offset; part++)
    begin += (*part)->layout.shape[join->axis];
  const int64_t left = begin + (*part)->layout.shape[join->axis] - places.offset;
  if (moving != FAILED && places.shape[moving] > left) {
    l->cut.axis = moving;
    l->cut.at = left;
    return FAILED;
  }
  mf_layout in_part = mf_layout_dense(along.rank, (*part)->layout.shape);
  in_part.shape[join->axis] = along.shape[join->axis];
  in_part.offset = -begin * in_part.strides[join->axis];
  mf_layout *moved = mf_arena_copy(l->scratch, window, 1, sizeof *window);
  l->obstacle = NULL;
  return moved && compose(l, join, &in_part, moved) ? emit(l, *part, moved) : FAILED;
}

/* The window on the operand of a reduction that gives its n-th term. */
static const mf_layout *window_of_term(lowering *l, const mf_expr *reduction, const mf_layout *window,
                                       int64_t n) {
  const mf_layout *all = &reduction->operands[0]->layout;
  mf_layout term = mf_layout_dense(all->rank, all->shape);
  for (int axis = term.rank - 1; axis >= 0; axis--) {
    if (reduction->layout.shape[axis] > 1) continue;
    term.offset += n % term.shape[axis] * term.strides[axis];
    n /= term.shape[axis];
    term.shape[axis] = 1;
  }
  mf_layout *moved = mf_arena_copy(l->scratch, window, 1, sizeof *window);
  return moved && compose(l, reduction, &term, moved) ? moved : NULL;
}

static int emit_terms(lowering *l, const mf_expr *reduction, const mf_layout *window) {
  int total = FAILED;
  for (int64_t n = 0; n < term_count(reduction); n++) {
    const mf_layout *moved = window_of_term(l, reduction, window, n);
    const int term = moved ? emit(l, reduction->operands[0], moved) : FAILED;
    if (term == FAILED) return FAILED;
    total = n == 0
                ? term
                : add_instruction(
                      l, (mf_instruction){reduction->opcode, {total, term}, 2, .bounds = reduction->bounds});
    if (total == FAILED) return FAILED;
  }
  return total;
}

static int emit_anew(lowering *l, const mf_expr *x, const mf_layout *window) {
  const bool is_read = is_read_back(l, x);
  if (!is_read && x->kind == MF_EXPR_JOIN) return emit_part(l, x, window);
  if (!is_read && x->kind == MF_EXPR_REDUCE) return emit_terms(l, x, window);
  if (!is_read && is_computed(x)) return emit_arithmetic(l, x, window);
  mf_instruction source = {.opcode = is_read ? MF_DO_LOAD : x->opcode, .bounds = x->bounds};
  if (source.opcode != MF_DO_NUMBER && (source.access = add_access(l, x, *window)) == FAILED) return FAILED;
  return add_instruction(l, source);
}

/* The instruction that gives, at each index of the loop, the element of `x` that the window names. */
static int emit(lowering *l, const mf_expr *x, const mf_layout *window) {
  if (x->kind == MF_EXPR_VIEW) {
    mf_layout *moved = mf_arena_copy(l->scratch, window, 1, sizeof *window);
    if (!moved || !(x = beneath_views(l, x, moved))) return FAILED;
    window = moved;
  }
  MF_EACH (earlier, &l->emitted)
    if (earlier->expr == x && mf_layout_same_places(earlier->window, window)) return earlier->instruction;
  int instruction = emit_anew(l, x, window);
  return MF_PUSH(l->scratch, &l->emitted, (emitted){x, window, instruction}) ? instruction : FAILED;
}

/* ---- Loops ---- */

static void keep_range(mf_layout *layout, int axis, int64_t first, int64_t count) {
  layout->offset += first * layout->strides[axis];
  layout->shape[axis] = count;
}

/* A loop over those elements of `value` that the window has, which go to `target`. */
static bool add_loop_over(lowering *l, const mf_expr *value, mf_layout window, mf_access target,
                          mf_opcode fold) {
  for (;;) {
    mf_loop loop = {.fold = fold};
    l->loop = &loop;
    l->emitted.count = 0;
    l->obstacle = NULL;
    l->cut.at = 0;
    bool done = MF_PUSH(l->arena, &loop.accesses, target) && emit(l, value, &window) != FAILED;
    l->loop = NULL;
    if (done) return MF_PUSH(l->arena, &l->program->loops, loop);
    if (l->cut.at) {
      const int axis = l->cut.axis;
      const int64_t at = l->cut.at, rest = window.shape[axis] - at;
      mf_layout first = window;
      mf_access first_target = target;
      first.shape[axis] = first_target.layout.shape[axis] = at;
      if (fold || l->cuts_left-- <= 0 || !add_loop_over(l, value, first, first_target, fold)) return false;
      keep_range(&window, axis, at, rest);
      keep_range(&target.layout, axis, at, rest);
      continue;
    }
    /* The last axis is kept for a lookup's index, which cannot be split. */
    if (!l->obstacle || !l->split.inner || l->split.axis == window.rank || window.rank >= MF_LAYOUT_AXES - 1)
      return false;
    mf_layout_split(&window, l->split.axis, l->split.inner);
    mf_layout_split(&target.layout, l->split.axis, l->split.inner);
  }
}

static bool add_loop(lowering *l, const mf_expr *value, mf_access target, mf_opcode fold) {
  const mf_layout window = mf_layout_dense(value->layout.rank, value->layout.shape);
  memcpy(target.layout.shape, window.shape, sizeof window.shape);
  l->cuts_left = MOST_CUTS;
  return add_loop_over(l, value, window, target, fold);
}

static bool add_loops(lowering *l, const mf_expr *x) {
  mf_access target = l->places[x->id].home;
  l->root = x;
  if (needs_fold(l, x)) {
    for (int axis = 0; axis < x->layout.rank; axis++)
      if (x->layout.shape[axis] == 1) target.layout.strides[axis] = 0;
    return add_loop(l, x->operands[0], target, x->opcode);
  }
  if (x->kind != MF_EXPR_JOIN) return add_loop(l, x, target, MF_DO_NONE);
  for (int i = 0; i < x->operand_count; i++) {
    if (!add_loop(l, x->operands[i], target, MF_DO_NONE)) return false;
    target.layout.offset += x->operands[i]->layout.shape[x->axis] * target.layout.strides[x->axis];
  }
  return true;
}

static bool lower_all(lowering *l) {
  mf_program *program = l->program;
  program->loops.count = program->temporaries.count = 0;
  l->obstacle = NULL;
  if (!choose_stores(l)) return false;
  MF_EACH (x, &l->exprs->all) {
    placement *place = &l->places[(*x)->id];
    if (!place->stored) continue;
    if (!place->output) {
      place->home = (mf_access){program->port_count + program->temporaries.count, MF_FLOAT32,
                                mf_layout_dense((*x)->layout.rank, (*x)->layout.shape), 0, 0};
      if (!MF_PUSH(l->arena, &program->temporaries, (mf_temporary){.count = mf_layout_count(&(*x)->layout)}))
        return false;
    }
    if (!add_loops(l, *x)) return false;
  }
  return true;
}

/* ---- Outputs ---- */

/* The expression whose loops will write an output, and in *layout where they write. An expression can be kept
 * in the output only if that is dense, since others must be able to read it back through any view. */
static mf_expr *output_writer(const lowering *l, const mf_program_output *output, mf_expr *const *earlier,
                              int count, mf_layout *layout) {
  mf_expr *x = output->value;
  *layout = mf_layout_of(output->tensor);
  bool can_keep = mf_layout_is_dense(layout);
  if (can_keep && x->kind == MF_EXPR_VIEW && mf_layout_is_dense(&x->layout) &&
      mf_layout_count(&x->layout) == mf_layout_count(&x->operands[0]->layout))
    x = x->operands[0]; /* a Reshape */
  can_keep &= x->operand_count > 0 && !needs_fold(l, x);
  for (int i = 0; i < count; i++) can_keep &= earlier[i] != x;
  if (!can_keep) return mf_expr_copy(output->value);
  *layout = mf_layout_dense(x->layout.rank, x->layout.shape);
  return x;
}

bool mf_lower(mf_program *program, mf_arena *arena, const mf_exprs *exprs, const mf_program_output *outputs,
              int output_count) {
  lowering l = {.program = program, .arena = arena, .scratch = exprs->arena, .exprs = exprs};
  mf_expr **writers = MF_NEW(l.scratch, mf_expr *, output_count);
  l.places = MF_NEW(l.scratch, placement, exprs->all.count + output_count);
  if (!writers || !l.places) return false;
  study_reductions(&l);
  for (int i = 0; i < output_count; i++) {
    if (!outputs[i].tensor) continue;
    mf_access home = {program->port_count - output_count + i, outputs[i].tensor->type, {0}, 0, 0};
    if (!outputs[i].value || !(writers[i] = output_writer(&l, &outputs[i], writers, i, &home.layout)))
      return false;
    l.places[writers[i]->id].output = i + 1;
    l.places[writers[i]->id].home = home;
  }
  /* Any view of a stored expression composes and needs no cut, so each failure is mended by storing one more.
   */
  while (!lower_all(&l)) {
    if (!l.obstacle || l.places[l.obstacle->id].stored) return false;
    l.places[l.obstacle->id].stored = true;
  }
  return true;
}
