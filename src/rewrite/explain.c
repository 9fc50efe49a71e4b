/* Why rules did not match: the nearest miss at each node, for the rule being explained and for the ops that a
 * rule expects to leave none of. */
#include "rewrite/describe.h"
#include "rewrite/run.h"

#include <stdlib.h>
#include <string.h>

typedef struct mf_near_miss {
  mf_miss miss;
  const char *label; /* of miss.node */
  bool was_applied;
  mf_nodes once_matched; /* before other rules ran */
} near_miss;

static near_miss *record_of(mf_run *run, mf_miss_table *table, const mf_node *node) {
  void **slot = mf_map_slot(&table->by_id, &run->arena, &node->id, sizeof node->id);
  if (!slot || *slot) return slot ? *slot : NULL;
  near_miss *record = MF_NEW(&run->arena, near_miss, 1);
  if (!record || !MF_PUSH(&run->arena, &table->all, record)) return NULL;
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

void mf_run_hear_miss(mf_match *match, const mf_miss *miss, void *context) {
  mf_run *run = context;
  if (!run->surveyed_op) {
    match->nearest = miss->progress;
    bool is_own_work = match->root->made_by && match->root->made_by == run->explained->author;
    if (!run->application.is_dry && !is_own_work)
      keep_nearer(run, record_of(run, &run->by_root, match->root), miss);
    return;
  }
  MF_EACH (node, &match->nodes)
    if (strcmp((*node)->op_type, run->surveyed_op) == 0) {
      match->nearest = miss->progress;
      keep_nearer(run, record_of(run, &run->by_expected, *node), miss);
    }
}

void mf_run_hear_match(mf_run *run, const char *root_label) {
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
  mf_worklist_fill(&run->worklist, run->model);
  run->application.is_dry = true;
  mf_status status = try_everywhere(run, run->explained);
  run->application.is_dry = false;
  return status;
}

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

mf_status mf_run_survey(mf_run *run, mf_stage stage) {
  MF_VEC(mf_active_rule *) hopeful = {0};
  MF_EACH (active, &run->rules)
    if (expects(active, stage, NULL)) (void)MF_PUSH(&run->arena, &hopeful, active);
  if (!hopeful.count) return MF_OK;
  mf_worklist_fill(&run->worklist, run->model);
  const mf_nodes *nodes = &run->worklist.all.nodes;
  MF_EACH (active, &hopeful) {
    bool any_left = false;
    MF_EACH (node, nodes) any_left = any_left || expects(*active, stage, *node);
    if (!any_left) continue;
    run->surveyed_op = (*active)->rule->expects;
    mf_status status = try_everywhere(run, *active);
    run->surveyed_op = NULL;
    MF_TRY(status);
  }
  MF_EACH (node, nodes)
    MF_EACH (active, &hopeful)
      if ((*node)->linked && expects(*active, stage, *node)) {
        note_leftover(run, (*active)->rule, *node);
        break;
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

void mf_run_report_misses(mf_run *run) {
  if (!run->by_root.all.count || run->arena.failed) return;
  /* Where the rule got as far as its own replacement, that is the reason. */
  bool was_refused = run->explained->outcome.rejected || run->explained->outcome.unchecked;
  MF_EACH (record, &run->by_root.all)
    if (!was_refused) note_theft(run, *record);
  qsort((void *)run->by_root.all.items, (size_t)run->by_root.all.count, sizeof(near_miss *), nearest_first);
  MF_EACH (it, &run->by_root.all) {
    const mf_miss *miss = &(*it)->miss;
    if ((*it)->was_applied || !miss->progress) continue;
    mf_finding finding = {miss->file, miss->line, miss->text, .progress = miss->progress};
    mf_report_add(run->report, &run->explained->outcome.misses, finding, (*it)->label);
  }
}
