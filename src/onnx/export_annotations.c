/* What a file says about values: types of inputs and outputs, value_info and quantization annotations. */
#include "onnx/export.h"

/* A runtime takes a name as a promise, and plans its memory on it. So only a user's names are stated. */
static Mf__Type *type_of(mf_arena *arena, const mf_facts *facts, bool with_names) {
  Mf__Type *type = MF_PB_NEW(arena, type);
  if (!type || !(type->tensor = MF_PB_NEW(arena, tensor_type))) return NULL;
  type->tensor->has_element = true;
  type->tensor->element = (int32_t)facts->type;
  Mf__Shape *shape = type->tensor->shape = facts->rank >= 0 ? MF_PB_NEW(arena, shape) : NULL;
  for (int axis = 0; shape && axis < facts->rank; axis++) {
    Mf__Dim *dim = MF_PB_NEW(arena, dim);
    if (!dim || !MF_PB_ADD(arena, shape, dims, dim)) return NULL;
    dim->has_size = mf_dim_is_fixed(facts->dims[axis]);
    dim->size = facts->dims[axis].constant;
    if (with_names && !dim->has_size && !mf_dim_is_unknown(facts->dims[axis]))
      dim->name = (char *)mf_dim_text(arena, facts->dims[axis]);
  }
  return type;
}

/* `was`, under the value's present name. With `needs_type`, a missing type comes from the facts, as an
 * outdated one always does. */
static Mf__ValueInfo *describe(mf_exporter *ex, const mf_value *value, const Mf__ValueInfo *was,
                               bool needs_type) {
  Mf__ValueInfo *info = MF_PB_COPY(ex->arena, value_info, value->is_redeclared ? value->origin : was);
  if (!info) return NULL;
  info->name = mf_export_name(ex, value);
  const mf_facts *facts = value->facts.type || !value->declared ? &value->facts : value->declared;
  bool is_outdated =
      ex->model->may_outdate_annotations && value->declared && mf_facts_conflict(value->declared, facts);
  if (value->is_redeclared && value->declared && value->declared->type && !is_outdated)
    info->type = type_of(ex->arena, value->declared, true);
  else if ((is_outdated || (!info->type && needs_type)) && facts->type)
    info->type = type_of(ex->arena, facts, false);
  if (info->type && !ex->anonymous) ex->annotated[value->id] = true;
  return info;
}

/* Whether the file lists a weight as an input only because its IR version demands that. */
static bool is_listed_weight(const mf_graph *graph, const Mf__ValueInfo *input) {
  const mf_value *value = mf_origin_lookup(graph->origin, mf_pb_text(input->name));
  return value && !value->is_input;
}

static void export_interface(mf_exporter *ex, const mf_graph *graph, const Mf__Graph *was, Mf__Graph *out) {
  out->n_inputs = out->n_outputs = 0;
  for (size_t i = 0, at = 0; i < (size_t)graph->inputs.count; i++, at++) {
    const mf_value *value = graph->inputs.items[i];
    while (was && at < was->n_inputs && is_listed_weight(graph, was->inputs[at])) at++;
    const Mf__ValueInfo *info = was && at < was->n_inputs ? was->inputs[at] : value->origin;
    MF_EXPORT_ADD(ex, out, inputs, describe(ex, value, info, !was));
  }
  /* A text graph may leave out its outputs' types, but ONNX requires those of the main graph. */
  bool needs_types = !was || (ex->source->is_text && graph == ex->model->graph);
  for (int i = 0; i < graph->outputs.count; i++) {
    const mf_value *value = graph->outputs.items[i]->value;
    const Mf__ValueInfo *info = was && (size_t)i < was->n_outputs ? was->outputs[i] : value->origin;
    MF_EXPORT_ADD(ex, out, outputs, describe(ex, value, info, needs_types || !info));
  }
}

static bool is_live(const mf_value *value) {
  return !value->removed && (!value->producer || value->producer->linked);
}

/* The graph's new values, by name: some have taken the names of loaded ones. */
static mf_map successors(mf_exporter *ex, const mf_graph *graph) {
  mf_map by_name = {0};
  MF_EACH_NODE (node, graph)
    for (int i = 0; node->id >= ex->source->node_count && i < node->output_count; i++) {
      mf_value *value = node->outputs[i];
      void **slot =
          value && value->origin ? mf_map_slot(&by_name, ex->arena, value->name, strlen(value->name)) : NULL;
      if (slot) *slot = value;
    }
  return by_name;
}

