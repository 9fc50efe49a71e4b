/* Functions, opsets and the model, from the IR to messages. */
#include "base/integers.h"
#include "onnx/export.h"

/* The IR versions that brought these things. */
enum { IR_FUNCTIONS = 8, IR_FUNCTION_DEFAULTS = 9, IR_FUNCTION_INFOS = 10 };

const mf_source *mf_source_of(const mf_model *model) {
  static const mf_source none;
  return model->origin ? model->origin : &none;
}

/* ---- Opsets ---- */

static bool is_used(const mf_exporter *ex, const char *domain) {
  MF_EACH (used, &ex->domains)
    if (strcmp(*used, domain) == 0) return true;
  return !*domain || ex->domains.count > MF_MAX_OPSETS;
}

/* The list comes in holding the file's imports. One that a rule added is left out if no node needs it now. */
static void export_opsets(mf_exporter *ex, const mf_opsets *now, Mf__Opset ***opsets, size_t *count) {
  const struct {
    Mf__Opset **opsets;
    size_t n_opsets;
  } was = {*opsets, *count};
  struct {
    Mf__Opset **opsets;
    size_t n_opsets;
  } out = {0};
  MF_PB_EACH (old, &was, opsets) MF_EXPORT_ADD(ex, &out, opsets, MF_PB_COPY(ex->arena, opset, *old));
  MF_EACH (opset, now) {
    bool is_changed = opset->version != mf_pb_opset(was.opsets, was.n_opsets, opset->domain),
         is_listed = false;
    MF_PB_EACH (listed, &out, opsets) {
      if (!is_changed || strcmp(mf_pb_domain((*listed)->domain), opset->domain) != 0) continue;
      is_listed = true;
      (*listed)->has_version = true;
      (*listed)->version = opset->version;
    }
    Mf__Opset fresh = {PROTOBUF_C_MESSAGE_INIT(&mf__opset__descriptor), (char *)opset->domain, true,
                       opset->version};
    if (is_changed && !is_listed && is_used(ex, opset->domain))
      MF_EXPORT_ADD(ex, &out, opsets, MF_PB_COPY(ex->arena, opset, &fresh));
  }
  *opsets = out.opsets;
  *count = out.n_opsets;
}

/* ---- Functions ---- */

static Mf__Function *export_function(mf_exporter *ex, const mf_function *function) {
  Mf__Function *out = MF_PB_COPY(ex->arena, function, function->origin);
  if (!out) return NULL;
  out->name = mf_export_text(function->name, out->name);
  out->domain = mf_export_domain(function->domain, out->domain);
  out->overload = function->definition ? NULL : mf_export_text(function->overload, out->overload);
  out->n_inputs = out->n_outputs = out->n_parameters = out->n_defaults = 0;
  MF_EACH (input, &function->body->inputs) MF_EXPORT_ADD(ex, out, inputs, mf_export_name(ex, *input));
  MF_EACH (output, &function->body->outputs)
    MF_EXPORT_ADD(ex, out, outputs, mf_export_name(ex, (*output)->value));
  MF_EACH (attr, &function->attrs) {
    if (attr->kind)
      MF_EXPORT_ADD(ex, out, defaults, mf_export_attribute(ex, attr));
    else
      MF_EXPORT_ADD(ex, out, parameters, (char *)attr->name);
  }
  const Mf__Graph *body = mf_export_graph(ex, function->body);
  if (!body) return NULL;
  out->nodes = body->nodes, out->n_nodes = body->n_nodes;
  out->infos = body->infos, out->n_infos = body->n_infos;
  return out;
}

static void add_function(mf_exporter *ex, const mf_function *function, const char *name) {
  Mf__Function *out = export_function(ex, function);
  if (!out) return;
  if (name) out->name = (char *)name;
  export_opsets(ex, &function->opsets, &out->opsets, &out->n_opsets);
  (void)MF_PUSH(ex->arena, &ex->functions, out);
}

/* The count of attempts to take a name, made if need be. */
static int *name_attempts(mf_exporter *ex, const char *name) {
  void **slot = name ? mf_map_slot(&ex->taken_function_names, ex->arena, name, strlen(name)) : NULL;
  if (slot && !*slot) *slot = MF_NEW(ex->arena, int, 1);
  return slot ? *slot : NULL;
}

/* Bodies that differ get names that differ: onnxruntime mixes up overloads. */
static const char *take_function_name(mf_exporter *ex, const char *stem) {
  int *of_stem = name_attempts(ex, stem);
  if (!of_stem || ++*of_stem == 1) return stem;
  for (;; ++*of_stem) {
    const char *name = mf_arena_printf(ex->arena, "%s_%d", stem, *of_stem);
    int *of_name = name_attempts(ex, name);
    if (!of_name || ++*of_name == 1) return of_name ? name : stem;
  }
}

/* The place of the name that all functions with this name and body share. */
static void **shared_name(mf_exporter *ex, const mf_function *function) {
  mf_exporter anonymous = *ex;
  anonymous.anonymous = true;
  anonymous.given_names = (mf_map){0};
  anonymous.numbered = 0;
  anonymous.domains = (__typeof__(ex->domains)){0};
  const Mf__Function *form = export_function(&anonymous, function);
  uint8_t *bytes =
      ex->arena->failed ? NULL : mf_arena_take(ex->arena, mf__function__get_packed_size(form), 1);
  return bytes ? mf_map_slot(&ex->function_names, ex->arena, bytes, mf__function__pack(form, bytes)) : NULL;
}

