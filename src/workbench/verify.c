/* mf_verify_models: runs two models on the same inputs, and says where they part. */
#include "check/cutoffs.h"
#include "engine/json.h"
#include "exec/compare.h"
#include "model/model.h"
#include "ops/core/op.h"
#include "workbench/text.h"
#include "workbench/trial.h"

#include <math.h>
#include <string.h>

/* Two models, ready to be compared. */
typedef struct {
  mf_ort_session *sessions[2]; /* on a runtime */
  mf_comparison *comparison;
} model_pair;

typedef struct {
  mf_model_trial *trial;
  mf_model
      *models[2]; /* those that run: the trial's, or copies without the noise that remove_noise describes */
  mf_tolerance tolerance;
  model_pair pair;
  json_t *runs;
  bool has_compared, was_refused, has_cache, has_open_size, has_unnamed_size;
  mf_error refusal; /* the first time that the first model refused made-up inputs */
} verification;

/* ---- Noise that would make two equivalent models differ ---- */

/* onnxruntime gives such a node a random seed. The executor derives one from its output's name. */
static bool lacks_seed(const mf_node *node) {
  return mf_node_has_flag(node, MF_OP_RANDOM) && mf_op_attr(node->op, "seed") &&
         !mf_node_attr(node, "seed") && mf_node_output(node, 0);
}

/* Rounding to 8 bits turns a difference in the last digit into a whole step, and later layers spread it. */
static bool rounds_activations(const mf_node *node) {
  return node->op && mf_op_attr(node->op, "accuracy_level") && mf_node_attr(node, "accuracy_level") &&
         mf_node_attr(node, "accuracy_level")->i > 1;
}

static bool has_node(const mf_model *model, bool (*test)(const mf_node *node)) {
  MF_EACH (node, &model->nodes)
    if ((*node)->linked && test(*node)) return true;
  return false;
}

static mf_status seed_by_name(mf_node *node, mf_error *err) {
  uint32_t hash = 0;
  for (const char *letter = node->outputs[0]->name; *letter; letter++)
    hash = 257 * hash + (unsigned char)*letter;
  int64_t whole = hash % 1000003;
  float real = (float)whole;
  mf_attr_kind kind = mf_op_attr(node->op, "seed")->value.kind; /* Dropout's is an integer */
  const void *seed = kind == MF_ATTR_INT ? (const void *)&whole : &real;
  return mf_node_set_attribute(node, &(mf_attribute){"seed", kind, 1, .values = seed}, err);
}

/* Seeds random nodes alike in both models, and unless the user has set a tolerance, turns off the rounding of
 * activations. Either happens in copies. */
static mf_status remove_noise(verification *work, bool has_tolerance, mf_error *err) {
  mf_model_trial *trial = work->trial;
  bool seeds = trial->settings.runtime && has_node(work->models[0], lacks_seed);
  bool widens = !has_tolerance && has_node(work->models[0], rounds_activations);
  if (widens)
    mf_say(trial->result->text, MF_STYLE_DIM,
           "Both run without accuracy_level, which would magnify their rounding.\n");
  for (int i = 0; i < 2 && (seeds || widens); i++) {
    MF_TRY(mf_model_copy(trial->models[i], &work->models[i], err));
    MF_EACH (item, &work->models[i]->nodes) {
      mf_node *node = *item;
      if (node->linked && seeds && lacks_seed(node)) MF_TRY(seed_by_name(node, err));
      if (node->linked && widens && rounds_activations(node))
        MF_TRY(mf_node_set_attribute(node, &(mf_attribute){.name = "accuracy_level"}, err));
    }
    MF_TRY(mf_model_infer(work->models[i], err));
  }
  return MF_OK;
}

/* ---- On a runtime ---- */

static mf_status run_session(void *pair, int which, mf_named_tensors inputs, mf_named_tensors *outputs,
                             mf_error *err) {
  return mf_ort_session_run(((model_pair *)pair)->sessions[which], inputs, outputs, err);
}

static mf_status open_on_runtime(const verification *work, mf_model *const *models, model_pair *out,
                                 mf_error *err) {
  for (int i = 0; i < 2; i++)
    MF_TRY(mf_trial_session(work->trial, models[i], i, false, &out->sessions[i], err));
  return mf_comparison_new_elsewhere(models[0], models[1], work->tolerance, run_session, out,
                                     &out->comparison, err);
}

static void close_pair(model_pair *pair) {
  mf_comparison_free(pair->comparison);
  for (int i = 0; i < 2; i++) mf_ort_session_free(pair->sessions[i]);
}

/* Makes the values that both models compute under one name their only outputs, in the first one's running
 * order. */
