/* The verdict on a proposal: from the cache, from its types and shapes, or from trials.
 *
 * Trials start at the smallest sizes that seem safe. A rule may rest on a fixed size in ways that nothing
 * shows, so a failure is tried again at sizes nearer the model's, and with the model's own weights, before it
 * counts. */
#include "check/check.h"

#include "check/series.h"
#include "ops/eval/eval.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_CACHE = 16 << 20 };

/* In the units of mf_sizing_work, for one trial. */
static const double TRIVIAL_WORK = 1500; /* not worth shrinking */
static const double FAIR_WORK = 4e4;     /* worth it for a safer start */
static const double RETRY_WORK = 4e5;    /* worth it to confirm a failure */
static const double LEAD_WORK = 3e6;     /* the same, where something points to the size that is restored */
static const double MOST_WORK = 1e7;     /* worth it to reach a verdict at all */

typedef struct {
  mf_verdict verdict;
  const char *why;
  bool by_weights; /* it holds only for the weights that it was reached with */
  bool by_model;   /* or only within the bounds on this model's sizes */
  bool real_weights;
  mf_shrinking shrinking;
  const char *about; /* the name of the first value that was to be replaced */
} judgement;

struct mf_checker {
  mf_map verdicts; /* from keys to judgements */
  mf_arena cache, call, trial, rerun;
  mf_region_index index;
};

mf_checker *mf_checker_new(void) { return calloc(1, sizeof(mf_checker)); }

void mf_checker_free(mf_checker *checker) {
  if (!checker) return;
  mf_arena *arenas[] = {&checker->cache, &checker->call, &checker->trial, &checker->rerun,
                        &checker->index.arena};
  for (int i = 0; i < MF_COUNT(arenas); i++) mf_arena_free(arenas[i]);
  free(checker);
}

/* ---- Without running ---- */

static bool proved_to_differ(const mf_facts *a, const mf_facts *b) {
  if (a->type && b->type && a->type != b->type) return true;
  if (a->rank < 0 || b->rank < 0) return false;
  for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++)
    if (!mf_dim_is_unknown(a->dims[axis]) && a->dims[axis].poly == b->dims[axis].poly &&
        a->dims[axis].constant != b->dims[axis].constant)
      return true;
  return a->rank != b->rank;
}

static const char *changed_facts(mf_arena *arena, const mf_region *region) {
  MF_EACH (pair, &region->pairs) {
    const mf_facts *old = mf_slot_facts(region, pair->old), *with = mf_slot_facts(region, pair->with);
    if (proved_to_differ(old, with))
      return mf_arena_printf(arena, "\"%s\" changes from %s to %s", mf_slot_name(region, pair->old),
                             mf_facts_text(arena, old), mf_facts_text(arena, with));
  }
  return NULL;
}

static const char *obstacle(mf_arena *arena, const mf_region *region) {
  MF_EACH (step, &region->steps) {
    const mf_node *node = step->node;
    /* Dropout's evaluator declines by itself when it would be random. */
    const char *fault = mf_can_eval(node)                      ? NULL
                        : mf_node_has_flag(node, MF_OP_RANDOM) ? "is random"
                        : node->function                       ? "holds an op that has no evaluator"
                                                               : "has no evaluator";
    if (fault)
      return mf_arena_printf(arena, "%s%s%s %s", node->domain, *node->domain ? "." : "", node->op_type,
                             fault);
  }
  MF_EACH (slot, &region->slots) {
    mf_type type = slot->value->facts.type;
    if (slot->source != MF_SLOT_COMPUTED && mf_type_wide(type) == MF_UNDEFINED)
      return type ? mf_arena_printf(arena, "values of type %s cannot be sampled", mf_type_name(type))
                  : "the type of an input is not known";
  }
  return region->pairs.count ? NULL : "the rewrite replaces nothing";
}

/* ---- The search for sizes ---- */

typedef struct {
  mf_series series;
  judgement *best;
  MF_VEC(const int64_t *) tried; /* the sizes of each attempt */

} search;

static const mf_shrinking WHOLE = {.held = MF_HOLD_NONE};

static double work_at(mf_sizing *sizing, mf_shrinking shrinking) {
  mf_sizing_shrink(sizing, shrinking);
  return mf_series_work(sizing);
}

