/* Why rules did not match: the nearest miss at each node, for the rule being explained and for the ops that a
 * rule expects to leave none of. */
#include "rewrite/driver/run.h"
#include "rewrite/match/describe.h"

#include <stdlib.h>
#include <string.h>

typedef struct mf_near_miss {
  const mf_node *root;
  const char *result; /* the name of its first output, which passes to whatever replaces it */
  mf_miss miss;
  const char *label; /* of miss.node */
  /* The nearest miss with no chain passed over. A view that fails falls back on matching no nodes; where that
   * leads only to a rewrite that changes nothing, the failure is the news. */
  struct mf_near_miss *direct;
  bool is_idle;
  bool was_applied;
  mf_nodes once_matched; /* before other rules ran */
} near_miss;

static near_miss *record_of(mf_run *run, mf_miss_table *table, const mf_node *node) {
  void **slot = mf_map_slot(&table->by_id, &run->arena, &node->id, sizeof node->id);
  if (!slot || *slot) return slot ? *slot : NULL;
  near_miss *record = MF_NEW(&run->arena, near_miss, 1);
  if (!record || !MF_PUSH(&run->arena, &table->all, record)) return NULL;
  record->root = node;
  record->result = mf_node_output(node, 0) ? node->outputs[0]->name : NULL;
  record->label = mf_node_label(node);
  return *slot = record;
}

static void keep_nearer(mf_run *run, near_miss *record, const mf_miss *miss) {
  if (!record || miss->progress <= record->miss.progress) return;
  const char *text = mf_arena_string(&run->arena, miss->text),
             *file = mf_arena_string(&run->arena, miss->file);
  if (!text || !file) return;
  record->miss = *miss;
  record->miss.text = text;
  record->miss.file = file;
  record->label = mf_node_label(miss->node);
}

static bool is_whole(const mf_nodes *nodes) {
  MF_EACH (node, nodes)
    if (!(*node)->linked) return false;
  return true;
}

static void hear_real_miss(mf_run *run, const mf_match *match, const mf_miss *miss) {
  near_miss *record = record_of(run, &run->by_root, match->root);
  if (!record) return;
  /* The rule has had its turn at these nodes, so whoever takes them later is not to blame. */
  if (is_whole(&record->once_matched)) record->once_matched.count = 0;
  if (miss->progress > record->miss.progress) record->is_idle = match->is_idle;
  keep_nearer(run, record, miss);
  if (match->passed_chains || match->is_idle) return;
  if (!record->direct) record->direct = MF_NEW(&run->arena, near_miss, 1);
  keep_nearer(run, record->direct, miss);
}

void mf_run_hear_miss(mf_match *match, const mf_miss *miss, void *context) {
  mf_run *run = context;
  if (!run->surveyed_op) {
    match->nearest = miss->progress;
    bool is_own_work = match->root->made_by && match->root->made_by == run->explained->author;
    if (!run->application.is_dry && !is_own_work) hear_real_miss(run, match, miss);
    return;
  }
  MF_EACH (node, &match->nodes)
    if (strcmp((*node)->op_type, run->surveyed_op) == 0) {
      match->nearest = miss->progress;
      keep_nearer(run, record_of(run, &run->by_expected, *node), miss);
    }
}

void mf_run_hear_match(mf_run *run, const char *root_label, const char *result) {
  const mf_match *match = &run->match;
  near_miss *record = record_of(run, &run->by_root, match->root);
  if (!record) return;
  if (run->application.is_dry) {
    record->once_matched = match->nodes;
    record->once_matched.items =
        mf_arena_copy(&run->arena, match->nodes.items, (size_t)match->nodes.count, sizeof(mf_node *));
    return;
  }
  record->was_applied = true;
  record->result = result;
  const char *sizes = mf_describe_sizes(&run->scratch, &match->sizes, NULL);
  mf_finding finding = {match->rule->file, match->rule->line, .text = *sizes ? sizes + 1 : sizes};
  mf_report_add(run->report, &run->explained->outcome.matches, finding, root_label);
}

static mf_status try_everywhere(mf_run *run, mf_active_rule *rule) {
  MF_EACH (cursor, &rule->subscription.cursors)
    for (int i = 0; i < cursor->log->nodes.count; i++)
      if (cursor->log->nodes.items[i]->linked) MF_TRY(mf_run_try(run, rule, cursor->log->nodes.items[i]));
  return MF_OK;
}

mf_status mf_run_probe(mf_run *run) {
  mf_worklist_fill(&run->worklist, run->model, false);
  run->application.is_dry = true;
  mf_status status = try_everywhere(run, run->explained);
  run->application.is_dry = false;
  return status;
}

typedef struct {
  mf_active_rule *rule;
  mf_nodes leftovers;
} hope;

static bool expects(const mf_active_rule *active, mf_stage stage, const mf_node *node) {
  return active->rule->stage == stage && active->rule->expects &&
         (!node || strcmp(active->rule->expects, node->op_type) == 0);
}

static void note_leftover(mf_run *run, const mf_rule *rule, const mf_node *node) {
  const near_miss *record = mf_map_get(&run->by_expected.by_id, &node->id, sizeof node->id);
  const mf_miss *miss = record && record->miss.progress ? &record->miss : NULL;
  const char *text = mf_arena_printf(&run->arena, "%s: %s", rule->expects_heading,
                                     miss ? miss->text : rule->expects_otherwise);
  mf_finding finding = {miss ? miss->file : rule->file, miss ? miss->line : rule->line, .text = text};
  if (text) mf_report_add(run->report, &run->report->notes, finding, mf_node_label(node));
}