static mf_status expose_shared_values(mf_arena *arena, mf_model *const *models, mf_error *err) {
  mf_map second = {0};
  MF_EACH_NODE (node, models[1]->graph)
    for (int i = 0; i < node->output_count; i++) {
      mf_value *value = node->outputs[i];
      void **slot = value ? mf_map_slot(&second, arena, value->name, strlen(value->name)) : NULL;
      if (slot) *slot = value;
    }
  mf_texts names = {0};
  MF_EACH_NODE (node, models[0]->graph)
    for (int i = 0; i < node->output_count; i++) {
      const mf_value *own = node->outputs[i],
                     *other = own ? mf_map_get(&second, own->name, strlen(own->name)) : NULL;
      if (other && mf_type_wide(own->facts.type) && other->facts.type == own->facts.type &&
          own->facts.rank >= 0 && other->facts.rank >= 0)
        (void)MF_PUSH(arena, &names, own->name);
    }
  if (arena->failed) return mf_fail_memory(err);
  for (int i = 0; i < 2; i++) {
    mf_texts inputs = {0}; /* all stay, so that the same feed suits */
    MF_EACH (input, &models[i]->graph->inputs) (void)MF_PUSH(arena, &inputs, (*input)->name);
    MF_TRY(mf_model_cut(models[i], (mf_strings){inputs.items, inputs.count},
                        (mf_strings){names.items, names.count}, err));
  }
  return MF_OK;
}

/* A runtime shows only outputs, so copies of the models run with more of them. That hinders its optimizer,
 * which may have been the cause. So if this fails or finds nothing, only the output is named. */
static void find_parting_on_runtime(const verification *work, mf_named_tensors inputs, mf_parting *parting) {
  mf_model *copies[2] = {0};
  model_pair pair = {0};
  mf_parting inner = {0};
  mf_error err;
  mf_arena *arena = work->trial->arena;
  if (mf_model_copy(work->models[0], &copies[0], &err) == MF_OK &&
      mf_model_copy(work->models[1], &copies[1], &err) == MF_OK &&
      expose_shared_values(arena, copies, &err) == MF_OK &&
      open_on_runtime(work, copies, &pair, &err) == MF_OK &&
      mf_comparison_run(pair.comparison, inputs, NULL, &inner, &err) == MF_OK && inner.output &&
      inner.largest_error > 0) {
    parting->value = mf_format(arena, "%s", inner.output);
    parting->value_text = mf_format(arena, "%s", inner.output_text);
  }
  close_pair(&pair);
  for (int i = 0; i < 2; i++) mf_model_free(copies[i]);
}

/* ---- Comparing ---- */

static void say_outcome(FILE *out, const char *inputs, const mf_parting *parting) {
  if (!parting->output) {
    mf_say(out, MF_STYLE_GOOD, "agree ");
    mf_say(out, MF_STYLE_PLAIN, "  %s (largest relative error %.2g", inputs, parting->largest_error);
    if (parting->rounding_error > 0)
      mf_say(out, MF_STYLE_WARNING, " in float64, but %.2g with rounding", parting->rounding_error);
    fputs(")\n", out);
    return;
  }
  mf_say(out, MF_STYLE_BAD, "differ");
  mf_say(out, MF_STYLE_PLAIN, "  %s\n  output \"%s\": %s\n", inputs, parting->output, parting->output_text);
  if (strcmp(parting->value, parting->output) != 0)
    mf_say(out, MF_STYLE_PLAIN, "  they part at \"%s\": %s\n", parting->value, parting->value_text);
}

static json_t *outcome_json(const char *inputs, const mf_parting *parting) {
  json_t *json =
      json_pack("{so sb so}", "inputs", mf_json_string(inputs), "agree", !parting->output, "error",
                isfinite(parting->largest_error) ? json_real(parting->largest_error) : json_null());
  if (!parting->output) return json;
  json = mf_json_set(json, "output", mf_json_string(parting->output));
  json = mf_json_set(json, "difference", mf_json_string(parting->output_text));
  return mf_json_set(json, "parts_at", mf_json_string(parting->value));
}

static mf_status compare_on(verification *work, mf_named_tensors inputs, const char *label, mf_error *err) {
  mf_model_trial *trial = work->trial;
  mf_parting parting;
  if (mf_comparison_run(work->pair.comparison, inputs, &trial->running, &parting, err) != MF_OK)
    return mf_error_prefix(err, "%s, on %s", trial->models[0]->title, label);
  if (parting.output && trial->settings.runtime) find_parting_on_runtime(work, inputs, &parting);
  trial->result->shown.failed |= parting.output != NULL;
  say_outcome(trial->result->text, label, &parting);
  work->runs = mf_json_append(work->runs, outcome_json(label, &parting));
  return MF_OK;
}

static mf_status compare_on_sample(verification *work, const mf_sample_options *options, mf_error *err) {
  mf_arena arena = {0};
  mf_sample sample;
  mf_status status = mf_sample_inputs(&arena, work->trial->models[0], options, &sample, err);
  if (status == MF_OK) {
    status = compare_on(work, sample.inputs, *sample.sizes ? sample.sizes : "made-up inputs", err);
    work->has_compared |= status == MF_OK;
    work->has_cache |= sample.has_cache;
    work->has_unnamed_size |= sample.has_unnamed_size;
    work->has_open_size |= *sample.sizes != '\0';
    work->was_refused = status == MF_EINVAL;
    if (work->was_refused) status = MF_OK;
  }
  mf_arena_free(&arena);
  return status;
}