/* The safest shrinking that is cheap, or else the cheapest. */
static mf_shrinking first_shrinking(mf_sizing *sizing) {
  static const mf_shrinking choices[] = {{.held = MF_HOLD_MENTIONED},
                                         {.held = MF_HOLD_OPAQUE},
                                         {.held = MF_HOLD_RIGID, .opaque_upto = 256},
                                         {.held = MF_HOLD_RIGID, .opaque_upto = 32},
                                         {.held = MF_HOLD_RIGID, .opaque_upto = 32, .scaled = true}};
  if (work_at(sizing, WHOLE) <= TRIVIAL_WORK) return WHOLE;
  int cheapest = 0;
  double least = INFINITY;
  for (int i = 0; i < MF_COUNT(choices) && least > FAIR_WORK; i++) {
    double work = work_at(sizing, choices[i]);
    if (work >= least) continue;
    cheapest = i;
    least = work;
  }
  return choices[cheapest];
}

static bool is_settled(const search *s) { return s->best->verdict == MF_PASSED || s->series.final; }

/* Runs a series, unless it is too much work or has been run. A later verdict overrules an earlier one. */
static mf_status attempt(search *s, mf_shrinking shrinking, double most_work, mf_error *err) {
  mf_series *series = &s->series;
  if (is_settled(s)) return MF_OK;
  if (work_at(series->sizing, shrinking) > (s->best->verdict == MF_REJECTED ? most_work : MOST_WORK))
    return MF_OK;
  size_t bytes = (size_t)series->sizing->extents.all.count * sizeof(int64_t);
  MF_EACH (sizes, &s->tried)
    if (memcmp(*sizes, series->sizing->sizes, bytes) == 0) return MF_OK;
  const int64_t *sizes = mf_arena_copy(series->arena, series->sizing->sizes, bytes, 1);
  if (!sizes || !MF_PUSH(series->arena, &s->tried, sizes)) return mf_fail_memory(err);
  series->most_work = most_work;
  MF_TRY(mf_series_run(series, err));
  if (series->verdict != MF_UNCHECKED || s->best->verdict != MF_REJECTED)
    *s->best = (judgement){series->verdict, series->why, .real_weights = series->real_weights,
                           .shrinking = shrinking};
  return MF_OK;
}

/* Gives the fixed sizes back one at a time, either those that a constant points to or the others: all axes
 * of a size together, or where that is too much, each alone. */
static mf_status restore_each(search *s, mf_shrinking base, bool pointed_to, mf_error *err) {
  mf_sizing *sizing = s->series.sizing;
  double most_work = pointed_to ? LEAD_WORK : RETRY_WORK;
  for (int i = 1; i < sizing->extents.all.count && !is_settled(s); i++) {
    const mf_extent *extent = &sizing->extents.all.items[i];
    if (extent->same_as != i || !mf_dim_is_fixed(extent->dim)) continue;
    if (pointed_to != (extent->hold == MF_HOLD_HINTED || extent->hold == MF_HOLD_MENTIONED)) continue;
    mf_shrinking shrinking = base;
    shrinking.size = extent->dim.constant;
    if (work_at(sizing, shrinking) > RETRY_WORK) {
      shrinking.size = 0;
      shrinking.extent = i;
    }
    if (work_at(sizing, shrinking) <= most_work) MF_TRY(attempt(s, shrinking, most_work, err));
  }
  return MF_OK;
}

static mf_status search_sizes(search *s, mf_error *err) {
  mf_sizing *sizing = s->series.sizing;
  mf_shrinking base = first_shrinking(sizing);
  MF_TRY(attempt(s, base, MOST_WORK, err));
  if (is_settled(s)) return MF_OK;
  if (work_at(sizing, WHOLE) <= FAIR_WORK) return attempt(s, WHOLE, MOST_WORK, err);
  base.scaled = false;
  mf_shrinking aligned = base, small = base;
  aligned.aligned = true;
  small.all_upto = 256;
  MF_TRY(attempt(s, base, LEAD_WORK, err));
  MF_TRY(restore_each(s, base, true, err));
  MF_TRY(attempt(s, aligned, RETRY_WORK, err));
  MF_TRY(attempt(s, (mf_shrinking){.held = MF_HOLD_HINTED}, RETRY_WORK, err));
  MF_TRY(restore_each(s, base, false, err));
  MF_TRY(attempt(s, small, RETRY_WORK, err));
  return attempt(s, WHOLE, RETRY_WORK, err);
}

/* ---- Verdicts ---- */

/* Weights that are still in their file stay there, unless the rule depends on them. */
static bool has_weights_to_try(const mf_region *region) {
  bool any = false;
  MF_EACH (slot, &region->slots) {
    if (slot->source != MF_SLOT_WEIGHTS || mf_slot_needs_contents(slot)) continue;
    if (!slot->value->facts.constant->data && mf_constant_count(slot->value->facts.constant) > FAIR_WORK)
      return false;
    any = true;
  }
  return any;
}

static bool needs_contents(const mf_region *region) {
  MF_EACH (slot, &region->slots)
    if (mf_slot_needs_contents(slot)) return true;
  return false;
}

