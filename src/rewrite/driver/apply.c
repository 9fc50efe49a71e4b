/* The steps from a match to a changed graph. Any of them may decline; none before the commit leaves a trace.
 */
#include "rewrite/driver/apply.h"

#include "ops/infer/infer.h"
#include "ops/infer/size_guard.h"
#include "rewrite/driver/doubled_work.h"
#include "rewrite/match/twin.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  mf_match *m;
  mf_application *application;
  mf_builder builder;
  mf_nodes matched; /* each once, in running order */
  mf_fate fate;
} attempt;

/* A miss after the whole pattern has matched. The later the step that declines, the nearer it is. */
enum { AT_CONDITION = MF_NEARNESS_LEVELS, AT_BUILD, AT_COMMIT };
#define DECLINE(m, place, step, ...) ((void)MF_MISS(m, place, NULL, step, __VA_ARGS__), MF_OK)

static int by_running_order(const void *left, const void *right) {
  const mf_node *a = *(mf_node *const *)left, *b = *(mf_node *const *)right;
  return a->graph != b->graph ? mf_graph_depth(a->graph) - mf_graph_depth(b->graph)
                              : (a->order > b->order) - (a->order < b->order);
}

static void list_matched(attempt *a) {
  int64_t mark = mf_model_new_mark(a->m->root->graph->model);
  MF_EACH (node, &a->m->nodes) {
    if ((*node)->mark != mark) (void)MF_PUSH(a->m->scratch, &a->matched, *node);
    (*node)->mark = mark;
  }
  if (a->matched.count)
    qsort((void *)a->matched.items, (size_t)a->matched.count, sizeof(mf_node *), by_running_order);
}

/* Shape nodes would keep the values inside the match alive, so they get their sizes from elsewhere. */
static mf_status redirect_shape_readers(attempt *a) {
  mf_edit *edit = &a->builder.edit;
  MF_EACH (node, &a->matched)
    for (int i = 0; i < (*node)->output_count; i++) {
      const mf_value *inside = (*node)->outputs[i];
      if (!inside || mf_edit_replaces(edit, inside)) continue;
      MF_EACH_USE (use, inside) {
        if (!mf_node_reads_only_sizes(use->node) || use->graph != edit->graph) continue;
        mf_value *old = use->node->outputs[0], *with;
        mf_status status = mf_build_sizes(&a->builder, old->facts.elements, (int)mf_facts_count(&old->facts),
                                          old->facts.rank, &with);
        if (status == MF_EUNSUPPORTED) continue;
        MF_TRY(status);
        int count = edit->replacements.count;
        if (!mf_edit_replace(edit, old, with)) return mf_fail_memory(a->m->err);
        if (mf_edit_makes_cycle(edit)) edit->replacements.count = count;
      }
    }
  return MF_OK;
}

/* ---- The steps ---- */

static mf_status refuse(attempt *a, mf_fate fate, const char *why) {
  a->fate = fate;
  a->application->why = mf_arena_string(a->m->scratch, why);
  return DECLINE(a->m, a->m->rule, AT_COMMIT, "the rewrite %s: %s",
                 fate == MF_WAS_REJECTED ? "was rejected" : "could not be checked", why);
}

static mf_status refuse_misfit(attempt *a, const char *why) {
  a->application->is_misfit = true;
  return refuse(a, MF_WAS_REJECTED, why);
}

static mf_status check(attempt *a) {
  mf_match *m = a->m;
  MF_EACH (pair, &a->builder.edit.replacements)
    if (mf_facts_conflict(&pair->old->facts, &pair->with->facts)) {
      const char *why = mf_arena_printf(m->scratch, "the replacement gives %s in place of %s",
                                        mf_facts_text(m->scratch, &pair->with->facts),
                                        mf_facts_text(m->scratch, &pair->old->facts));
      return why ? refuse_misfit(a, why) : mf_fail_memory(m->err);
    }
  mf_checker *checker = a->application->options->checker;
  if (!checker || m->rule->is_trusted) return MF_OK;
  mf_proposal proposal = {&a->matched,        &a->builder.edit, &m->relied_on,
                          m->rule->tolerance, &m->assumed,      a->application->options->runtime};
  mf_check_result result;
  MF_TRY(mf_check(checker, &proposal, &result, m->err));
  if (result.verdict == MF_UNCHECKED && m->rule->is_trusted_if_unchecked) return MF_OK;
  a->application->is_misfit = result.is_misfit;
  if (result.verdict != MF_PASSED)
    return refuse(a, result.verdict == MF_REJECTED ? MF_WAS_REJECTED : MF_WAS_UNCHECKED, result.why);
  a->application->was_checked = true;
  a->application->why = result.why;
  return MF_OK;
}

