/* A part is rewritten for inputs of the shapes that the model declares. onnxruntime does not hold a model to
 * those: two sizes of one name may differ, and an annotation may be stale. A rewrite that counted on them
 * then fails the run, and the part runs again as it came, with no shapes declared. */
#include "part.h"

#include "import.h"
#include "sizes.h"

/* The part as one set of rules has rewritten it, and how many of their rewrites the check rejected. */
typedef struct {
  runner *runner;
  int rejections;
} version;

struct part {
  OrtNodeComputeInfo compute; /* first, so that onnxruntime's pointer is one to the whole */
  provider *owner;
  part *next;
  ports layout;
  ports any_sizes; /* the same, with no sizes expected */
  value_type *input_types;
  mf_model *source; /* as it came, with no shapes declared. Its copies share its weights */

  pthread_mutex_t lock; /* guards the next two, and `source` */
  version in_force;
  runner *fallback; /* NULL until a run needs it */

  version proposed;
};

/* ---- Rewriting ---- */

static int count_rejections(const mf_result *result) {
  int count = 0;
  for (int i = 0; i < result->rule_count; i++) count += result->rules[i].rejected;
  return count;
}

/* The caller frees *out, after a failure too. */
static mf_status copy_with_shapes(part *self, mf_model **out, mf_error *err) {
  pthread_mutex_lock(&self->lock);
  mf_status status = mf_model_copy(self->source, out, err);
  pthread_mutex_unlock(&self->lock);
  return status == MF_OK ? declare_sizes(*out, &self->layout, self->input_types, err) : status;
}

static void log_result(const part *self, const mf_result *result) {
  OrtLoggingLevel level = result->failed ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO;
  provider_log(self->owner, level, "rewrote a part:\n%s%s", result->text, result->remarks);
}

static mf_status rewrite(part *self, mf_engine *engine, version *out, mf_error *err) {
  mf_model *model = NULL;
  mf_result *result = NULL;
  mf_status status = copy_with_shapes(self, &model, err);
  if (status == MF_OK) status = rewrite_for_executor(self->owner, model, engine, &result, err);
  if (status == MF_OK)
    status = runner_new(model, &self->layout, &out->runner, err);
  else
    mf_model_free(model);
  if (status == MF_OK) {
    out->rejections = count_rejections(result);
    log_result(self, result);
  }
  mf_result_free(result);
  return status;
}

mf_status part_propose(part *self, mf_engine *engine, mf_error *err) {
  MF_TRY(rewrite(self, engine, &self->proposed, err));
  if (self->proposed.rejections > self->in_force.rejections)
    return mf_fail(err, MF_ERULE, "the check rejected a rewrite");
  return MF_OK;
}

void part_settle(part *self, bool accept) {
  version dropped = self->proposed;
  if (accept) {
    pthread_mutex_lock(&self->lock);
    dropped = self->in_force;
    self->in_force = self->proposed;
    pthread_mutex_unlock(&self->lock);
  }
  self->proposed = (version){0};
  runner_release(dropped.runner);
}

/* ---- Running ---- */

static mf_status plan_fallback(part *self, mf_error *err) {
  mf_model *model = NULL;
  pthread_mutex_lock(&self->lock);
  mf_status status = self->fallback ? MF_OK : mf_model_copy(self->source, &model, err);
  if (model) status = runner_new(model, &self->any_sizes, &self->fallback, err);
  pthread_mutex_unlock(&self->lock);
  return status;
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
  (void)state;
  part *self = (part *)info;
  const provider *owner = self->owner;
  pthread_mutex_lock(&self->lock);
  runner *rewritten = self->in_force.runner;
  if (rewritten) runner_hold(rewritten);
  pthread_mutex_unlock(&self->lock);

  mf_error err;
  mf_status status =
      rewritten ? runner_run(rewritten, owner->api, context, owner->threads, &err) : MF_EUNSUPPORTED;
  runner_release(rewritten);
  if (status == MF_OK) return NULL;
  if (status == MF_ENOMEM) return pass_on(owner->api, &err);
  if (rewritten)
    provider_log(owner, ORT_LOGGING_LEVEL_INFO, "running a part as it came, since %s", err.message);
  status = plan_fallback(self, &err);
  if (status == MF_OK) status = runner_run(self->fallback, owner->api, context, owner->threads, &err);
  return status == MF_OK ? NULL : pass_on(owner->api, &err);
}

