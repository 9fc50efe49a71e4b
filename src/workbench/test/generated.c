#include "workbench/test/generated.h"

#include "engine/summary.h"
#include "workbench/test/instance.h"

#include <stdlib.h>

enum { OPSET = 23, SHOWN_ELEMENTS = 8 };

typedef struct {
  mf_type type;
  int graphs; /* to match */
  int tries;  /* since many seeds give no valid graph, or one that the rule's conditions refuse */
} type_round;

static const type_round rounds[] = {
    {MF_FLOAT32, 24, 600}, {MF_FLOAT16, 6, 150}, {MF_FLOAT64, 4, 100}, {MF_INT64, 4, 100}};

typedef struct {
  mf_arena *arena;
  mf_ruleset *rules;
  mf_checker *checker;
  const mf_users_rule *rule;
  mf_instance_options options;
  mf_generated_verdict verdict;
} trial;

static mf_status make_graph(void *context, mf_model *model, mf_error *err) {
  const trial *t = context;
  return mf_make_instance(t->rule->rule, t->options, model, err);
}

static mf_status new_graph(trial *t, mf_model **out, mf_error *err) {
  MF_TRY(mf_model_create(OPSET, out, err));
  return mf_ruleset_build_graph(t->rules, *out, make_graph, t, err);
}

/* Rewriting has changed the graph, so it is made again. */
static void fail(trial *t, const char *why) {
  mf_model *model = NULL;
  char *text = NULL;
  mf_error err;
  t->verdict.failure = mf_format(t->arena, "%s", why);
  if (new_graph(t, &model, &err) == MF_OK && mf_model_text(model, SHOWN_ELEMENTS, &text, &err) == MF_OK)
    t->verdict.graph = mf_format(t->arena, "%s", text);
  free(text);
  mf_model_free(model);
}

/* Whether the rule matched. */
static bool judge(trial *t, const mf_rule_outcome *outcome) {
  mf_generated_verdict *verdict = &t->verdict;
  if (outcome->rejections.count && t->options.type == MF_FLOAT32)
    fail(t, outcome->rejections.items->text);
  else if (outcome->rejections.count && !verdict->remark)
    verdict->remark = mf_format(t->arena, "in %s, a rewrite is rejected: %s", mf_type_name(t->options.type),
                                outcome->rejections.items->text);
  else if (outcome->doubts.count && !verdict->remark && !verdict->applied)
    verdict->remark = mf_format(t->arena, "a rewrite could not be checked: %s", outcome->doubts.items->text);
  verdict->applied += outcome->applied > 0;
  return outcome->applied || outcome->rejected || outcome->unchecked;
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
  return t.verdict;
}
