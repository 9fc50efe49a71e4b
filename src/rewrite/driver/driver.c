/* The order in which rules run.
 *
 * Within a stage, a rule runs only when those before it have nothing left to do, and meets nodes last first,
 * so the longest match wins. An edit queues the nodes next to it. It can also enable a match further away, so
 * a stage ends only after a sweep over all nodes has changed nothing. */
#include "base/cancel.h"
#include "moonfuse/support.h"
#include "ops/infer/infer.h"
#include "ops/infer/size_guard.h"
#include "rewrite/driver/guard_hints.h"
#include "rewrite/driver/pass.h"
#include "rewrite/driver/run.h"

#include <string.h>

/* Honest rules stay far below these, since each rewrite leaves less to do. */
enum { REWRITES_PER_NODE = 8, SPARE_REWRITES = 5000, NEW_NODES_PER_NODE = 48, SPARE_NODES = 200000 };

typedef enum { REFUSAL, MISSING_ASSUMPTION } remark;

/* A rule may meet a node many times, but the report says each thing once. */
static bool is_first_remark(mf_run *run, remark kind) {
  int key[] = {kind, (int)(run->current - run->rules.items), run->match.root->id};
  void **slot = mf_map_slot(&run->remarks, &run->arena, key, sizeof key);
  if (!slot || *slot) return false;
  *slot = run;
  return true;
}

static void count_refusal(mf_run *run) {
  if (!run->application.why || !is_first_remark(run, REFUSAL)) return;
  mf_rule_outcome *outcome = &run->current->outcome;
  bool is_rejected = run->fate == MF_WAS_REJECTED;
  outcome->misfits += is_rejected && run->application.is_misfit;
  mf_report_refusal(run->report, outcome, is_rejected, run->application.why, mf_node_label(run->match.root));
}

static void note_assumption(mf_run *run, const char *label) {
  if (!is_first_remark(run, MISSING_ASSUMPTION)) return;
  const mf_rule_outcome *outcome = &run->current->outcome;
  const char *text = mf_arena_printf(&run->scratch, "rule %s would apply with --assume %s", outcome->name,
                                     run->application.not_granted);
  if (text)
    mf_report_add(run->report, &run->report->notes, (mf_finding){outcome->file, outcome->line, .text = text},
                  label);
}

static void keep_unbuilt(mf_run *run) {
  const mf_node *root = run->match.root;
  MF_EACH (known, &run->current->unbuilt)
    if (known->root == root) return;
  const char *why = mf_arena_string(&run->arena, run->application.unbuilt);
  if (why)
    (void)MF_PUSH(&run->arena, &run->current->unbuilt,
                  (mf_unbuilt){root, mf_node_label(root), why, run->application.unbuilt_line});
}

/* Returns true to end the search at this node. A declined match lets it go on to other ways of matching. */
static bool on_match(mf_match *match, void *context) {
  mf_run *run = context;
  mf_active_rule *current = run->current;
  if (!current->author) current->author = mf_arena_string(&run->model->arena, current->rule->name);
  run->application.author = current->author;
  const char *label = mf_node_label(match->root); /* the commit hands an output's name over */
  const char *result = mf_node_output(match->root, 0) ? match->root->outputs[0]->name : NULL;
  run->fate = mf_match_apply(match, &run->application);
  if (match->status != MF_OK) return true;
  if (run->application.not_granted && !run->application.is_dry) note_assumption(run, label);
  if (run->application.unbuilt && !run->application.is_dry) keep_unbuilt(run);
  if (run->fate == MF_DECLINED) return false;
  if (run->fate != MF_APPLIED) {
    if (!run->application.is_dry) count_refusal(run);
    return true;
  }
  if (current == run->explained) mf_run_hear_match(run, label, result);
  if (run->application.is_dry) return true;
  mf_rule_outcome *outcome = &current->outcome;
  outcome->applied++;
  outcome->trusted += !run->application.was_checked;
  if (run->application.why)
    mf_report_add(run->report, &outcome->unreached,
                  (mf_finding){outcome->file, outcome->line, .text = run->application.why}, label);
  current->last_applied = ++run->rewrites;
  MF_EACH (node, &run->application.touched)
    if ((*node)->linked) mf_worklist_add(&run->worklist, *node);
  return true;
}

static bool was_busy_lately(const mf_run *run, const mf_active_rule *rule) {
  enum { LATELY = 64 };
  return rule == run->current || (rule->last_applied && rule->last_applied >= run->rewrites - LATELY);
}