static void use_real_weights(search *s, bool real) {
  s->series.real_weights = real;
  s->tried.count = 0;
  if (real) mf_extents_hold_weights(&s->series.sizing->extents);
}

/* Shrunk axes show only a corner of the weights, and a rule may have misread the rest. */
static mf_status try_whole_weights(search *s, double most_work, mf_error *err) {
  mf_series *series = &s->series;
  mf_shrinking whole = s->best->shrinking;
  double before = work_at(series->sizing, whole);
  whole.weights = true;
  double after = work_at(series->sizing, whole);
  if (after == before || after > most_work) return MF_OK;
  series->brief = true;
  series->has_suspect = false;
  MF_TRY(mf_series_run(series, err));
  if (series->verdict == MF_REJECTED) *s->best = (judgement){.verdict = MF_REJECTED, .why = series->why};
  return MF_OK;
}

/* `earlier` is the judgement of the same structure with other weights, or NULL. */
static mf_status judge(mf_checker *checker, mf_region *region, const judgement *earlier, judgement *out,
                       mf_error *err) {
  mf_arena *arena = &checker->call;
  *out = (judgement){.verdict = MF_REJECTED, .why = changed_facts(arena, region)};
  if (!out->why) *out = (judgement){.verdict = MF_UNCHECKED, .why = obstacle(arena, region)};
  if (out->why) return MF_OK;

  mf_sizing sizing;
  mf_region_trace(arena, region);
  if (!mf_sizing_init(arena, region, &sizing)) return mf_fail_memory(err);
  search s = {
      .series = {.sizing = &sizing, .arena = arena, .trial = &checker->trial, .rerun = &checker->rerun},
      .best = out};
  out->why = "the tensors are too large, and cannot be shrunk";
  if (earlier && earlier->verdict == MF_PASSED) {
    use_real_weights(&s, earlier->real_weights);
    s.series.brief = !earlier->real_weights;
    MF_TRY(attempt(&s, earlier->shrinking, MOST_WORK, err));
    s.series.brief = false;
  }
  if (!is_settled(&s)) {
    use_real_weights(&s, false);
    MF_TRY(search_sizes(&s, err));
  }
  if (!is_settled(&s) && has_weights_to_try(region)) {
    use_real_weights(&s, true);
    MF_TRY(search_sizes(&s, err));
  }
  bool by_weights = s.series.real_weights || needs_contents(region);
  if (by_weights && out->verdict == MF_PASSED)
    MF_TRY(try_whole_weights(&s, earlier ? RETRY_WORK : LEAD_WORK, err));
  out->by_weights = by_weights;
  out->by_model = s.series.by_model;
  return MF_OK;
}

static mf_status remember(mf_checker *checker, const mf_region_key *key, judgement verdict, mf_error *err) {
  if (checker->cache.size > LARGEST_CACHE) {
    mf_arena_free(&checker->cache);
    checker->verdicts = (mf_map){0};
  }
  if (verdict.why && !(verdict.why = mf_arena_string(&checker->cache, verdict.why)))
    return mf_fail_memory(err);
  if (!(verdict.about = mf_arena_string(&checker->cache, verdict.about))) return mf_fail_memory(err);
  judgement *copy = mf_arena_copy(&checker->cache, &verdict, 1, sizeof verdict);
  void **place =
      copy ? mf_map_slot(&checker->verdicts, &checker->cache, key->items, (size_t)key->count) : NULL;
  if (!place) return mf_fail_memory(err);
  *place = copy;
  return MF_OK;
}

mf_status mf_check(mf_checker *checker, const mf_proposal *proposal, mf_check_result *out, mf_error *err) {
  mf_region region;
  mf_region_key key;
  mf_arena_reset(&checker->call);
  if (!mf_region_build(&checker->call, &checker->index, proposal, &region) ||
      !mf_region_write_key(&checker->call, &region, &key))
    return mf_fail_memory(err);
  const judgement *known = mf_map_get(&checker->verdicts, key.items, (size_t)key.count);
  /* A counterexample names values, which another model may not have. */
  if (known && known->verdict == MF_REJECTED &&
      !mf_map_get(&proposal->edit->graph->model->names, known->about, strlen(known->about)))
    known = NULL;
  judgement result = known ? *known : (judgement){0};
  if (!known || known->by_weights) {
    MF_TRY(judge(checker, &region, known, &result, err));
    result.about = region.pairs.count ? mf_slot_name(&region, region.pairs.items->old) : "";
    if (checker->call.failed) return mf_fail_memory(err);
    if (!result.by_model && (!known || (known->verdict != MF_PASSED && result.verdict == MF_PASSED)))
      MF_TRY(remember(checker, &key, result, err));
  }
  *out = (mf_check_result){result.verdict, result.why};
  return MF_OK;
}