/* The first of the match's assumptions that the user has not granted, or NULL. */
static const char *not_granted(const attempt *a) {
  const mf_driver_options *options = a->application->options;
  MF_EACH (assumption, &a->m->assumed) {
    bool is_granted = options->assumes_all;
    for (int i = 0; i < options->assume.count; i++)
      is_granted |= mf_assumption_implies(options->assume.items[i], assumption->name);
    if (!is_granted) return assumption->name;
  }
  return NULL;
}

/* The readers' facts came from the old value's, which may say more than inference can of the new. */
static void hand_over_facts(const mf_replacement *pair) {
  mf_facts *facts = &pair->with->facts;
  if (!mf_value_is_pending(pair->with) || facts->constant) return;
  if (!facts->type) facts->type = pair->old->facts.type;
  if (pair->old->facts.rank < 0) return;
  facts->rank = pair->old->facts.rank;
  facts->dims = pair->old->facts.dims;
  if (pair->old->facts.elements) facts->elements = pair->old->facts.elements;
}

/* Tidying up is not worth a guard on the inputs' sizes, so it may use the hints only once a fusion has. What
 * a rule has worked out from a value's contents may rest on sizes that are not in its match. */
static bool may_use_sizes(attempt *a) {
  mf_reliance *reliance = a->application->reliance;
  if (!mf_reliance_is_open(reliance)) return true;
  if (!a->m->relied_on.count && mf_reliance_is_avoided(reliance, &a->matched, &a->builder.edit)) return true;
  const mf_rule *rule = a->m->rule; /* the library's quiet ones turn internal ops back into plain ones */
  bool only_tidies = rule->stage == MF_STAGE_CLEANUP || (rule->stage == MF_STAGE_FINISH && !rule->is_quiet);
  return reliance->is_relied_on = !only_tidies;
}

/* Of a node that the commit has added, to keep an output's name. */
static mf_status infer_copy(attempt *a, mf_node *copy) {
  mf_reliance *reliance = a->application->reliance;
  if (mf_reliance_is_open(reliance)) mf_reliance_copy(reliance, copy->outputs[0], copy->inputs[0].value);
  return mf_infer_node(copy, a->m->err);
}

static mf_status commit(attempt *a) {
  mf_match *m = a->m;
  mf_nodes *touched = &a->application->touched;
  MF_TRY(redirect_shape_readers(a));
  mf_node **twins = mf_edit_find_twins(&a->builder.edit);
  if (!twins) return mf_fail_memory(m->err);
  mf_edit edit = mf_edit_with_twins(&a->builder.edit, twins, false);
  if (mf_edit_makes_cycle(&edit))
    return DECLINE(m, m->rule, AT_COMMIT, "the graph would depend on its own result");
  if (!may_use_sizes(a)) return DECLINE(m, m->rule, AT_COMMIT, "it needs sizes to be equal that only may be");
  MF_EACH (pair, &edit.replacements) {
    hand_over_facts(pair);
    MF_EACH_USE (use, pair->old)
      if (use->node) (void)MF_PUSH(m->scratch, touched, use->node);
  }
  int built = edit.nodes.count;
  MF_EACH (assumption, &m->assumed)
    if (!mf_assumption_record(assumption)) return mf_fail_memory(m->err);
  MF_TRY(mf_edit_commit(&edit, m->err));
  a->fate = MF_APPLIED;
  for (int i = 0; i < edit.nodes.count; i++) {
    if (i >= built) MF_TRY(infer_copy(a, edit.nodes.items[i]));
    (void)MF_PUSH(m->scratch, touched, edit.nodes.items[i]);
  }
  return MF_OK;
}

/* Nothing reads what would be replaced, and the node stays for its other outputs: it would match forever. */
static bool is_moot(const mf_edit *edit, const mf_node *root) {
  MF_EACH (replacement, &edit->replacements)
    if (replacement->old->use_count) return false;
  return !mf_node_is_unread(root);
}

static mf_status decline_idle(mf_match *m) {
  m->is_idle = true;
  (void)MF_MISS(m, m->rule, NULL, AT_CONDITION, "the replacement is what the graph already has");
  m->is_idle = false;
  return MF_OK;
}

