/* mf_suggest: ranks a rewritten model's regions by what a fusion could gain, and drafts a rule for each. */
#include "workbench/suggest/suggest.h"

#include "engine/json.h"
#include "engine/summary.h"
#include "workbench/draft/draft.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SHOWN = 8, MOST_TRIED = 16, OPS_IN_A_NAME = 3 };
static const double LEAST_SHARE = 0.002;

typedef struct {
  mf_model *original;
  mf_engine_options options;
  const char *target;
} request;

/* The candidates that have one kind and the same ops. */
typedef struct {
  const mf_candidate *first; /* the one that the rule is drafted from */
  mf_texts ops;
  int count;
  double seconds, bytes, gain;
  const char *name, *rule;
  int matches;
} suggestion;
typedef MF_VEC(suggestion *) suggestions;

/* ---- Ranking ---- */

static int best_first(const void *first, const void *second) {
  const suggestion *a = *(suggestion *const *)first, *b = *(suggestion *const *)second;
  double lead = a->gain != b->gain ? a->gain - b->gain : a->seconds - b->seconds;
  return (lead < 0) - (lead > 0);
}

static suggestions rank(mf_arena *arena, const mf_candidates *candidates) {
  suggestions all = {0};
  mf_map known = {0};
  MF_EACH (candidate, candidates) {
    mf_texts ops = {0};
    MF_EACH (node, &candidate->nodes) (void)MF_PUSH(arena, &ops, (*node)->op_type);
    const char *key = mf_format(arena, "%s %s", candidate->kind, mf_join(arena, &ops, " "));
    void **slot = mf_map_slot(&known, arena, key, strlen(key));
    if (slot && !*slot &&
        (*slot = mf_arena_copy(arena, &(suggestion){candidate, .ops = ops}, 1, sizeof(suggestion))))
      (void)MF_PUSH(arena, &all, *slot);
    if (arena->failed) return all;
    suggestion *group = *slot;
    if (candidate->gain > group->first->gain) group->first = candidate;
    group->count++;
    group->seconds += candidate->seconds;
    group->bytes += candidate->bytes;
    group->gain += candidate->gain;
  }
  if (all.count) qsort((void *)all.items, (size_t)all.count, sizeof(suggestion *), best_first);
  return all;
}

/* ---- Rules ---- */

/* "sigmoid_mul", after the region's first ops. */
static const char *name_for(mf_arena *arena, const suggestion *s, mf_map *taken) {
  mf_texts words = {0};
  MF_EACH (node, &s->first->nodes)
    if (words.count < OPS_IN_A_NAME &&
        (!mf_node_has_flag(*node, MF_OP_VIEW) || mf_node_kind(*node) == MF_KIND_EXPAND))
      (void)MF_PUSH(arena, &words, mf_snake_case(arena, (*node)->op_type));
  return mf_unique_name(arena, taken,
                        mf_format(arena, "fuse_%s", words.count ? mf_join(arena, &words, "_") : "views"));
}

static const char *camel_case(mf_arena *arena, const char *name) {
  char *out = MF_NEW(arena, char, strlen(name) + 1), *end = out;
  for (const char *c = name; out && *c; c++)
    if (*c != '_') *end++ = c == name || c[-1] == '_' ? (char)toupper((unsigned char)*c) : *c;
  return out ? out : "?";
}

/* How often the rule applies beside the user's own; 0 if it fails, or any rewrite of it is refused. */
static mf_status try_rule(const mf_model_trial *trial, const char *name, const char *text, int *matches,
                          mf_error *err) {
  const request *asked = trial->context;
  mf_engine_options options = asked->options;
  mf_rule_source *sources = MF_NEW(trial->arena, mf_rule_source, options.rule_count + 1);
  if (!sources) return mf_fail_memory(err);
  for (int i = 0; i < options.rule_count; i++) sources[i] = options.rules[i];
  sources[options.rule_count++] = (mf_rule_source){"the suggestion", text};
  options.rules = sources;
  options.log = NULL;
  mf_rewrite_settings settings = {asked->target, .runtime = trial->settings.runtime,
                                  .monitor.cancel = trial->settings.monitor.cancel};
  mf_result *result = NULL;
  mf_status status = mf_rewrite_copy(asked->original, &options, &settings, NULL, &result, err);
  const mf_rule_outcome *outcome = result ? mf_outcome_of(&((mf_whole_result *)result)->report, name) : NULL;
  *matches = outcome && !outcome->rejected && !outcome->unchecked ? outcome->applied : 0;
  mf_result_free(result);
  return status == MF_ENOMEM || status == MF_ECANCELLED ? status : MF_OK;
}

/* Leaves s->matches at 0 if no rule that works can be drafted. */
static mf_status draft_rule(const mf_model_trial *trial, suggestion *s, mf_error *err) {
  mf_arena *arena = trial->arena;
  mf_drafting draft = {arena, trial->models[0], .rule_name = s->name,
                       .op_name = camel_case(arena, s->name + strlen("fuse_"))};
  draft.op_name = mf_format(arena, "Fused%s", draft.op_name);
  MF_EACH (input, &s->first->inputs)
    if (!(*input)->facts.constant) (void)MF_PUSH(arena, &draft.from, *input);
  MF_EACH (result, &s->first->results) (void)MF_PUSH(arena, &draft.results, *result);
  const char *body = mf_draft_text(&draft, err);
  if (!body) return err->status == MF_ENOMEM ? MF_ENOMEM : MF_OK;
  /* The region was seen after all the other rules. Any earlier, the rule could take nodes that they need. */
  s->rule = mf_format(arena, "-- Suggested because %s.\nstage \"finish\"\n\n%s", s->first->advice, body);
  return try_rule(trial, s->name, s->rule, &s->matches, err);
}