static mf_status fail_endless(mf_run *run) {
  const char *names = "";
  int count = 0;
  MF_EACH (active, &run->rules) {
    if (!names || !was_busy_lately(run, active)) continue;
    names = mf_arena_printf(&run->arena, "%s%s%s (%s:%d)", names, count++ ? ", " : "", active->rule->name,
                            active->rule->file, active->rule->line);
  }
  return mf_fail(run->err, MF_ELIMIT, "rewriting does not end: after %d rewrites, %s: %s", run->rewrites,
                 count > 1 ? "these rules still undo each other or grow the graph"
                           : "this rule still matches what it makes",
                 names ? names : "?");
}

mf_status mf_run_try(mf_run *run, mf_active_rule *rule, mf_node *node) {
  if (run->options->cancel && atomic_load_explicit(run->options->cancel, memory_order_relaxed))
    return mf_fail(run->err, MF_ECANCELLED, "cancelled");
  if (!rule->rule->is_quiet && mf_is_definition_body(node->graph)) return MF_OK;
  run->current = rule;
  run->fate = MF_DECLINED;
  run->match.missed = rule == run->explained || run->surveyed_op ? mf_run_hear_miss : NULL;
  mf_arena_reset(&run->scratch);
  MF_TRY(mf_match_search(&run->match, rule->rule, node));
  bool is_endless = run->rewrites > run->most_rewrites || run->model->nodes.count > run->most_nodes;
  return is_endless ? fail_endless(run) : MF_OK;
}

/* Tries the rule at each node that was queued since its last turn, last first. */
static mf_status drain(mf_run *run, mf_active_rule *rule) {
  if (rule != run->explained && !mf_subscription_may_match(&rule->subscription)) return MF_OK;
  MF_EACH (cursor, &rule->subscription.cursors) {
    const mf_nodes *log = &cursor->log->nodes;
    int from = cursor->next;
    cursor->next = log->count;
    run->worklist.round++;
    for (int at = log->count - 1; at >= from; at--) {
      mf_node *node = log->items[at];
      if (node->linked && (rule == run->explained || mf_match_is_possible(rule->rule, node)))
        MF_TRY(mf_run_try(run, rule, node));
    }
  }
  return MF_OK;
}

/* Runs the rules from `first` up to `end` until none of them matches. The first sweep starts at `fresh`,
 * since the rules before it are known not to match. */
static mf_status settle(mf_run *run, mf_active_rule *first, mf_active_rule *fresh, mf_active_rule *end) {
  bool has_patterns = false;
  for (const mf_active_rule *rule = first; rule < end; rule++) has_patterns |= !rule->rule->pass;
  for (int swept = -1; has_patterns && swept != run->rewrites;) {
    swept = run->rewrites;
    mf_worklist_fill(&run->worklist, run->model, first->rule->stage == MF_STAGE_FINISH);
    for (mf_active_rule *rule = first; rule < end; rule++) mf_subscription_rewind(&rule->subscription);
    for (mf_active_rule *rule = fresh; rule < end;) {
      int before = run->rewrites;
      MF_TRY(drain(run, rule));
      rule = run->rewrites == before ? rule + 1 : first;
    }
    if (run->arena.failed) return mf_fail_memory(run->err);
    fresh = first;
  }
  return MF_OK;
}

static void set_limits(mf_run *run) {
  int64_t size = mf_model_node_count(run->model);
  run->most_rewrites = run->rewrites + REWRITES_PER_NODE * size + SPARE_REWRITES;
  run->most_nodes = run->model->nodes.count + NEW_NODES_PER_NODE * size + SPARE_NODES;
}

static mf_status run_pass(mf_run *run, mf_active_rule *active) {
  mf_pass_run pass = {.options = run->options, .report = run->report, .outcome = &active->outcome};
  active->has_run = true;
  /* There is no telling which sizes a pass looks at. */
  bool is_paused = mf_reliance_is_open(&run->reliance);
  MF_TRY(mf_reliance_pause(&run->reliance, run->err));
  MF_TRY(active->rule->pass(active->rule, run->model, &pass, run->err));
  if (is_paused) MF_TRY(mf_reliance_start(&run->reliance, run->err));
  mf_pass_count(&pass);
  run->rewrites += pass.edits;
  if (!pass.edits) return MF_OK;
  mf_model_drop_idle_functions(run->model);
  set_limits(run);
  return MF_OK;
}