/* A graph does not tell all that its inputs must be, so the first model may refuse them. A size with no name
 * is often really fixed, as the height of a line of text is, so some usual values are tried for those. */
static mf_status try_setting(verification *work, mf_sample_options options, mf_error *err) {
  static const int64_t unnamed_sizes[] = {0, 1, 32, 48, 64};
  for (int i = 0; i < (work->has_unnamed_size ? MF_COUNT(unnamed_sizes) : 1); i++) {
    options.unnamed_size = unnamed_sizes[i];
    MF_TRY(compare_on_sample(work, &options, err));
    if (!work->was_refused) return MF_OK;
  }
  mf_say(work->trial->result->text, MF_STYLE_WARNING, "skipped");
  mf_say(work->trial->result->text, MF_STYLE_PLAIN, " %s\n", err->message);
  if (!work->refusal.status) work->refusal = *err;
  return MF_OK;
}

/* Models with a sliding window may differ only at lengths beyond it. So this tries a length just past the
 * longest window that either has, or past the next if the first model refuses that. */
static mf_status try_past_windows(verification *work, mf_error *err) {
  enum { SHORTEST = 8, LONGEST = 1 << 12, LONGEST_CACHE = 1 << 14, MOST_TRIES = 3 };
  mf_model_trial *trial = work->trial;
  const mf_graph *graphs[] = {trial->models[0]->graph, trial->models[1]->graph};
  mf_lengths windows = mf_cutoffs_in_graphs(trial->arena, graphs, 2);
  int64_t longest = work->has_cache ? LONGEST_CACHE : LONGEST;
  mf_sample_options options = trial->sampling;
  for (int i = windows.count - 1, tries = 0; i >= 0 && windows.items[i] >= SHORTEST && tries < MOST_TRIES;
       i--) {
    if (windows.items[i] > longest) {
      mf_say(trial->result->text, MF_STYLE_WARNING, "not tried");
      mf_say(trial->result->text, MF_STYLE_PLAIN,
             " lengths past %lld, which a model mentions; --size reaches them\n",
             (long long)windows.items[i]);
      continue;
    }
    options.long_size = windows.items[i] + 2;
    tries++;
    MF_TRY(try_setting(work, options, err));
    if (!work->was_refused) break;
  }
  return trial->arena->failed ? mf_fail_memory(err) : MF_OK;
}

static mf_status compare_on_samples(verification *work, mf_error *err) {
  mf_model_trial *trial = work->trial;
  for (mf_sample_options options = trial->sampling; options.setting < MF_SAMPLE_SETTINGS; options.setting++) {
    MF_TRY(mf_tell_progress(&trial->settings.monitor, "Comparing", options.setting, MF_SAMPLE_SETTINGS, err));
    MF_TRY(try_setting(work, options, err));
    if (trial->result->shown.failed) return MF_OK;
  }
  if (work->has_compared) return work->has_open_size ? try_past_windows(work, err) : MF_OK;
  return mf_fail(err, MF_EINVAL, "no made-up inputs suit the model, so give --size or --feed: %s",
                 work->refusal.message);
}

static mf_status verify(mf_model_trial *trial, mf_error *err) {
  const mf_trial_settings *settings = &trial->settings;
  mf_tolerance tolerance = mf_model_tolerance(trial->models[0]);
  if (settings->absolute) tolerance.absolute = *settings->absolute;
  if (settings->relative) tolerance.relative = *settings->relative;
  if (!(tolerance.absolute >= 0 && tolerance.relative >= 0))
    return mf_fail(err, MF_EINVAL, "a tolerance cannot be negative");
  verification work = {.trial = trial,
                       .models = {trial->models[0], trial->models[1]},
                       .tolerance = tolerance,
                       .runs = json_array()};
  bool is_given = settings->absolute || settings->relative;
  mf_status status = remove_noise(&work, is_given, err);
  if (status == MF_OK)
    status = settings->runtime ? open_on_runtime(&work, work.models, &work.pair, err)
                               : mf_comparison_new(work.models[0], work.models[1],
                                                   is_given ? &tolerance : NULL, &work.pair.comparison, err);
  if (settings->runtime)
    mf_say(trial->result->text, MF_STYLE_DIM, "On %s%s:\n", mf_trial_runtime_name(trial),
           settings->provider ? ", the second with the provider" : "");
  if (status == MF_OK)
    status = settings->feed ? compare_on(&work, *settings->feed, settings->feed_name, err)
                            : compare_on_samples(&work, err);
  close_pair(&work.pair);
  for (int i = 0; i < 2; i++)
    if (work.models[i] != trial->models[i]) mf_model_free(work.models[i]);
  if (status == MF_OK)
    return mf_result_set_json(trial->result,
                              json_pack("{sb ss so}", "agree", !trial->result->shown.failed, "runtime",
                                        mf_trial_runtime_name(trial), "runs", work.runs),
                              err);
  json_decref(work.runs);
  return status;
}

mf_status mf_verify_models(mf_model *a, mf_model *b, const mf_trial_settings *settings, mf_result **out,
                           mf_error *err) {
  return mf_try_models(a, b, settings, verify, NULL, out, err);
}
