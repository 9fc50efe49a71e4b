/* Fitting a notation to shapes: which size each name has. */
#include "analysis/view/notation.h"
#include "base/names.h"

#include <string.h>

const mf_dim *mf_named_size_find(const mf_named_sizes *named, const char *name) {
  for (int i = named->count; i--;)
    if (mf_same_name(named->items[i].name, name)) return &named->items[i].size;
  return NULL;
}

static int leading_optional(const mf_side *side) {
  int count = 0;
  while (count < side->count && side->groups[count].optional) count++;
  return side->ellipsis > 0 ? 0 : count;
}

bool mf_fit_start(mf_fit *fit, const mf_notation *notation, mf_sizes *sizes, const mf_named_sizes *named,
                  int rank) {
  const mf_side *from = &notation->from;
  if (rank < from->count - leading_optional(from) || (rank > from->count && from->ellipsis < 0)) return false;
  fit->notation = notation;
  fit->sizes = sizes;
  fit->ellipsis_rank = rank > from->count ? rank - from->count : 0;
  memset(fit->known, 0, sizeof fit->known);
  for (int i = 0; i < notation->name_count; i++) {
    const mf_dim *size = mf_named_size_find(named, notation->names[i]);
    fit->known[i] = size || notation->numbers[i] >= 0;
    fit->size[i] = size ? *size : mf_dim_of(notation->numbers[i]);
  }
  return true;
}

int mf_fit_rank(const mf_fit *fit, const mf_side *side) { return side->count + fit->ellipsis_rank; }

mf_group mf_fit_axis(const mf_fit *fit, const mf_side *side, int axis) {
  if (side->ellipsis < 0 || axis < side->ellipsis) return side->groups[axis];
  if (axis >= side->ellipsis + fit->ellipsis_rank) return side->groups[axis - fit->ellipsis_rank];
  return (mf_group){.count = 1, .names = {(unsigned char)(MF_NOTATION_NAMES + axis - side->ellipsis)}};
}

mf_axis_factor mf_fit_factor(const mf_fit *fit, const mf_side *side, int name) {
  for (int axis = 0;; axis++) {
    mf_group group = mf_fit_axis(fit, side, axis);
    mf_dim inner = mf_dim_of(1);
    for (int i = group.count; i--;) {
      if (group.names[i] == name) return (mf_axis_factor){axis, fit->size[name], inner};
      inner = mf_dim_mul(fit->sizes, inner, fit->size[group.names[i]]);
    }
  }
}

mf_facts mf_facts_stacked(const mf_facts *part, int64_t count, mf_dim *dims) {
  if (part->rank < 0 || part->rank == MF_MAX_RANK) return (mf_facts){.rank = -1};
  dims[0] = mf_dim_of(count);
  for (int axis = 0; axis < part->rank; axis++) dims[axis + 1] = part->dims[axis];
  return (mf_facts){.type = part->type, .rank = part->rank + 1, .dims = dims};
}

static mf_answer solve_sum(mf_fit *fit, const mf_group *group, mf_dim size, bool *learnt) {
  int open = -1;
  for (int i = 0; i < group->count; i++) {
    int name = group->names[i];
    if (fit->known[name])
      size = mf_dim_sub(fit->sizes, size, fit->size[name]);
    else if (open >= 0)
      return MF_UNKNOWN;
    else
      open = name;
  }
  if (open < 0) return mf_dim_is(size, 0) ? MF_YES : MF_NO;
  if (!mf_dim_at_least(fit->sizes, size, 0) || mf_dim_is(size, 0)) return MF_NO;
  fit->size[open] = size;
  *learnt = fit->known[open] = true;
  return MF_YES;
}

static mf_answer solve_axis(mf_fit *fit, const mf_group *group, mf_dim size, bool settle, bool *learnt) {
  if (group->optional && mf_dim_is(size, 1)) return MF_YES;
  if (group->is_sum) return solve_sum(fit, group, size, learnt);
  mf_dim product = mf_dim_of(1);
  int open = -1, open_count = 0;
  for (int i = 0; i < group->count; i++) {
    int name = group->names[i];
    if (fit->known[name])
      product = mf_dim_mul(fit->sizes, product, fit->size[name]);
    else
      open = name, open_count++;
  }
  if (!open_count) return mf_dim_equal(product, size) ? MF_YES : MF_NO;
  if (open_count > 1 || (group->optional && !settle)) return MF_UNKNOWN;
  if (mf_dim_is(product, 1))
    fit->size[open] = size;
  else if (!mf_dim_divide(fit->sizes, size, product, &fit->size[open]))
    return MF_NO;
  *learnt = fit->known[open] = true;
  return MF_YES;
}

static mf_answer solve_side(mf_fit *fit, const mf_side *side, const mf_facts *facts, bool settle,
                            bool *learnt) {
  int absent = mf_fit_rank(fit, side) - facts->rank;
  if (facts->rank < 0 || absent < 0 || absent > leading_optional(side)) return MF_NO;
  mf_answer answer = MF_YES;
  for (int axis = 0; axis < facts->rank && answer != MF_NO; axis++) {
    mf_group group = mf_fit_axis(fit, side, axis + absent);
    mf_answer found = solve_axis(fit, &group, facts->dims[axis], settle, learnt);
    if (found != MF_YES) answer = found;
  }
  return answer;
}

mf_answer mf_fit_solve(mf_fit *fit, const mf_facts *from, const mf_facts *to, bool settle) {
  for (;;) {
    bool learnt = false;
    mf_answer left = from ? solve_side(fit, &fit->notation->from, from, settle, &learnt) : MF_YES;
    mf_answer right = to && left != MF_NO ? solve_side(fit, &fit->notation->to, to, settle, &learnt) : left;
    if (right == MF_NO || (left == MF_YES && right == MF_YES)) return right;
    if (!learnt) return MF_UNKNOWN;
  }
}

bool mf_fit_export(const mf_fit *fit, mf_arena *arena, mf_named_sizes *named) {
  for (int i = 0; i < fit->notation->name_count; i++) {
    const char *name = fit->notation->names[i];
    bool is_new = fit->known[i] && fit->notation->numbers[i] < 0 && strcmp(name, "_") != 0 &&
                  !mf_named_size_find(named, name);
    if (is_new && !MF_PUSH(arena, named, (mf_named_size){name, fit->size[i]})) return false;
  }
  return true;
}
