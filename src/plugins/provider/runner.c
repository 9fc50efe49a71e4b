#include "runner.h"

#include <pthread.h>
#include <stdatomic.h>

/* A session of the model, with room for one run's inputs. A session serves one run at a time, so a runner
 * opens another lane whenever all that it has are busy. */
typedef struct lane {
  struct lane *next;
  mf_session *session;
  mf_named_tensor inputs[];
} lane;

struct runner {
  atomic_int holders;
  mf_model *model;
  const ports *layout;
  pthread_mutex_t lock; /* guards `idle`, and the model while a session is opened */
  lane *idle;
};

static mf_status take_status(const OrtApi *api, OrtStatus *status, mf_error *err) {
  if (!status) return MF_OK;
  mf_error_set(err, MF_EINVAL, "%s", api->GetErrorMessage(status));
  api->ReleaseStatus(status);
  return MF_EINVAL;
}

/* ---- Lanes ---- */

static mf_status open_lane(runner *self, lane **out, mf_error *err) {
  lane *made = calloc(1, sizeof *made + (size_t)self->layout->input_count * sizeof *made->inputs);
  if (!made) return mf_fail_memory(err);
  for (int i = 0; i < self->layout->input_count; i++) made->inputs[i].name = self->layout->inputs[i].name;
  mf_status status = mf_session_open(self->model, &(mf_session_options){.threads = 1}, &made->session, err);
  if (status == MF_OK)
    *out = made;
  else
    free(made);
  return status;
}

static mf_status take_lane(runner *self, lane **out, mf_error *err) {
  mf_status status = MF_OK;
  pthread_mutex_lock(&self->lock);
  if ((*out = self->idle))
    self->idle = self->idle->next;
  else
    status = open_lane(self, out, err);
  pthread_mutex_unlock(&self->lock);
  return status;
}

static void return_lane(runner *self, lane *used) {
  pthread_mutex_lock(&self->lock);
  used->next = self->idle;
  self->idle = used;
  pthread_mutex_unlock(&self->lock);
}

mf_status runner_new(mf_model *model, const ports *layout, runner **out, mf_error *err) {
  runner *self = *out = malloc(sizeof *self);
  if (!self) {
    mf_model_free(model);
    return mf_fail_memory(err);
  }
  *self = (runner){.holders = 1, .model = model, .layout = layout, .lock = PTHREAD_MUTEX_INITIALIZER};
  if (open_lane(self, &self->idle, err) == MF_OK) return MF_OK;
  runner_release(self);
  *out = NULL;
  return err->status;
}

void runner_hold(runner *self) { self->holders++; }

void runner_release(runner *self) {
  if (!self || --self->holders > 0) return;
  for (lane *next; self->idle; self->idle = next) {
    next = self->idle->next;
    mf_session_free(self->idle->session);
    free(self->idle);
  }
  mf_model_free(self->model);
  pthread_mutex_destroy(&self->lock);
  free(self);
}

/* ---- Running ---- */

typedef struct {
  const OrtApi *api;
  OrtKernelContext *context;
  const ports *layout;
} run;

static mf_status place_output(void *context, int index, mf_tensor *tensor, mf_error *err) {
  const run *r = context;
  mf_tensor placed = *tensor;
  OrtStatus *status = get_output(r->api, r->context, r->layout->outputs[index].place, &placed);
  tensor->data = placed.data;
  return take_status(r->api, status, err);
}

static bool has_expected_sizes(const ports *layout, const mf_named_tensor *inputs) {
  for (const expected_size *e = layout->expected; e < layout->expected + layout->expected_count; e++) {
    const mf_tensor *sizes = &inputs[e->input].tensor;
    int64_t wanted = e->source < 0 ? e->number : inputs[e->source].tensor.shape[e->axis];
    if (e->element >= mf_tensor_count(sizes) || ((const int64_t *)sizes->data)[e->element] != wanted)
      return false;
  }
  return true;
}

static mf_status run_in_lane(run *r, lane *in, int threads, mf_error *err) {
  for (int i = 0; i < r->layout->input_count; i++) {
    OrtStatus *status = get_input(r->api, r->context, r->layout->inputs[i].place, &in->inputs[i].tensor);
    if (status) return take_status(r->api, status, err);
  }
  if (!has_expected_sizes(r->layout, in->inputs))
    return mf_fail(err, MF_EINVAL, "its inputs' sizes are not related as the model declares");
  session_threads lent;
  mf_run_settings settings = {.parallel = borrow_threads(&lent, r->api, r->context, threads),
                              .place_output = place_output,
                              .context = r};
  mf_named_tensors inputs = {in->inputs, r->layout->input_count}, outputs;
  return mf_session_run_with(in->session, inputs, &settings, &outputs, err);
}

mf_status runner_run(runner *self, const OrtApi *api, OrtKernelContext *context, int threads, mf_error *err) {
  lane *taken = NULL;
  MF_TRY(take_lane(self, &taken, err));
  mf_status status = run_in_lane(&(run){api, context, self->layout}, taken, threads, err);
  return_lane(self, taken);
  return status;
}
