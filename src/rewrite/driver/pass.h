/* One run of a pass, and the numerical checks that it asks for. */
#pragma once

#include "rewrite/driver/driver.h"

struct mf_pass_run {
  const mf_driver_options *options;
  mf_rewrite_report *report;
  mf_rule_outcome *outcome;
  int edits;       /* all that the pass made */
  int changes;     /* those that did more than add a node or a constant, and that no check has covered */
  int checked;     /* the checks that passed */
  bool has_checks; /* it asked for one */
};

/* Whether two values of one graph are equal. Each is computed from the last values that both come from. A
 * value of a node that is not linked may be `old`. With checks off, out->verdict is MF_PASSED. */
mf_status mf_pass_check(mf_pass_run *pass, mf_arena *scratch, mf_value *old, mf_value *with,
                        mf_check_result *out, mf_error *err);
/* Counts an edit that was left out for this result of its check. */
void mf_pass_refuse(mf_pass_run *pass, mf_check_result result, const mf_value *old);
/* An unlinked copy of the node, with the meaning that its op had at that opset. NULL without memory. */
mf_node *mf_node_copy_at_opset(const mf_node *node, int opset, mf_arena *scratch);
/* Adds the pass's edits to its outcome. */
void mf_pass_count(const mf_pass_run *pass);
