/* Which nodes each rule has yet to look at.
 *
 * Each op type has a log of its nodes, and a rule has a cursor in the log of each op that its pattern can end
 * in. So queueing a node costs the same however many rules there are, and a rule that needs a pair of ops
 * which the graph lacks costs nothing per node. */
#pragma once

#include "rewrite/match/match.h"

typedef struct {
  mf_nodes nodes;
  uint64_t feeders[2]; /* a Bloom filter of the op types that feed these nodes */
} mf_op_log;

typedef struct {
  mf_arena *arena; /* a shortage of memory shows here */
  mf_map by_op;
  MF_VEC(mf_op_log *) logs;
  mf_op_log all, views;              /* of every op, and of the view ops */
  MF_VEC(struct mf_op_kind *) kinds; /* by node id, once looked up */
  mf_map wide_nodes;                 /* by id, the round in which each was last queued */
  int64_t round;                     /* to be raised whenever a cursor moves */
} mf_worklist;

typedef struct {
  mf_op_log *log;
  int next;
} mf_cursor;

typedef struct {
  const mf_op_log *log;
  int feeder; /* a bit of its filter, or -1 if any node will do */
} mf_prerequisite;

typedef struct {
  MF_VEC(mf_cursor) cursors;
  MF_VEC(mf_prerequisite) prerequisites;
} mf_subscription;

void mf_worklist_subscribe(mf_worklist *list, const mf_rule *rule, mf_subscription *subscription);
/* Starts afresh with every node that rules may rewrite. Rewind each subscription afterwards.
 * A rule would rewrite an `op.` definition's body into a call of itself, so only the library's rules go
 * there, last of all, to turn internal ops into plain ones. */
void mf_worklist_fill(mf_worklist *list, const mf_model *model, bool with_definitions);
void mf_subscription_rewind(mf_subscription *subscription);
void mf_worklist_add(mf_worklist *list, mf_node *node);
/* False if the rule cannot match anywhere. */
bool mf_subscription_may_match(const mf_subscription *subscription);