static OrtStatus *create_no_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **state) {
  (void)context;
  *state = info;
  return NULL;
}

static void release_no_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

/* ---- Making a part ---- */

static const value_type *best_known_type(const provider *owner, const graph_value *value) {
  for (const edge *known = owner->edges; known; known = known->next)
    if (strcmp(known->name, value->name) == 0 && known->type.type == value->type.type) return &known->type;
  return &value->type;
}

/* The place of the value among the ports, or -1. */
static OrtStatus *find_place(const OrtApi *api, value_infos among, const graph_value *value, int *out) {
  *out = -1;
  for (size_t i = 0; i < among.count && *out < 0; i++) {
    const char *name = "";
    if (among.items[i]) TRY(api->GetValueInfoName(among.items[i], &name));
    if (strcmp(name, value->name) == 0) *out = (int)i;
  }
  return NULL;
}

/* The fused node has its ports in an order of its own. It also says which values are fed, and which are
 * wanted. */
static OrtStatus *lay_out_ports(part *self, graph *g, const OrtNode *fused_node) {
  memory *lasting = &self->owner->memory;
  ports *layout = &self->layout;
  value_infos inputs, outputs;
  TRY(read_node_ports(&g->memory, fused_node, &inputs, &outputs));
  TRY(ALLOCATE(lasting, inputs.count, layout->inputs));
  TRY(ALLOCATE(lasting, inputs.count, self->input_types));
  TRY(ALLOCATE(lasting, outputs.count, layout->outputs));
  EACH_VALUE (value, g) {
    int place = -1;
    TRY(find_place(g->api, value->producer ? outputs : inputs, value, &place));
    value->is_output = value->producer && place >= 0;
    value->is_constant = !value->producer && place < 0;
    if (place < 0) continue;
    port *added =
        value->producer ? &layout->outputs[layout->output_count++] : &layout->inputs[layout->input_count++];
    added->place = (size_t)place;
    TRY(copy_text(lasting, value->name, &added->name));
    if (!value->producer)
      TRY(copy_type(lasting, best_known_type(self->owner, value),
                    &self->input_types[layout->input_count - 1]));
  }
  return NULL;
}

/* If the rules fail, the part still runs, as it came. */
static OrtStatus *rewrite_first(part *self) {
  mf_error err;
  if (rewrite(self, self->owner->engine, &self->in_force, &err) == MF_OK) return NULL;
  provider_log(self->owner, ORT_LOGGING_LEVEL_WARNING, "a part runs without the rules: %s", err.message);
  return plan_fallback(self, &err) == MF_OK ? NULL : pass_on(self->owner->api, &err);
}

static OrtStatus *compile(part *self, graph *g, const OrtNode *fused_node) {
  TRY(lay_out_ports(self, g, fused_node));
  self->any_sizes = self->layout;
  TRY(list_expected_sizes(&self->owner->memory, self->input_types, &self->layout));
  TRY(import_graph(g, IMPORT_TO_KEEP, &self->source));
  return rewrite_first(self);
}

OrtStatus *part_new(provider *owner, const OrtGraph *handle, const OrtNode *fused_node,
                    OrtNodeComputeInfo **out) {
  part *self = NULL;
  TRY(ALLOCATE(&owner->memory, 1, self));
  *self = (part){.compute = {API_VERSION, create_no_state, compute, release_no_state},
                 .owner = owner,
                 .next = owner->parts,
                 .lock = PTHREAD_MUTEX_INITIALIZER};
  owner->parts = self;
  *out = &self->compute;
  graph g;
  OrtStatus *status = graph_read(owner->api, handle, &g);
  if (!status) status = compile(self, &g, fused_node);
  graph_free(&g);
  return status;
}

part *part_next(const part *self) { return self->next; }

void part_free(part *self) {
  runner_release(self->in_force.runner);
  runner_release(self->fallback);
  mf_model_free(self->source);
  pthread_mutex_destroy(&self->lock);
}
