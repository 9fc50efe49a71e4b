/* The verdict on a proposal: from the cache, from its types and shapes, or from trials. Weights are sampled
 * at first. The model's own are tried where that fails, and where the rule computes with them or depends on
 * them. */
#include "check/check.h"

#include "check/mentions.h"
#include "check/search.h"
#include "check/weights.h"
#include "ops/eval/eval.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_CACHE = 16 << 20, SMALL_FILE_WEIGHTS = 40000 };

/* The most work for trying weights that have no axis to cut, and that the rule only reads: for the first
 * layer, and for each later one, since those mostly share their tables. */
static const double FIRST_TABLE_WORK = 3e6, LATER_TABLE_WORK = 4e5;

typedef struct {
  mf_verdict verdict;
  const char *why;
  bool by_weights; /* it holds only for the weights that it was reached with */
  bool by_model;   /* or only within the bounds on this model's sizes */
  bool real_weights;
  mf_shrinking shrinking;
  mf_size_pattern usual;
  const char *unreached; /* by the series, whatever the weights */
  bool is_misfit;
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

static const char *changed_facts(mf_arena *arena, const mf_region *region) {
  MF_EACH (pair, &region->pairs) {
    const mf_facts *old = mf_slot_facts(region, pair->old), *with = mf_slot_facts(region, pair->with);
    if (mf_facts_conflict(old, with))
      return mf_arena_printf(arena, "\"%s\" changes from %s to %s", mf_slot_name(region, pair->old),
                             mf_facts_text(arena, old), mf_facts_text(arena, with));
  }
  return NULL;
}

static const char *obstacle(mf_arena *arena, const mf_region *region) {
  MF_EACH (step, &region->steps) {
    const mf_node *node = step->node;
    if (region->runtime && mf_step_needs_runtime(step)) continue;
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

/* ---- Verdicts ---- */

/* Weights that are still in their file stay there, unless the rule depends on them. */
static bool has_weights_to_try(const mf_region *region) {
  bool any = false;
  MF_EACH (slot, &region->slots) {
    if (slot->source != MF_SLOT_WEIGHTS || mf_slot_needs_contents(slot)) continue;
    if (!slot->value->facts.constant->data &&
        mf_constant_count(slot->value->facts.constant) > SMALL_FILE_WEIGHTS)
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

static void use_real_weights(mf_search *s, bool real) {
  s->runner.real_weights = real;
  s->tried.count = 0;
  if (real) mf_extents_hold_weights(&s->runner.sizing->extents);
}

/* Judges the region at shrunk sizes. `earlier` is the judgement of the same structure with other weights, if
 * that passed. */
static mf_status judge_shrunk(mf_search *s, const judgement *earlier, mf_error *err) {
  const mf_region *region = mf_runner_region(&s->runner);
  bool computes = mf_region_computes_weights(region);
  if (earlier) use_real_weights(s, earlier->real_weights);
  if (earlier && computes &&
      (earlier->shrinking.weights_upto || (!earlier->real_weights && !needs_contents(region)))) {
    /* All that these weights can change is tried afterwards. */
    s->verdict = s->runner.verdict = MF_PASSED;
    s->shrinking = earlier->shrinking;
    s->runner.usual = earlier->usual;
    return MF_OK;
  }
  if (earlier) MF_TRY(mf_search_again(s, earlier->shrinking, !earlier->real_weights, err));
  if (computes && region->tolerance > 0) {
    use_real_weights(s, true);
    MF_TRY(mf_search_tiles(s, err));
    if (s->verdict != MF_UNCHECKED) return MF_OK;
  }
  if (mf_search_is_settled(s)) return MF_OK;
  use_real_weights(s, false);
  MF_TRY(mf_search_sizes(s, err));
  if (mf_search_is_settled(s) || !(computes || has_weights_to_try(region))) return MF_OK;
  use_real_weights(s, true);
  return mf_search_sizes(s, err);
}

static mf_status run_trials(mf_search *s, const judgement *earlier, judgement *out, mf_error *err) {
  mf_runner *r = &s->runner;
  const mf_region *region = mf_runner_region(r);
  MF_TRY(judge_shrunk(s, earlier, err));
  if (earlier) mf_runner_note_unreached(r, earlier->unreached);
  bool computes = mf_region_computes_weights(region),
       is_generic = !r->real_weights && !needs_contents(region);
  *out = (judgement){s->verdict,
                     s->why,
                     computes || !is_generic,
                     .real_weights = r->real_weights,
                     .shrinking = s->shrinking,
                     .usual = r->usual,
                     .unreached = r->unreached};
  if (out->verdict == MF_PASSED && out->by_weights) {
    if (computes) use_real_weights(s, true);
    MF_TRY(mf_try_all_weights(r, s->shrinking, is_generic,
                              computes  ? MF_LARGEST_TRIAL
                              : earlier ? LATER_TABLE_WORK
                                        : FIRST_TABLE_WORK,
                              err));
    if (mf_runner_is_decided(r)) {
      out->verdict = r->verdict == MF_REJECTED ? MF_REJECTED : MF_UNCHECKED;
      out->why = r->why;
    }
  }
  if (out->verdict == MF_PASSED) out->why = r->unreached;
  out->by_model = r->by_model;
  out->is_misfit = r->is_misfit;
  return MF_OK;
}

static mf_status judge(mf_checker *checker, mf_region *region, const judgement *known, judgement *out,
                       mf_error *err) {
  mf_arena *arena = &checker->call;
  *out = (judgement){.verdict = MF_REJECTED, .why = changed_facts(arena, region), .is_misfit = true};
  if (!out->why) *out = (judgement){.verdict = MF_UNCHECKED, .why = obstacle(arena, region)};
  if (out->why) return MF_OK;

  mf_sizing sizing;
  mf_region_trace(arena, region);
  if (!mf_sizing_init(arena, region, &sizing)) return mf_fail_memory(err);
  mf_search search = {.runner = {&sizing,
                                 {.arena = arena},
                                 .arena = arena,
                                 .trial = &checker->trial,
                                 .rerun = &checker->rerun},
                      .verdict = MF_UNCHECKED,
                      .why = "the tensors are too large, and cannot be shrunk"};
  mf_status status = run_trials(&search, known && known->verdict == MF_PASSED ? known : NULL, out, err);
  mf_constant_reader_free(&search.runner.constants, region);
  /* A long trial's memory is not kept for the engine's life. */
  if (checker->trial.size > LARGEST_CACHE) mf_arena_free(&checker->trial);
  if (checker->rerun.size > LARGEST_CACHE) mf_arena_free(&checker->rerun);
  return status;
}

static mf_status remember(mf_checker *checker, const mf_region_key *key, judgement verdict, mf_error *err) {
  if (checker->cache.size > LARGEST_CACHE) {
    mf_arena_free(&checker->cache);
    checker->verdicts = (mf_map){0};
  }
  if (verdict.why && !(verdict.why = mf_arena_string(&checker->cache, verdict.why)))
    return mf_fail_memory(err);
  if (verdict.unreached && !(verdict.unreached = mf_arena_string(&checker->cache, verdict.unreached)))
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
  *out = (mf_check_result){result.verdict, result.why, result.is_misfit};
  return MF_OK;
}
