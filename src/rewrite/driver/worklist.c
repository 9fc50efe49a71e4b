#include "rewrite/driver/worklist.h"

#include <string.h>

typedef struct mf_op_kind {
  mf_op_log log;
  int bit;
} op_kind;

static op_kind *kind_named(mf_worklist *list, const char *op_type) {
  void **slot = mf_map_slot(&list->by_op, list->arena, op_type, strlen(op_type));
  if (!slot || *slot) return slot ? *slot : NULL;
  op_kind *kind = MF_NEW(list->arena, op_kind, 1);
  if (!kind || !MF_PUSH(list->arena, &list->logs, &kind->log)) return NULL;
  kind->bit = list->logs.count % 128;
  return *slot = kind;
}

static op_kind *kind_of(mf_worklist *list, const mf_node *node) {
  while (list->kinds.count <= node->id)
    if (!MF_PUSH(list->arena, &list->kinds, NULL)) return NULL;
  op_kind **kind = &list->kinds.items[node->id];
  return *kind ? *kind : (*kind = kind_named(list, node->op_type));
}

/* Notes that the node is queued in this round. */
static bool is_queued_already(mf_worklist *list, const mf_node *node) {
  void **slot = mf_map_slot(&list->wide_nodes, list->arena, &node->id, sizeof node->id);
  if (!slot || (!*slot && !(*slot = MF_NEW(list->arena, int64_t, 1)))) return false;
  int64_t *round = *slot, before = *round;
  *round = list->round;
  return before == list->round;
}

void mf_worklist_add(mf_worklist *list, mf_node *node) {
  enum { WIDE = 64 };
  op_kind *kind = kind_of(list, node);
  /* An edit to each of its inputs queues a wide node, and each visit costs its width. */
  bool is_wide = kind && node->input_count > WIDE;
  if (is_wide && is_queued_already(list, node)) return;
  if (!kind || !MF_PUSH(list->arena, &kind->log.nodes, node) || !MF_PUSH(list->arena, &list->all.nodes, node))
    return;
  if (mf_node_has_flag(node, MF_OP_VIEW)) (void)MF_PUSH(list->arena, &list->views.nodes, node);
  if (is_wide) memset(kind->log.feeders, 0xff, sizeof kind->log.feeders);
  for (int i = 0; !is_wide && i < node->input_count; i++) {
    const mf_value *input = node->inputs[i].value;
    const op_kind *feeder = input && input->producer ? kind_of(list, input->producer) : NULL;
    if (feeder) kind->log.feeders[feeder->bit / 64] |= (uint64_t)1 << feeder->bit % 64;
  }
}

static void add_graph(mf_worklist *list, const mf_graph *graph) {
  MF_EACH_NODE (node, graph) {
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) add_graph(list, inner);
    mf_worklist_add(list, node);
  }
}

void mf_worklist_fill(mf_worklist *list, const mf_model *model, bool with_definitions) {
  list->round++;
  list->all.nodes.count = list->views.nodes.count = 0;
  MF_EACH (log, &list->logs) **log = (mf_op_log){.nodes = {(*log)->nodes.items, 0, (*log)->nodes.capacity}};
  add_graph(list, model->graph);
  MF_EACH (function, &model->functions)
    if (!(*function)->removed && (with_definitions || !mf_is_definition_body((*function)->body)))
      add_graph(list, (*function)->body);
}

/* ---- Subscriptions ---- */

typedef struct {
  mf_worklist *list;
  mf_subscription *subscription;
  bool *seen; /* by term id */
} subscriber;

static void follow(subscriber *s, mf_op_log *log) {
  MF_EACH (cursor, &s->subscription->cursors)
    if (cursor->log == log) return;
  (void)MF_PUSH(s->list->arena, &s->subscription->cursors, (mf_cursor){log, 0});
}

static void follow_op(subscriber *s, const char *op_type) {
  op_kind *kind = kind_named(s->list, op_type);
  if (kind) follow(s, &kind->log);
}

/* A variable can be the result of anything; but behind a view it would match no node at all. */
static void follow_roots(subscriber *s, const mf_term *term, bool is_behind_view) {
  if (term->kind == MF_TERM_OP) {
    follow_op(s, term->name);
  } else if (!term->count) {
    if (!is_behind_view) follow(s, &s->list->all);
  } else if (!s->seen[term->id]) {
    s->seen[term->id] = true;
    if (term->kind == MF_TERM_VIEW || term->kind == MF_TERM_JOIN) follow(s, &s->list->views);
    if (term->kind == MF_TERM_ELEMENTWISE || (term->kind == MF_TERM_VIEW && mf_term_view_steps(term)))
      follow(s, &s->list->all);
    if (term->kind == MF_TERM_JOIN) follow_op(s, "Concat");
    int branches = term->kind == MF_TERM_EITHER ? 2 : term->kind != MF_TERM_JOIN;
    for (int i = 0; i < branches; i++)
      follow_roots(s, term->args[i], is_behind_view || term->kind == MF_TERM_VIEW);
  }
}

/* Notes each op that every match has, with the op that reads it, if that is certain too. */
static void require_ops(subscriber *s, const mf_term *term, const op_kind *reader) {
  if (term->kind == MF_TERM_OUTPUT || term->kind == MF_TERM_SHAPED || term->kind == MF_TERM_VIEW)
    require_ops(s, term->args[0], term->kind == MF_TERM_VIEW ? NULL : reader);
  for (int i = 0; term->kind == MF_TERM_JOIN && i < term->count; i++) require_ops(s, term->args[i], NULL);
  if (term->kind == MF_TERM_ELEMENTWISE) require_ops(s, term->args[0], NULL);
  if (term->kind == MF_TERM_GUARD) require_ops(s, term->args[0], reader);
  const op_kind *kind =
      term->kind == MF_TERM_OP && !s->seen[term->id] ? kind_named(s->list, term->name) : NULL;
  if (!kind) return;
  s->seen[term->id] = true;
  mf_prerequisite needed = {reader ? &reader->log : &kind->log, reader ? kind->bit : -1};
  (void)MF_PUSH(s->list->arena, &s->subscription->prerequisites, needed);
  for (int i = 0; i < term->count; i++) require_ops(s, term->args[i], kind);
}

void mf_worklist_subscribe(mf_worklist *list, const mf_rule *rule, mf_subscription *subscription) {
  subscriber s = {list, subscription, MF_NEW(list->arena, bool, rule->pattern.id_limit)};
  if (!s.seen || !rule->pattern.count) return;
  follow_roots(&s, rule->pattern.items[0], false);
  require_ops(&s, rule->pattern.items[0], NULL);
}

void mf_subscription_rewind(mf_subscription *subscription) {
  MF_EACH (cursor, &subscription->cursors) cursor->next = 0;
}

bool mf_subscription_may_match(const mf_subscription *subscription) {
  MF_EACH (needed, &subscription->prerequisites)
    if (needed->feeder < 0 ? !needed->log->nodes.count
                           : !(needed->log->feeders[needed->feeder / 64] >> needed->feeder % 64 & 1))
      return false;
  return true;
}