/* Lists the nodes that the rule expected to leave none of, and hears how near it comes to each. */
static mf_status find_leftovers(mf_run *run, mf_active_rule *active, mf_stage stage, mf_nodes *out) {
  MF_EACH (node, &run->worklist.all.nodes) {
    bool is_left = (*node)->linked && expects(active, stage, *node) && !mf_is_definition_body((*node)->graph);
    if (is_left) MF_TRY(active->rule->is_expected(active->rule, *node, &is_left, run->err));
    if (is_left) (void)MF_PUSH(&run->arena, out, *node);
  }
  if (!out->count) return MF_OK;
  run->surveyed_op = active->rule->expects;
  mf_status status = try_everywhere(run, active);
  run->surveyed_op = NULL;
  return status;
}

mf_status mf_run_survey(mf_run *run, mf_stage stage) {
  MF_VEC(hope) hopes = {0};
  MF_EACH (active, &run->rules)
    if (expects(active, stage, NULL)) (void)MF_PUSH(&run->arena, &hopes, (hope){.rule = active});
  if (!hopes.count) return MF_OK;
  mf_worklist_fill(&run->worklist, run->model, false);
  MF_EACH (it, &hopes) MF_TRY(find_leftovers(run, it->rule, stage, &it->leftovers));
  mf_map noted = {0}; /* several rules may expect one node */
  MF_EACH (it, &hopes)
    MF_EACH (node, &it->leftovers) {
      void **slot = mf_map_slot(&noted, &run->arena, &(*node)->id, sizeof(*node)->id);
      if (!slot || *slot) continue;
      *slot = *node;
      note_leftover(run, it->rule->rule, *node);
    }
  return MF_OK;
}

static int nearest_first(const void *left, const void *right) {
  const near_miss *a = *(near_miss *const *)left, *b = *(near_miss *const *)right;
  if (a->miss.progress != b->miss.progress) return a->miss.progress < b->miss.progress ? 1 : -1;
  return (a->miss.node ? a->miss.node->id : 0) - (b->miss.node ? b->miss.node->id : 0);
}

/* A match that another rule spoilt is nearer than any other miss. */
static void note_theft(mf_run *run, near_miss *record) {
  enum { NEAREST = 1 << 20 };
  const mf_rule *rule = run->explained->rule;
  MF_EACH (it, &record->once_matched) {
    const mf_node *node = *it;
    if (!node->taken_by || strcmp(node->taken_by, rule->name) == 0) continue;
    const char *text =
        mf_arena_printf(&run->arena, "it would have matched, but rule %s ran earlier and took this %s",
                        node->taken_by, node->op_type);
    if (text) keep_nearer(run, record, &(mf_miss){NEAREST, rule->file, rule->line, node, text});
    return;
  }
}

/* The rule was tried nowhere. */
static void note_no_start(mf_run *run) {
  const mf_term *root = run->explained->rule->pattern.items[0];
  const char *wanted = mf_describe_term(&run->scratch, root);
  mf_findings *misses = &run->explained->outcome.misses;
  MF_EACH (node, &run->model->nodes) {
    if (!(*node)->taken_by || strcmp((*node)->op_type, wanted) != 0 || (*node)->made_by) continue;
    const char *text =
        mf_arena_printf(&run->scratch, "rule %s ran earlier and took this %s", (*node)->taken_by, wanted);
    if (text)
      mf_report_add(run->report, misses, (mf_finding){root->file, root->line, .text = text},
                    mf_node_label(*node));
  }
  const char *text = mf_arena_printf(
      &run->scratch, "the pattern ends in %s, and the graph has none when the rule runs", wanted);
  if (text) mf_report_add(run->report, misses, (mf_finding){root->file, root->line, .text = text}, NULL);
}

/* A node that other rules replace before or after this one is no miss, if this one rewrote the same result.
 */
static void spread_successes(mf_run *run) {
  mf_map rewritten = {0};
  MF_EACH (it, &run->by_root.all) {
    const char *result = (*it)->was_applied ? (*it)->result : NULL;
    void **slot = result ? mf_map_slot(&rewritten, &run->arena, result, strlen(result)) : NULL;
    if (slot) *slot = *it;
  }
  MF_EACH (it, &run->by_root.all)
    if ((*it)->result && mf_map_get(&rewritten, (*it)->result, strlen((*it)->result)))
      (*it)->was_applied = true;
}

void mf_run_report_misses(mf_run *run) {
  const mf_rule *rule = run->explained->rule;
  mf_rule_outcome *outcome = &run->explained->outcome;
  if (!run->by_root.all.count && !rule->pass) note_no_start(run);
  if (!run->by_root.all.count || run->arena.failed) return;
  MF_EACH (it, &run->by_root.all) {
    near_miss *record = *it;
    if (record->is_idle && record->direct) {
      record->miss = record->direct->miss;
      record->label = record->direct->label;
    }
    note_theft(run, record);
  }
  spread_successes(run);
  qsort((void *)run->by_root.all.items, (size_t)run->by_root.all.count, sizeof(near_miss *), nearest_first);
  const mf_miss *previous = NULL;
  MF_EACH (it, &run->by_root.all) {
    const mf_miss *miss = &(*it)->miss;
    const char *taker = (*it)->root->taken_by;
    if ((*it)->was_applied || !miss->progress || (taker && strcmp(taker, rule->name) == 0)) continue;
    if (previous && previous->node == miss->node && strcmp(previous->text, miss->text) == 0) continue;
    previous = miss;
    mf_finding finding = {miss->file, miss->line, miss->text, .progress = miss->progress};
    mf_report_add(run->report, &outcome->misses, finding, (*it)->label);
  }
}