/* Whether what the file said of a name still holds: of *value, or as before of nothing. */
static bool follow(const mf_graph_origin *origin, const mf_map *heirs, const char *name,
                   const mf_value **value) {
  name = mf_pb_text(name);
  *value = mf_origin_lookup(origin, name);
  if (!*value || (is_live(*value) && strcmp((*value)->name, name) == 0)) return true;
  return (*value = mf_map_get(heirs, name, strlen(name)));
}

/* ONNX's inference of a new node has to agree with ours, so it needs to know as much of the inputs. Of an
 * Attention's values, for one, it takes an unknown width to be 0. */
static bool is_read_by_new_node(const mf_exporter *ex, const mf_value *value) {
  MF_EACH_USE (use, value)
    if (use->node && use->node->id >= ex->source->node_count) return true;
  return false;
}

/* Whether the value's annotation leaves open a size that is known to be fixed. */
static bool is_vague(const mf_value *value) {
  const mf_facts *said = value->declared, *known = &value->facts;
  for (int axis = 0; said && known->type && axis < known->rank; axis++)
    if (mf_dim_is_fixed(known->dims[axis]) &&
        (said->rank != known->rank || !mf_dim_is_fixed(said->dims[axis])))
      return true;
  return false;
}

static void keep_infos(mf_exporter *ex, const mf_graph_origin *origin, const mf_map *heirs,
                       Mf__ValueInfo **infos, size_t count, Mf__Graph *out) {
  for (size_t i = 0; i < count; i++) {
    const mf_value *value;
    if (!follow(origin, heirs, infos[i]->name, &value)) continue;
    Mf__ValueInfo *info = value ? describe(ex, value, infos[i], false) : infos[i];
    bool is_inner = value && value->producer && !value->graph->function && !mf_value_is_output(value);
    if (info && is_inner && is_vague(value) && is_read_by_new_node(ex, value))
      info->type = type_of(ex->arena, &value->facts, false);
    MF_EXPORT_ADD(ex, out, infos, info);
  }
}

static void keep_quantizations(mf_exporter *ex, const mf_graph_origin *origin, const mf_map *heirs,
                               Mf__Graph *out) {
  out->n_quantizations = 0;
  MF_PB_EACH (note, origin->message, quantizations) {
    const mf_value *value;
    bool holds = follow(origin, heirs, (*note)->tensor, &value) && !(value && ex->names[value->id]);
    MF_PB_EACH (entry, *note, parameters)
      holds = holds && follow(origin, heirs, (*entry)->value, &value) && !(value && ex->names[value->id]);
    if (holds) MF_EXPORT_ADD(ex, out, quantizations, *note);
  }
}

/* ONNX's own inference stops at an op of another domain, and tools such as onnxruntime's quantizers need the
 * types after it. A function's types may differ from call to call, so there only our own ops get them. */
static void annotate_new_nodes(mf_exporter *ex, const mf_graph *graph, Mf__Graph *out) {
  MF_EACH_NODE (node, graph) {
    bool is_own_op = !node->function && strcmp(node->domain, MF_DOMAIN_FUSED) == 0;
    if (graph->function && !is_own_op) continue;
    for (int i = 0; i < node->output_count; i++) {
      const mf_value *value = node->outputs[i];
      if (!value || !value->facts.type || ex->annotated[value->id]) continue;
      if (node->id >= ex->source->node_count || is_read_by_new_node(ex, value))
        MF_EXPORT_ADD(ex, out, infos, describe(ex, value, NULL, true));
    }
  }
}

void mf_export_annotations(mf_exporter *ex, const mf_graph *graph, Mf__Graph *out) {
  const mf_graph_origin *origin = graph->origin;
  const Mf__Graph *was = origin ? origin->message : NULL;
  bool is_body = graph->function && !graph->owner;
  if (!is_body) export_interface(ex, graph, was, out);
  out->n_infos = 0;

  if (origin) {
    mf_map heirs = successors(ex, graph);
    const Mf__Function *function = is_body ? graph->function->origin : NULL;
    if (function) keep_infos(ex, origin, &heirs, function->infos, function->n_infos, out);
    if (was) keep_infos(ex, origin, &heirs, was->infos, was->n_infos, out);
    if (was) keep_quantizations(ex, origin, &heirs, out);
  }
  annotate_new_nodes(ex, graph, out);
}
