/* Merging a loop that fills a temporary into the next, which reduces it. The exponentials of a softmax are
 * then summed while they are in registers, and not read back for that. */
#include "kernels/program/loop.h"

enum { NONE = -1, LEAST_COLUMNS = 128 };

/* The instruction that loads the buffer, if no other reads it and it goes through it in order. */
static int only_load(const mf_loop *loop, int buffer) {
  int found = NONE;
  for (int i = 0; i < loop->code.count; i++) {
    const mf_instruction *x = &loop->code.items[i];
    const mf_access *access = &loop->accesses.items[x->access];
    if (x->opcode == MF_DO_LOOK_UP && x->operands[0] == found)
      return NONE; /* it is needed before the chain runs */
    if (!mf_has_access(x->opcode) || access->buffer != buffer) continue;
    if (found != NONE || x->opcode != MF_DO_LOAD || !mf_layout_is_dense(&access->layout)) return NONE;
    found = i;
  }
  return found;
}

static int64_t columns_of(const mf_loop *loop) { return mf_loop_shape(loop)->shape[loop->column_axis]; }

static bool runs_along(const mf_loop *loop, int access) {
  return loop->strip_width == MF_STRIP_FLOATS &&
         loop->accesses.items[access].layout.strides[loop->column_axis] == 1;
}

/* Whether the maker would do its work as well in the reducer's strips. */
static bool have_like_strips(const mf_loop *maker, const mf_loop *reducer, int load) {
  return mf_layout_is_dense(mf_loop_shape(maker)) &&
         mf_layout_count(mf_loop_shape(maker)) == mf_layout_count(mf_loop_shape(reducer)) &&
         runs_along(maker, 0) && runs_along(reducer, reducer->code.items[load].access) &&
         columns_of(reducer) >= mf_min(columns_of(maker), LEAST_COLUMNS);
}

/* Adds the maker's sources, in the shape of the merged loop, and its instructions. */
static bool add_maker(mf_loop *merged, const mf_loop *maker, mf_arena *arena) {
  const mf_layout all = mf_layout_dense(mf_loop_shape(merged)->rank, mf_loop_shape(merged)->shape);
  const int shift = merged->accesses.count - 1;
  for (int i = 1; i < maker->accesses.count; i++) {
    mf_access access = maker->accesses.items[i];
    if (!mf_layout_compose(&all, &maker->accesses.items[i].layout, &access.layout, &(mf_split){0}) ||
        !MF_PUSH(arena, &merged->accesses, access))
      return false;
  }
  MF_EACH (made, &maker->code) {
    mf_instruction x = *made;
    if (mf_has_access(x.opcode)) x.access += shift;
    if (!MF_PUSH(arena, &merged->code, x)) return false;
  }
  return true;
}

/* Adds the reducer's instructions. Its load comes first, and names the place where the maker's result is
 * saved.
 */
static bool add_reducer(mf_loop *merged, const mf_loop *reducer, int load, mf_arena *arena) {
  const mf_instruction *code = reducer->code.items;
  const int place = merged->saved = merged->code.count, save = place + 1;
  if (!MF_PUSH(arena, &merged->code, code[load]) ||
      !MF_PUSH(arena, &merged->code,
               (mf_instruction){MF_DO_SAVE, {place - 1, place}, 2, .bounds = code[load].bounds}))
    return false;
  for (int i = 0; i < reducer->code.count; i++) {
    mf_instruction x = code[i];
    for (int n = 0; n < x.operand_count; n++)
      x.operands[n] = x.operands[n] == load ? save : save + x.operands[n] + (x.operands[n] < load);
    if (i != load && !MF_PUSH(arena, &merged->code, x)) return false;
  }
  return true;
}

bool mf_merge_loops(const mf_program *program, const mf_loop *maker, mf_loop *reducer, mf_arena *arena) {
  const int buffer = maker->accesses.items[0].buffer;
  if (buffer < program->port_count || maker->fold || !reducer->fold) return false;
  const int load = only_load(reducer, buffer);
  if (load == NONE || !have_like_strips(maker, reducer, load)) return false;
  mf_loop merged = *reducer;
  merged.code.items = NULL;
  merged.code.count = merged.code.capacity = 0;
  if (!add_maker(&merged, maker, arena) || !add_reducer(&merged, reducer, load, arena)) return false;
  *reducer = merged;
  return true;
}
