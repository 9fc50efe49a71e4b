/* Whether a run of the rules relies on the model's hints (see ops/infer/infer.h).
 *
 * Rules see facts that assume the hints. Until a rewrite relies on them, the proved facts are kept alongside.
 * A rewrite does not rely on them if its values' sizes are, but for the names of symbols, the proved ones: it
 * would have been made in the same way without. */
#pragma once

#include "ir/edit.h"

/* Set `model` and `arena`, and zero the rest. A shortage of memory shows in the arena. */
typedef struct {
  mf_model *model;
  mf_arena *arena;
  MF_VEC(mf_facts) proved; /* by value id */
  bool is_relied_on;
} mf_reliance;

/* Has the model assume its hints, if it has any. */
mf_status mf_reliance_start(mf_reliance *reliance, mf_error *err);
/* Goes back to the proved facts, unless a rewrite has relied on the hints. */
mf_status mf_reliance_pause(mf_reliance *reliance, mf_error *err);

/* Takes in the hints of the nodes that rules have made since the start. */
mf_status mf_reliance_renew(mf_reliance *reliance, mf_error *err);

/* Whether the next rewrite could be the first to rely on the hints. */
static inline bool mf_reliance_is_open(const mf_reliance *reliance) {
  return reliance->model->assumes_hints && !reliance->is_relied_on;
}
/* Whether an edit that replaces the `matched` nodes can do without the hints. If so, the proved facts of its
 * new values are noted. */
bool mf_reliance_is_avoided(mf_reliance *reliance, const mf_nodes *matched, const mf_edit *edit);
/* Notes that a value is a copy of another. */
void mf_reliance_copy(mf_reliance *reliance, const mf_value *copy, const mf_value *original);