static void export_callees(mf_exporter *ex, const mf_graph *graph) {
  MF_EACH_NODE (node, graph) {
    if (node->function && node->function->definition) mf_export_defined(ex, node->function);
    const mf_graph *inner;
    for (int i = 0; (inner = mf_node_subgraph(node, i)); i++) export_callees(ex, inner);
  }
}

const char *mf_export_defined(mf_exporter *ex, const mf_function *function) {
  uintptr_t key = (uintptr_t)function;
  void **own = ex->arena->failed ? NULL : mf_map_slot(&ex->function_names, ex->arena, &key, sizeof key);
  if (!own || *own) return own ? *own : "";
  *own = (char *)function->name;
  export_callees(ex, function->body); /* so that the anonymous pass only looks their names up */
  void **shared = shared_name(ex, function);
  if (!shared) return "";
  if (!*shared) add_function(ex, function, *shared = (char *)take_function_name(ex, function->name));
  return *own = *shared;
}

/* ---- The model ---- */

static int64_t version_for_opset(const mf_model *model) {
  const Mf__Model *was = mf_source_of(model)->message;
  int64_t opset = mf_graph_opset(model->graph, "");
  bool has_moved = !was || opset != mf_pb_opset(was->opsets, was->n_opsets, "");
  return has_moved ? mf_max(model->ir_version, mf_ir_version_of_opset(opset)) : model->ir_version;
}

/* Raised only for what edits have brought: some runtimes refuse newer versions, and the file was good. */
static int64_t needed_ir_version(const mf_exporter *ex, const Mf__Model *out) {
  const Mf__Model *was = ex->source->message;
  int64_t version = version_for_opset(ex->model);
  MF_EACH (it, &ex->model->functions) {
    const Mf__Function *loaded = (*it)->origin;
    if ((*it)->removed || !out->n_functions) continue;
    if (!loaded) version = mf_max(version, IR_FUNCTIONS);
    MF_EACH (attr, &(*it)->attrs)
      if (!loaded && attr->kind) version = mf_max(version, IR_FUNCTION_DEFAULTS);
  }
  bool had_infos = false, has_infos = false;
  if (was)
    MF_PB_EACH (function, was, functions) had_infos |= (*function)->n_infos > 0;
  MF_PB_EACH (function, out, functions) has_infos |= (*function)->n_infos > 0;
  return has_infos && !had_infos ? mf_max(version, IR_FUNCTION_INFOS) : version;
}

/* Puts the weights back among the inputs, where the file had them. From IR version 4 on they stay out, since
 * there a listed weight is one that the caller may replace. */
static void list_weights(mf_exporter *ex, Mf__Graph *out) {
  const mf_graph_origin *origin = ex->model->graph->origin;
  if (!origin || !origin->message) return;
  Mf__ValueInfo **inputs = out->inputs;
  size_t count = out->n_inputs, next = 0;
  out->n_inputs = 0;
  MF_PB_EACH (was, origin->message, inputs) {
    const mf_value *value = mf_origin_lookup(origin, mf_pb_text((*was)->name));
    if (!value) continue;
    Mf__ValueInfo *info = value->is_input || value->removed ? NULL : MF_PB_COPY(ex->arena, value_info, *was);
    if (info) info->name = mf_export_name(ex, value);
    if (!info && value->is_input && next < count) info = inputs[next++];
    if (info) MF_EXPORT_ADD(ex, out, inputs, info);
  }
  while (next < count) MF_EXPORT_ADD(ex, out, inputs, inputs[next++]);
}

static void export_model(mf_exporter *ex, Mf__Model *out) {
  const mf_model *model = ex->model;
  mf_export_choose_names(ex);
  MF_EACH (function, &model->functions) {
    int *attempts =
        (*function)->definition || (*function)->removed ? NULL : name_attempts(ex, (*function)->name);
    if (attempts) *attempts = 1;
  }
  MF_EACH (function, &model->functions)
    if (!(*function)->definition && !(*function)->removed) add_function(ex, *function, NULL);
  out->graph = mf_export_graph(ex, model->graph);
  out->functions = ex->functions.items;
  out->n_functions = (size_t)ex->functions.count;
  export_opsets(ex, &model->opsets, &out->opsets, &out->n_opsets);
  mf_export_metadata(ex, &model->metadata, &out->metadata, &out->n_metadata);
  out->ir_version = needed_ir_version(ex, out);
  out->has_ir_version |= out->ir_version != 0;
  if (out->graph && ex->initializers_are_inputs && out->ir_version < MF_IR_PLAIN_INITIALIZERS)
    list_weights(ex, out->graph);
}

mf_status mf_export(const mf_model *model, mf_arena *arena, Mf__Model **out, mf_error *err) {
  mf_exporter ex = {.model = model,
                    .source = mf_source_of(model),
                    .arena = arena,
                    .names = MF_NEW(arena, const char *, model->values.count),
                    .annotated = MF_NEW(arena, bool, model->values.count),
                    .initializers_are_inputs = version_for_opset(model) < MF_IR_PLAIN_INITIALIZERS};
  *out = MF_PB_COPY(arena, model, ex.source->message);
  if (*out && ex.names && ex.annotated) export_model(&ex, *out);
  if (arena->failed) return mf_fail_memory(err);
  return ex.fault ? mf_fail(err, MF_EUNSUPPORTED, "%s", ex.fault) : MF_OK;
}
