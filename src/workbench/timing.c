#include "workbench/timing.h"

#include "base/clock.h"
#include "workbench/text.h"

#include <math.h>
#include <string.h>

enum { USUAL_SIZE = 128, LEAST_RUNS = 3, PROFILED_RUNS = 4, STEPS = 1000 };

typedef struct {
  mf_model_trial *trial;
  mf_timing *timing;
  mf_plan *plans[2];
  mf_ort_session *sessions[2];
} timer;

static void add_segment(mf_arena *arena, mf_timed_model *timed, const mf_segment *segment) {
  mf_texts ops = {0};
  for (int i = 0; i < segment->node_count; i++) (void)MF_PUSH(arena, &ops, segment->nodes[i]->op_type);
  mf_timed_part part = {
      .scheduler = segment->scheduler,
      .ops = mf_join(arena, &ops, " "),
      .name = mf_node_label(segment->nodes[segment->node_count - 1]),
      .nodes = mf_arena_copy(arena, segment->nodes, (size_t)segment->node_count, sizeof(mf_node *)),
      .node_count = segment->node_count,
      .is_reference = strcmp(segment->scheduler, "reference") == 0,
      .seconds = INFINITY};
  (void)MF_PUSH(arena, &timed->parts, part);
}

static mf_status prepare(timer *t, int which, mf_error *err) {
  mf_model_trial *trial = t->trial;
  mf_model *model = trial->models[which];
  t->timing->models[which].seconds = INFINITY;
  if (trial->settings.runtime) return mf_trial_session(trial, model, which, false, &t->sessions[which], err);
  if (mf_plan_new(model, 0, &t->plans[which], err) != MF_OK) return mf_error_prefix(err, "%s", model->title);
  const mf_segment *segment;
  for (int i = 0; (segment = mf_plan_segment(t->plans[which], i)); i++)
    add_segment(trial->arena, &t->timing->models[which], segment);
  return trial->arena->failed ? mf_fail_memory(err) : MF_OK;
}

static mf_status time_once(timer *t, int which, mf_error *err) {
  mf_timed_model *timed = &t->timing->models[which];
  const mf_sample *sample = &t->timing->sample;
  mf_run_options options = t->trial->running;
  options.timed = true;
  double start = mf_seconds();
  mf_status status = t->plans[which]
                         ? mf_plan_run(t->plans[which], sample->inputs, &options, &(mf_named_tensors){0}, err)
                         : mf_ort_session_run(t->sessions[which], sample->inputs, NULL, err);
  if (status != MF_OK)
    return mf_error_prefix(err, "%s, on %s", t->trial->models[which]->title, sample->sizes);
  timed->seconds = fmin(timed->seconds, mf_seconds() - start);
  for (int i = 0; i < timed->parts.count; i++)
    timed->parts.items[i].seconds =
        fmin(timed->parts.items[i].seconds, mf_plan_segment(t->plans[which], i)->seconds);
  return MF_OK;
}

/* The sizes that are not given halve until the model takes them, as a short table of positions may demand. */
static mf_status choose_inputs(timer *t, mf_error *err) {
  const mf_trial_settings *settings = &t->trial->settings;
  mf_sample *sample = &t->timing->sample;
  if (settings->feed) {
    *sample = (mf_sample){.inputs = *settings->feed, .sizes = settings->feed_name};
    return MF_OK;
  }
  mf_sample_options options = t->trial->sampling;
  mf_status status = MF_EINVAL;
  for (options.usual_size = USUAL_SIZE; status == MF_EINVAL && options.usual_size > 0;
       options.usual_size /= 2) {
    MF_TRY(mf_sample_inputs(t->trial->arena, t->trial->models[0], &options, sample, err));
    if (!*sample->sizes) sample->sizes = "made-up inputs";
    status = time_once(t, 0, err);
  }
  return status;
}

/* The models take turns, so that a busy moment costs both alike. */
static mf_status take_turns(timer *t, mf_error *err) {
  double seconds = t->trial->settings.seconds ? *t->trial->settings.seconds : 1, start = mf_seconds();
  if (!(seconds >= 0 && seconds < INT_MAX))
    return mf_fail(err, MF_EINVAL, "cannot measure for %g seconds", seconds);
  for (double passed = 0; t->timing->runs < LEAST_RUNS || passed < seconds; passed = mf_seconds() - start) {
    double done = fmin(fmin(passed / seconds, 1), (double)t->timing->runs / LEAST_RUNS);
    MF_TRY(mf_tell_progress(&t->trial->settings.monitor, "Measuring", (int)(STEPS * done), STEPS, err));
    for (int which = 0; which < t->trial->count; which++) MF_TRY(time_once(t, which, err));
    t->timing->runs++;
  }
  return MF_OK;
}

/* The runtime's profiler slows it down, so the parts are timed in a session of their own. */
static mf_status profile(timer *t, int which, mf_error *err) {
  mf_model_trial *trial = t->trial;
  mf_ort_session **session = &t->sessions[which];
  mf_ort_session_free(*session);
  MF_TRY(mf_trial_session(trial, trial->models[which], which, true, session, err));
  for (int run = 0; run < PROFILED_RUNS; run++) {
    MF_TRY(mf_tell_progress(&trial->settings.monitor, "Profiling", run, PROFILED_RUNS, err));
    MF_TRY(mf_ort_session_run(*session, t->timing->sample.inputs, NULL, err));
  }
  mf_profile nodes;
  MF_TRY(mf_ort_session_profile(*session, trial->arena, &nodes, err));
  MF_EACH (node, &nodes) {
    bool is_ours = strstr(node->op, "MoonfuseExecutionProvider") == node->op; /* each is named anew */
    mf_timed_part part = {is_ours ? "provider" : "ort", is_ours ? "what the provider took" : node->op,
                          node->name, .seconds = node->seconds};
    if (!MF_PUSH(trial->arena, &t->timing->models[which].parts, part)) return mf_fail_memory(err);
  }
  return MF_OK;
}

static mf_status measure(timer *t, mf_error *err) {
  for (int which = 0; which < t->trial->count; which++) MF_TRY(prepare(t, which, err));
  MF_TRY(choose_inputs(t, err));
  MF_TRY(take_turns(t, err));
  for (int which = 0; t->trial->settings.runtime && which < t->trial->count; which++)
    MF_TRY(profile(t, which, err));
  return MF_OK;
}

mf_status mf_time_models(mf_model_trial *trial, mf_timing *out, mf_error *err) {
  *out = (mf_timing){0};
  timer t = {.trial = trial, .timing = out};
  mf_status status = measure(&t, err);
  for (int which = 0; which < trial->count; which++) {
    mf_plan_free(t.plans[which]);
    mf_ort_session_free(t.sessions[which]);
  }
  return status;
}

double mf_warn_of_reference(const mf_model_trial *trial, const mf_timed_model *timed, const char *title) {
  double all = 0, slow = 0;
  const mf_timed_part *slowest = NULL;
  MF_EACH (part, &timed->parts) {
    all += part->seconds;
    slow += part->is_reference ? part->seconds : 0;
    if (part->is_reference && (!slowest || part->seconds > slowest->seconds)) slowest = part;
  }
  double share = all > 0 ? slow / all : 0;
  if (slowest && share >= MF_MISLEADING_SHARE)
    mf_say(trial->result->text, MF_STYLE_WARNING,
           "\n%.0f%% of the time of %s is in reference evaluators, such as that of %s. They are made for "
           "checking,\n"
           "not for speed; --runtime ort times the model on onnxruntime.\n",
           100 * share, title, slowest->ops);
  return share;
}
