/* The numerical check of one rewrite: the matched nodes and their replacement, run on the same inputs.
 *
 * From the outside in:
 * - check.c cuts out a *region* (region.c), and looks its key (key.c) up among the remembered verdicts;
 * - relations.c and mentions.c find out which axes may shrink, and sizes.c gives them sizes;
 * - search.c runs a *series* of trials (series.c, lengths.c, precision.c), and after a failure more series at
 *   sizes nearer the model's; weights.c then tries the model's own weights;
 * - runner.c runs one *trial*: it makes inputs (inputs.c), evaluates both sides (run.c) and compares them
 *   (compare.c). */
#pragma once

#include "ir/edit.h"
#include "moonfuse/engine.h"
#include "sample/assumption.h"

typedef enum { MF_PASSED, MF_REJECTED, MF_UNCHECKED } mf_verdict;

typedef struct {
  /* The matched nodes, in running order. The nodes that compute their shape operands are not among them. */
  const mf_nodes *matched;
  /* Not committed yet. Its nodes are inferred; they may read any value of the graph, matched ones too, and
   * may compute shapes from values far outside the match. Its replacements are the pairs to compare. */
  const mf_edit *edit;
  /* Values whose contents a condition relied on: computed from their producers, never sampled. */
  const mf_values *relied_on;
  double tolerance; /* the error that the rule allows itself, relative to an output's magnitude; or 0 */
  const mf_assumptions *assumed; /* their values are sampled within them, and never computed; or NULL */
  mf_runtime *runtime;           /* runs the ops that have no evaluator; or NULL */
} mf_proposal;

typedef struct {
  mf_verdict verdict;
  /* The counterexample, or why the rewrite is unchecked. If it passed: what the check could not reach, or
   * NULL. It lasts until the next check. */
  const char *why;
  bool is_misfit; /* the replacement refuses the inputs, or gives another type or shape */
} mf_check_result;

typedef struct mf_checker mf_checker; /* remembers verdicts by structure, across models */

mf_checker *mf_checker_new(void);
void mf_checker_free(mf_checker *checker);
mf_status mf_check(mf_checker *checker, const mf_proposal *proposal, mf_check_result *out, mf_error *err);