/* ---- Showing ---- */

static void say_suggestion(FILE *out, mf_arena *arena, const suggestion *s, double total) {
  mf_say(out, MF_STYLE_BOLD, "%6.1f%% %6.1f%% %6d %10s  %s\n", 100 * s->gain / total,
         100 * s->seconds / total, s->count, mf_bytes_text(s->bytes).text, mf_join(arena, &s->ops, " "));
  mf_say(out, MF_STYLE_DIM, "%35s%s: %s\n", "", s->name, s->first->advice);
}

static json_t *suggestion_json(const suggestion *s, double total) {
  json_t *ops = json_array();
  MF_EACH (op, &s->ops) ops = mf_json_append(ops, mf_json_string(*op));
  return json_pack("{so si sf sI sf ss ss ss si so}", "ops", ops, "count", s->count, "share",
                   s->seconds / total, "bytes", (json_int_t)s->bytes, "gain", s->gain / total, "kind",
                   s->first->kind, "advice", s->first->advice, "name", s->name, "matches", s->matches, "rule",
                   mf_json_string(s->rule));
}

static mf_status report(const mf_model_trial *trial, const mf_timing *timing, const suggestions *chosen,
                        double total, mf_error *err) {
  FILE *out = trial->result->text;
  mf_say(out, MF_STYLE_PLAIN, "%s; threads: %d; %.3f ms on %s, after rewriting\n\n", timing->sample.sizes,
         trial->running.parallel->threads, 1e3 * timing->models[0].seconds, mf_trial_runtime_name(trial));
  if (chosen->count)
    mf_say(out, MF_STYLE_PLAIN, "%7s %7s %6s %10s  %s\n", "gain", "time", "count", "moves", "ops");
  else
    fputs("No region that a fusion could speed up takes a noticeable share of the time.\n", out);
  json_t *list = json_array();
  MF_EACH (s, chosen) {
    say_suggestion(out, trial->arena, *s, total);
    list = mf_json_append(list, suggestion_json(*s, total));
  }
  if (chosen->count)
    mf_say(out, MF_STYLE_DIM,
           "\nThe gain is the most that a fusion could save, as a share of the whole run.\n");
  mf_warn_of_reference(trial, &timing->models[0], trial->models[0]->title);
  return mf_result_set_json(trial->result,
                            json_pack("{so so ss sf}", "suggestions", list, "inputs",
                                      mf_json_string(timing->sample.sizes), "runtime",
                                      mf_trial_runtime_name(trial), "seconds", timing->models[0].seconds),
                            err);
}

/* ---- The whole ---- */

/* A runtime's profile tells nodes apart by their names alone. */
static bool name_nodes_apart(mf_model *model) {
  MF_EACH_NODE (node, model->graph)
    if (!mf_node_set_name(node, mf_model_fresh_name(model, node->op_type))) return false;
  return true;
}

static mf_status suggest_for_rewritten(mf_model_trial *trial, mf_error *err) {
  mf_arena *arena = trial->arena;
  mf_timing timing;
  if (!name_nodes_apart(trial->models[0])) return mf_fail_memory(err);
  MF_TRY(mf_time_models(trial, &timing, err));
  mf_costs costs = mf_costs_of(arena, trial->models[0], &timing);
  if (arena->failed) return mf_fail_memory(err);
  mf_candidates candidates = mf_find_candidates(&costs);
  suggestions all = rank(arena, &candidates), chosen = {0};
  mf_map names = {0};
  int tried = 0;
  MF_EACH (s, &all) {
    if (arena->failed || chosen.count == MOST_SHOWN || tried == MOST_TRIED) break;
    if ((*s)->seconds < LEAST_SHARE * costs.total_seconds) continue;
    MF_TRY(mf_tell_progress(&trial->settings.monitor, "Trying rules", tried++, MOST_TRIED, err));
    (*s)->name = name_for(arena, *s, &names);
    MF_TRY(draft_rule(trial, *s, err));
    if ((*s)->matches) (void)MF_PUSH(arena, &chosen, *s);
  }
  return arena->failed ? mf_fail_memory(err) : report(trial, &timing, &chosen, costs.total_seconds, err);
}

static mf_status suggest(mf_model_trial *trial, mf_error *err) {
  const request *asked = trial->context;
  if (trial->settings.provider)
    return mf_fail(err, MF_EINVAL, "the provider runs on moonfuse's executor, so leave the runtime out");
  if (asked->options.op_count)
    return mf_fail(err, MF_EUNSUPPORTED, "suggestions cannot be made with a host's ops");
  mf_rewrite_settings settings = {asked->target, .runtime = trial->settings.runtime,
                                  .monitor = trial->settings.monitor};
  mf_model *rewritten;
  MF_TRY(mf_rewrite_copy(asked->original, &asked->options, &settings, &rewritten, NULL, err));
  trial->models[0] = rewritten;
  mf_status status = suggest_for_rewritten(trial, err);
  mf_model_free(rewritten);
  return status;
}

mf_status mf_suggest(mf_model *model, const mf_engine_options *options, const char *target,
                     const mf_trial_settings *settings, mf_result **out, mf_error *err) {
  request asked = {model, options ? *options : (mf_engine_options){0}, target};
  return mf_try_models(model, NULL, settings, suggest, &asked, out, err);
}
