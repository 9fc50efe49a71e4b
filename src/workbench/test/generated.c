#include "workbench/test/generated.h"

#include "engine/summary.h"
#include "sample/sample.h"
#include "workbench/test/instance.h"

#include <stdlib.h>

enum { OPSET = 23, SHOWN_ELEMENTS = 8 };

typedef struct {
  mf_type type;
  int graphs; /* to match */
  int tries;  /* since many seeds give no valid graph, or one that the rule's conditions refuse */
} type_round;

static const type_round rounds[] = {
    {MF_FLOAT32, 24, 1500}, {MF_FLOAT16, 6, 150}, {MF_FLOAT64, 4, 100}, {MF_INT64, 4, 100}};

typedef struct {
  mf_arena *arena;
  mf_ruleset *rules;
  mf_checker *checker;
  const mf_users_rule *rule;
  mf_instance_options options;
  mf_generated_verdict verdict;
  const char *first_rejection; /* in float32, or NULL */
  mf_instance_options first_rejected;
} trial;

static mf_status make_graph(void *context, mf_model *model, mf_error *err) {
  const trial *t = context;
  return mf_make_instance(t->rule->rule, t->options, model, err);
}

static mf_status new_graph(trial *t, mf_model **out, mf_error *err) {
  MF_TRY(mf_model_create(OPSET, out, err));
  return mf_ruleset_build_graph(t->rules, *out, make_graph, t, err);
}

/* Inference lets some impossible graphs through, and a rule owes them nothing. */
static bool can_run(const mf_model *model) {
  mf_arena arena = {0};
  mf_plan *plan = NULL;
  mf_sample sample;
  mf_named_tensors outputs;
  mf_error err;
  mf_status status = mf_plan_new(model, MF_PLAN_REFERENCE, &plan, &err);
  bool runs = false;
  for (mf_sample_options options = {0}; status == MF_OK && !runs && options.setting < MF_SAMPLE_SETTINGS;
       options.setting++)
    runs = mf_sample_inputs(&arena, model, &options, &sample, &err) == MF_OK &&
           mf_plan_run(plan, sample.inputs, NULL, &outputs, &err) == MF_OK;
  mf_plan_free(plan);
  mf_arena_free(&arena);
  return runs;
}

/* The text of the trial's graph, or NULL if it does not run. It is made again, as it has been rewritten. */
static const char *runnable_text(trial *t) {
  mf_model *model = NULL;
  char *text = NULL;
  mf_error err;
  if (new_graph(t, &model, &err) == MF_OK && can_run(model))
    (void)mf_model_text(model, SHOWN_ELEMENTS, &text, &err);
  const char *copy = text ? mf_format(t->arena, "%s", text) : NULL;
  free(text);
  mf_model_free(model);
  return copy;
}

static void fail(trial *t, const char *why) {
  if ((t->verdict.graph = runnable_text(t))) t->verdict.failure = mf_format(t->arena, "%s", why);
}

static void add_remark(trial *t, const char *heading, const char *why) {
  if (!t->verdict.remark && runnable_text(t))
    t->verdict.remark = mf_format(t->arena, "in %s, %s: %s", mf_type_name(t->options.type), heading, why);
}

/* Whether the rule matched, with a replacement that fits. */
static bool judge(trial *t, const mf_rule_outcome *outcome) {
  bool is_usual = t->options.type == MF_FLOAT32;
  if (outcome->rejections.count) {
    const char *why = outcome->rejections.items->text;
    if (is_usual && outcome->rejected > outcome->misfits && !t->rule->rule->tolerance) fail(t, why);
    if (is_usual && !t->first_rejection && runnable_text(t)) {
      t->first_rejection = mf_format(t->arena, "%s", why);
      t->first_rejected = t->options;
    }
    add_remark(t, "some rewrites are rejected", why);
  } else if (outcome->doubts.count && !t->verdict.applied) {
    add_remark(t, "a rewrite could not be checked", outcome->doubts.items->text);
  }
  t->verdict.applied += outcome->applied > 0;
  return outcome->applied || outcome->rejected > outcome->misfits || outcome->unchecked;
}

static bool try_one(trial *t) {
  mf_model *model = NULL;
  mf_rewrite_report report = {0};
  mf_error err;
  mf_example example = {.rule = t->rule->rule->name, .target = t->rule->target};
  bool has_matched = false;
  mf_status status = new_graph(t, &model, &err);
  if (status == MF_OK) {
    status = mf_ruleset_apply_example(t->rules, &example, model, t->checker, &report, &err);
    if (status == MF_OK) has_matched = judge(t, mf_outcome_of(&report, example.rule));
    if (status != MF_OK) fail(t, err.message);
  }
  t->arena->failed |= status == MF_ENOMEM;
  mf_arena_free(&report.arena);
  mf_model_free(model);
  return has_matched;
}

mf_generated_verdict mf_try_generated(mf_arena *arena, mf_ruleset *rules, mf_checker *checker,
                                      const mf_users_rule *rule) {
  trial t = {.arena = arena, .rules = rules, .checker = checker, .rule = rule};
  for (const type_round *it = rounds; it < rounds + MF_COUNT(rounds) && !t.verdict.failure; it++) {
    if (it->type == MF_INT64 && !mf_pattern_suits_integers(rule->rule)) continue;
    int before = t.verdict.applied;
    for (int tried = 0, matched = 0; tried < it->tries && matched < it->graphs && !t.verdict.failure;
         tried++) {
      /* Small graphs come first, since they make the clearest counterexamples. */
      t.options =
          (mf_instance_options){t.options.seed + 1, it->type, .is_large = tried >= 4 && tried % 3 == 1,
                                .has_open_sizes = tried % 2};
      matched += try_one(&t);
    }
    if (t.verdict.applied > before) MF_ADD_TEXT(arena, &t.verdict.types, "%s", mf_type_name(it->type));
  }
  t.options = t.first_rejected;
  if (t.first_rejection && !t.verdict.applied && !t.verdict.failure && !rule->has_example)
    fail(&t, t.first_rejection);
  if (t.verdict.failure) t.verdict.remark = NULL;
  return t.verdict;
}