/* A pass runs once, when the rules before it have settled. */
static mf_status run_stage(mf_run *run, mf_stage stage) {
  mf_active_rule *first = run->rules.items, *all_end = first + run->rules.count;
  while (first < all_end && first->rule->stage < stage) first++;
  mf_active_rule *end = first, *fresh = first;
  bool is_settled = true;
  for (; end < all_end && end->rule->stage == stage; end++) {
    if (!end->rule->pass) is_settled = false;
    if (!end->rule->pass || end->has_run) continue;
    if (!is_settled) MF_TRY(settle(run, first, fresh, end));
    int before = run->rewrites, opset = mf_graph_opset(run->model->graph, "");
    MF_TRY(run_pass(run, end));
    is_settled = run->rewrites == before && opset == mf_graph_opset(run->model->graph, "");
    fresh = is_settled && !end->rule->is_users ? end : first; /* a user's may have changed what Lua holds */
  }
  return is_settled ? MF_OK : settle(run, first, fresh, end);
}

/* Runs a stage, and cleans up after it. */
static mf_status run_and_clean_once(mf_run *run, mf_stage stage, bool *again) {
  *again = false;
  int before = run->rewrites;
  bool was_open = mf_reliance_is_open(&run->reliance);
  MF_TRY(run_stage(run, stage));
  if (stage < MF_STAGE_CLEANUP || run->rewrites == before) return MF_OK;
  /* Folded constants and inlined bodies tell inference more than it knew. */
  if (stage == MF_STAGE_CLEANUP) MF_TRY(mf_infer_model(run->model, run->err));
  before = run->rewrites;
  MF_TRY(run_stage(run, MF_STAGE_CLEANUP));
  /* The stage may find more now: the clean-up has removed what stood in a fusion's way, or a fusion has
   * relied on the hints, so that the clean-up may use them too. */
  bool is_worth_repeating =
      stage == MF_STAGE_RAISE || stage == MF_STAGE_ABSORB || (was_open && run->reliance.is_relied_on);
  *again = is_worth_repeating && run->rewrites != before;
  return MF_OK;
}

static mf_status run_and_clean(mf_run *run, mf_stage stage) {
  for (bool again = true; again;) MF_TRY(run_and_clean_once(run, stage, &again));
  return MF_OK;
}

/* Rules that fuse see the sizes that the hints give. The clean-up sees only proved sizes, until a fusion has
 * relied on the hints. */
static mf_status choose_facts(mf_run *run, mf_stage stage) {
  bool has_unstaged = run->rules.count && run->rules.items[0].rule->stage == MF_STAGE_NONE;
  switch (stage) {
  case MF_STAGE_NONE: return has_unstaged ? mf_reliance_start(&run->reliance, run->err) : MF_OK;
  case MF_STAGE_LOWER: return mf_reliance_renew(&run->reliance, run->err);
  case MF_STAGE_CLEANUP: return mf_reliance_pause(&run->reliance, run->err);
  default: return MF_OK;
  }
}

static mf_status run_stages(mf_run *run) {
  int seen_by_unstaged = 0; /* the count of rewrites when the rules without a stage last settled */
  for (mf_stage stage = MF_STAGE_NONE; stage < MF_STAGE_COUNT; stage++) {
    (void)mf_monitor_report(run->options->monitor, "Rewriting", stage, MF_STAGE_COUNT);
    set_limits(run);
    MF_TRY(choose_facts(run, stage));
    if (run->explained && run->explained->rule->stage >= stage) MF_TRY(mf_run_probe(run));
    MF_TRY(run_and_clean(run, stage));
    MF_TRY(mf_run_survey(run, stage));
    if (stage == MF_STAGE_CLEANUP) MF_TRY(mf_reliance_start(&run->reliance, run->err));
    if (stage > MF_STAGE_NONE && stage < MF_STAGE_LOWER && run->rewrites != seen_by_unstaged)
      MF_TRY(run_stage(run, MF_STAGE_NONE));
    seen_by_unstaged = run->rewrites;
  }
  if (!mf_reliance_is_open(&run->reliance)) return MF_OK;
  /* Nothing needed the hints. What was put off for their sake may be possible with the proved sizes. */
  MF_TRY(mf_reliance_pause(&run->reliance, run->err));
  MF_TRY(run_stage(run, MF_STAGE_CLEANUP));
  return run_and_clean(run, MF_STAGE_FINISH);
}

