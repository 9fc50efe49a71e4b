/* A session: a model, its plan and the threads that run it. */
#include "engine/cancel.h"
#include "engine/engine.h"
#include "engine/model.h"
#include "exec/run.h"

#include <stdlib.h>

struct mf_session {
  mf_model *model;
  mf_plan *plan;
  mf_pool *pool;
};

mf_status mf_session_new(const mf_engine *engine, const mf_model_source *source, mf_session **out,
                         mf_error *err) {
  *out = NULL;
  mf_session *session = calloc(1, sizeof *session);
  if (!session) return mf_fail_memory(err);
  mf_status status = mf_model_open(source, &engine->host_ops, &session->model, err);
  if (status == MF_OK) status = mf_plan_new(session->model, 0, &session->plan, err);
  if (status == MF_OK) status = mf_pool_new(engine->threads, &session->pool, err);
  if (status == MF_OK)
    *out = session;
  else
    mf_session_free(session);
  return status;
}

mf_status mf_session_run(mf_session *session, mf_named_tensors inputs, const mf_cancel *cancel,
                         mf_named_tensors *outputs, mf_error *err) {
  mf_run_options options = {.parallel = mf_pool_parallel(session->pool), .cancel = mf_cancel_flag(cancel)};
  return mf_plan_run(session->plan, inputs, &options, outputs, err);
}

void mf_session_free(mf_session *session) {
  if (!session) return;
  mf_pool_free(session->pool);
  mf_plan_free(session->plan);
  mf_model_free(session->model);
  free(session);
}