static mf_status replace(attempt *a, const mf_terms *terms) {
  mf_match *m = a->m;
  mf_builder *b = &a->builder;
  mf_value **news = MF_NEW(m->scratch, mf_value *, terms->count);
  if (!news) return mf_fail_memory(m->err);
  mf_status status = mf_build(b, terms, m->results.items, news);
  const mf_term *place = b->blamed ? b->blamed : m->rule->pattern.items[0];
  if (status == MF_EUNSUPPORTED) {
    if (m->rule->is_users) a->application->unbuilt = mf_arena_string(m->scratch, m->err->message);
    a->application->unbuilt_line = strcmp(place->file, m->rule->file) == 0 ? place->line : m->rule->line;
    return DECLINE(m, place, AT_BUILD, "cannot build the replacement: %s", m->err->message);
  }
  if (status == MF_EINVAL) {
    mf_error_prefix(m->err, "the replacement is not valid at line %d", place->line);
    return refuse_misfit(a, m->err->message);
  }
  MF_TRY(status);
  for (int i = 0; i < terms->count; i++) {
    mf_value *old = m->results.items[i];
    if (old && old != news[i] && (!old->producer || old->graph != b->edit.graph))
      return DECLINE(m, m->rule, AT_BUILD, "result %d is not computed in this graph", i + 1);
    if (old && !mf_edit_replace(&b->edit, old, news[i])) return mf_fail_memory(m->err);
  }

  mf_node **twins = mf_edit_find_twins(&b->edit);
  if (!twins) return mf_fail_memory(m->err);
  mf_edit net = mf_edit_with_twins(&b->edit, twins, true);
  if (mf_edit_is_empty(&net) || is_moot(&net, m->root)) return decline_idle(m);
  if (mf_edit_makes_cycle(&b->edit))
    return DECLINE(m, m->rule, AT_COMMIT, "the graph would depend on its own result");
  list_matched(a);
  const mf_node *doubled = mf_doubled_work(&b->edit, twins, &a->matched, &m->results);
  if (doubled)
    return DECLINE(m, m->rule, AT_COMMIT,
                   "something else reads a value inside the match, so its %s would be computed twice",
                   doubled->op_type);
  if ((a->application->not_granted = not_granted(a)))
    return DECLINE(m, m->rule, AT_COMMIT, "it needs --assume %s", a->application->not_granted);
  if (a->application->is_dry) {
    a->fate = MF_APPLIED;
    return MF_OK;
  }
  MF_TRY(check(a));
  return a->fate == MF_DECLINED ? commit(a) : MF_OK;
}

static mf_status run_steps(attempt *a) {
  mf_match *m = a->m;
  const mf_rule *rule = m->rule;
  mf_advice advice = {.replacement = rule->replacement};
  MF_EACH (node, &m->nodes)
    if (mf_is_size_guard(*node)) return DECLINE(m, rule, AT_CONDITION, "it guards the inputs' sizes");
  m->relied_on.count = m->assumed.count = 0;
  if (rule->consult) MF_TRY(rule->consult(rule, m, &advice, m->err));
  if (advice.objection) return DECLINE(m, &advice, AT_CONDITION, "%s", advice.objection);
  if (advice.replacement.count) return replace(a, &advice.replacement);
  if (!a->application->is_dry) MF_TRY(mf_edit_remove(&a->builder.edit, m->root, m->err));
  a->fate = MF_APPLIED;
  return MF_OK;
}

mf_fate mf_match_apply(mf_match *m, mf_application *application) {
  mf_graph *graph = m->root->graph;
  mf_edit edit = {.graph = graph, .scratch = m->scratch, .author = application->author};
  attempt a = {.m = m,
               .application = application,
               .builder = {.edit = edit, .match = m, .cache = application->cache, .err = m->err}};
  application->touched = (mf_nodes){0};
  application->why = application->not_granted = application->unbuilt = NULL;
  application->was_checked = application->is_misfit = false;
  mf_import_count imports = mf_graph_count_imports(graph);
  m->status = run_steps(&a);
  if (m->status == MF_OK && (m->scratch->failed || graph->model->arena.failed))
    m->status = mf_fail_memory(m->err);
  if (m->status == MF_EINVAL) {
    m->err->status = MF_ERULE;
    m->status = mf_error_prefix(m->err, "%s:%d: rule %s", m->rule->file, m->rule->line, m->rule->name);
  }
  if (a.fate != MF_APPLIED || application->is_dry) mf_graph_drop_imports_after(graph, imports);
  return a.fate;
}
