/* A session: a model, its plan and the threads that run it. */
#include "base/cancel.h"
#include "base/isolate.h"
#include "engine/engine.h"
#include "engine/result.h"
#include "exec/run.h"
#include "model/model.h"

#include <stdlib.h>

struct mf_session {
  mf_model *model;
  bool owns_model;
  unsigned flags;
  mf_plan *plan;
  mf_plan *outdated; /* kept for one more run, whose inputs may be its outputs */
  int64_t revision;  /* of the model, when it was planned */
  bool is_deep;      /* it has nested subgraphs or calls, so each run gets a large stack */
  int threads;
  mf_pool *pool;
};

static bool has_nested_bodies(const mf_plan *plan) {
  const mf_segment *segment;
  for (int i = 0; (segment = mf_plan_segment(plan, i)); i++)
    if (segment->depth > 1) return true;
  return false;
}

static mf_status make_plan(void *context, mf_error *err) {
  mf_session *session = context;
  mf_plan *plan;
  MF_TRY(mf_model_prepare(session->model, NULL, err));
  MF_TRY(mf_plan_new(session->model, session->flags, &plan, err));
  if (session->outdated)
    mf_plan_free(session->plan); /* it has not run */
  else
    session->outdated = session->plan;
  session->plan = plan;
  session->revision = session->model->revision;
  session->is_deep = has_nested_bodies(plan);
  return MF_OK;
}

static mf_status keep_plan_current(mf_session *session, mf_error *err) {
  bool is_current = session->plan && session->revision == session->model->revision;
  return is_current ? MF_OK : mf_isolate(make_plan, session, err);
}

mf_status mf_session_open(mf_model *model, const mf_session_options *options, mf_session **out,
                          mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  *out = NULL;
  mf_session_options given = options ? *options : (mf_session_options){0};
  if (given.threads < 0)
    return mf_fail(err, MF_EINVAL, "threads is %d, but must not be negative", given.threads);
  MF_TRY(mf_model_prepare(model, given.engine ? &given.engine->host_ops : NULL, err));
  mf_session *session = malloc(sizeof *session);
  if (!session) return mf_fail_memory(err);
  *session = (mf_session){.model = model,
                          .flags = given.reference ? MF_PLAN_REFERENCE : 0,
                          .threads = given.threads || !given.engine ? given.threads : given.engine->threads};
  mf_status status = keep_plan_current(session, err);
  if (status == MF_OK)
    *out = session;
  else
    mf_session_free(session);
  return status;
}

mf_status mf_session_new(const mf_engine *engine, const mf_model_source *source, mf_session **out,
                         mf_error *err) {
  *out = NULL;
  mf_model *model;
  MF_TRY(mf_model_load(source, &model, err));
  mf_status status = mf_session_open(model, &(mf_session_options){.engine = engine}, out, err);
  if (*out)
    (*out)->owns_model = true;
  else
    mf_model_free(model);
  return status;
}

void mf_session_free(mf_session *session) {
  if (!session) return;
  mf_pool_free(session->pool);
  mf_plan_free(session->plan);
  mf_plan_free(session->outdated);
  if (session->owns_model) mf_model_free(session->model);
  free(session);
}

const mf_value *mf_session_input(const mf_session *session, int index) {
  return mf_graph_input(session->model->graph, index);
}

const mf_value *mf_session_output(const mf_session *session, int index) {
  return mf_graph_output(session->model->graph, index);
}

/* ---- Running ---- */

typedef struct {
  const mf_run_settings *settings;
  int index;
  mf_tensor *tensor;
  mf_error *err;
  mf_status status;
} placement;

static void ask_host(void *data) {
  placement *asked = data;
  asked->status =
      asked->settings->place_output(asked->settings->context, asked->index, asked->tensor, asked->err);
}

static mf_status place_output(void *settings, int index, mf_tensor *tensor, mf_error *err) {
  placement asked = {settings, index, tensor, err, MF_OK};
  mf_call_host(ask_host, &asked);
  return asked.status;
}

MF_ISOLATABLE(mf_session_run_with, mf_session *, mf_named_tensors, const mf_run_settings *,
              mf_named_tensors *)
mf_status mf_session_run_with(mf_session *session, mf_named_tensors inputs, const mf_run_settings *settings,
                              mf_named_tensors *outputs, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  *outputs = (mf_named_tensors){0};
  mf_run_settings given = settings ? *settings : (mf_run_settings){0};
  MF_TRY(keep_plan_current(session, err));
  if (session->is_deep) MF_ISOLATE(mf_session_run_with, session, inputs, settings, outputs);
  if (!given.parallel && !session->pool) MF_TRY(mf_pool_new(session->threads, &session->pool, err));
  mf_run_options options = {.parallel = given.parallel ? given.parallel : mf_pool_parallel(session->pool),
                            .cancel = mf_cancel_flag(given.cancel),
                            .place_output = given.place_output ? place_output : NULL,
                            .context = &given};
  MF_TRY(mf_plan_run(session->plan, inputs, &options, outputs, err));
  mf_plan_free(session->outdated);
  session->outdated = NULL;
  return MF_OK;
}

mf_status mf_session_run(mf_session *session, mf_named_tensors inputs, const mf_cancel *cancel,
                         mf_named_tensors *outputs, mf_error *err) {
  return mf_session_run_with(session, inputs, &(mf_run_settings){.cancel = cancel}, outputs, err);
}

/* ---- The plan, for people ---- */

static void say_segment(FILE *out, int index, const mf_segment *segment) {
  int indent = 2 * segment->depth;
  mf_say(out, MF_STYLE_BOLD, "%4d %*s%-10s", index, indent, "", segment->scheduler);
  for (int i = 0; i < segment->node_count; i++)
    mf_say(out, MF_STYLE_PLAIN, "%s %s \"%s\"", i ? "," : "", segment->nodes[i]->op_type,
           mf_node_label(segment->nodes[i]));
  putc('\n', out);
  for (int i = 0; i < segment->refusal_count; i++)
    mf_say(out, MF_STYLE_DIM, "%*s%s declined: %s\n", indent + 7, "", segment->refusals[i].scheduler,
           segment->refusals[i].reason);
}

mf_status mf_session_plan(mf_session *session, mf_result **out, mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  mf_whole_result *result = mf_result_new();
  mf_status status = result ? keep_plan_current(session, err) : MF_ENOMEM;
  const mf_segment *segment;
  for (int i = 0; status == MF_OK && (segment = mf_plan_segment(session->plan, i)); i++)
    say_segment(result->text, i, segment);
  return mf_result_finish(result, status, out, err);
}