/* Leaves the model with proved facts, and with a guard if it needs one, even after a failure. */
static mf_status end_reliance(mf_run *run, mf_status status) {
  if (!run->reliance.is_relied_on) return mf_forget_hints_after(run->model, status, run->err);
  mf_status guarded =
      mf_guard_hints(run->model, &run->guarded_sizes, status == MF_OK ? run->err : &(mf_error){0});
  return status == MF_OK ? guarded : status;
}

static void activate(mf_run *run, const mf_rules *rules) {
  mf_arena *strings = &run->report->arena;
  for (mf_stage stage = MF_STAGE_NONE; stage < MF_STAGE_COUNT; stage++)
    MF_EACH (it, rules) {
      const mf_rule *rule = *it;
      if (rule->stage != stage) continue;
      mf_active_rule active = {rule, .outcome = {mf_arena_string(strings, rule->name),
                                                 mf_arena_string(strings, rule->file), .line = rule->line}};
      mf_worklist_subscribe(&run->worklist, rule, &active.subscription);
      (void)MF_PUSH(&run->arena, &run->rules, active);
    }
  MF_EACH (active, &run->rules)
    if (run->options->explain && strcmp(active->rule->name, run->options->explain) == 0)
      run->explained = active;
}

static void finish_report(mf_run *run) {
  if (run->explained) mf_run_report_misses(run);
  MF_EACH (active, &run->rules) {
    mf_rule_outcome *outcome = &active->outcome;
    MF_EACH (it, &active->unbuilt)
      if (it->root->taken_by != active->author) /* or else another way of matching there was built */
        mf_report_add(run->report, &outcome->unbuilt, (mf_finding){outcome->file, it->line, .text = it->why},
                      it->label);
    if (!active->rule->is_quiet || active == run->explained || outcome->applied || outcome->rejected ||
        outcome->unchecked)
      (void)MF_PUSH(&run->report->arena, &run->report->rules, *outcome);
  }
  if (run->guarded_sizes)
    (void)MF_PUSH(&run->report->arena, &run->report->rules,
                  (mf_rule_outcome){.name = MF_SIZE_GUARD, .file = "", .applied = run->guarded_sizes});
  run->report->nodes_after = mf_model_node_count(run->model);
}

/* A misspelt name would silently grant nothing. */
static mf_status check_granted(const mf_rules *rules, const char *name, mf_error *err) {
  mf_suggestion nearest = {.typed = name};
  for (const char *const *known = mf_standard_assumptions; *known; known++) {
    if (strcmp(*known, name) == 0) return MF_OK;
    mf_suggestion_offer(&nearest, *known);
  }
  MF_EACH (rule, rules)
    MF_EACH (known, &(*rule)->assumes) {
      if (strcmp(*known, name) == 0) return MF_OK;
      mf_suggestion_offer(&nearest, *known);
    }
  return mf_fail(err, MF_EINVAL, "no rule assumes \"%s\"%s", name, mf_suggestion_text(&nearest).text);
}

mf_status mf_drive(mf_model *model, const mf_rules *rules, const mf_driver_options *options,
                   mf_rewrite_report *report, mf_error *err) {
  for (int i = 0; i < options->assume.count; i++) MF_TRY(check_granted(rules, options->assume.items[i], err));
  mf_run run = {.model = model, .options = options, .report = report, .err = err};
  run.worklist.arena = run.cache.arena = &run.arena;
  run.reliance = (mf_reliance){.model = model, .arena = &run.arena};
  run.application = (mf_application){.cache = &run.cache, .reliance = &run.reliance, .options = options};
  run.match = (mf_match){&run.arena, &run.scratch, err, .found = on_match, .context = &run};
  report->nodes_before = mf_model_node_count(model);
  activate(&run, rules);
  mf_status status = run.arena.failed || report->arena.failed ? mf_fail_memory(err) : run_stages(&run);
  mf_model_drop_idle_functions(model);
  status = end_reliance(&run, status);
  if (status == MF_OK) finish_report(&run);
  /* Whatever else went wrong may follow from this: a size that became unknown can make a rule fail. */
  if (run.arena.failed || run.scratch.failed || report->arena.failed || model->arena.failed)
    status = mf_fail_memory(err);
  mf_arena_free(&run.arena);
  mf_arena_free(&run.scratch);
  return status;
}
