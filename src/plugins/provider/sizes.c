#include "sizes.h"

/* ---- From the whole graph ---- */

enum { LONGEST_NAME = 256 };

static bool is_unknown(const char *size) { return strcmp(size, "?") == 0; }

static OrtStatus *adopt_elements(graph *g, graph_value *value) {
  value_type *type = &value->type;
  int64_t count = type->rank == 0 ? 1 : type->rank == 1 ? type->shape[0] : 0;
  if (type->type != MF_INT64 || count < 1 || count > MF_MAX_RANK) return NULL;
  char text[LONGEST_NAME];
  mf_error err;
  for (int i = 0; i < count; i++) {
    if (mf_value_element_text(value->imported, i, text, sizeof text, &err) != MF_OK || is_unknown(text))
      return NULL;
    TRY(copy_text(&g->memory, text, &type->elements[i]));
  }
  type->element_count = (int)count;
  return NULL;
}

/* A size that onnxruntime alone takes to be fixed, as after an op that moonfuse does not know, stays so. */
static OrtStatus *adopt_sizes(graph *g, graph_value *value) {
  mf_value_info inferred = mf_value_describe(value->imported);
  value_type *type = &value->type;
  if (inferred.rank < 0) return NULL;
  bool is_annotated = inferred.rank == type->rank;
  type->rank = inferred.rank;
  for (int axis = 0; axis < type->rank; axis++) {
    char text[LONGEST_NAME];
    mf_error err;
    if (inferred.shape[axis] >= 0 || !is_annotated) type->shape[axis] = inferred.shape[axis];
    type->names[axis] = NULL;
    if (type->shape[axis] < 0 &&
        mf_value_size_text(value->imported, axis, text, sizeof text, &err) == MF_OK && !is_unknown(text))
      TRY(copy_text(&g->memory, text, &type->names[axis]));
  }
  return adopt_elements(g, value);
}

typedef struct {
  graph *graph;
  OrtStatus *status;
} adoption;

static void adopt_all_sizes(void *context) {
  adoption *work = context;
  EACH_VALUE (value, work->graph)
    if (!work->status && !value->is_constant) work->status = adopt_sizes(work->graph, value);
}

OrtStatus *adopt_inferred_sizes(graph *g, mf_model *model) {
  adoption work = {g, NULL};
  mf_error err;
  bool failed = mf_model_with_hints(model, adopt_all_sizes, &work, &err) != MF_OK;
  return failed && !work.status ? pass_on(g->api, &err) : work.status;
}

/* ---- To a part ---- */

static bool find_size(const char *text, const value_type *inputs, int input_count, expected_size *out) {
  char *end = NULL;
  out->number = strtoll(text, &end, 10);
  out->source = -1;
  if (!*end) return true;
  for (out->source = 0; out->source < input_count; out->source++)
    for (out->axis = 0; out->axis < inputs[out->source].rank; out->axis++) {
      const char *name = inputs[out->source].names[out->axis];
      if (name && strcmp(name, text) == 0) return true;
    }
  return false;
}

OrtStatus *list_expected_sizes(memory *from, const value_type *inputs, ports *layout) {
  size_t most = 0;
  for (int input = 0; input < layout->input_count; input++) most += (size_t)inputs[input].element_count;
  TRY(ALLOCATE(from, most, layout->expected));
  for (int input = 0; input < layout->input_count; input++) {
    expected_size *listed = layout->expected + layout->expected_count;
    bool found_all = true;
    for (int i = 0; i < inputs[input].element_count && found_all; i++) {
      listed[i] = (expected_size){.input = input, .element = i};
      found_all = find_size(inputs[input].elements[i], inputs, layout->input_count, &listed[i]);
    }
    if (found_all) layout->expected_count += inputs[input].element_count;
  }
  return NULL;
}

/* These do nothing once `err` has a failure. */
static mf_value *add_node(mf_graph *to, mf_node_spec spec, mf_error *err) {
  mf_node *node = NULL;
  return !err->status && mf_graph_new_node(to, &spec, &node, err) == MF_OK ? mf_node_output_at(node, 0)
                                                                           : NULL;
}

static mf_value *add_number(mf_graph *to, int64_t number, int rank, mf_error *err) {
  mf_tensor tensor = mf_tensor_over(&number, MF_INT64, rank, (int64_t[]){1});
  mf_value *value = NULL;
  if (!err->status) mf_graph_new_constant(to, NULL, &tensor, false, &value, err);
  return value;
}

/* A scalar, or a vector of one. */
static mf_value *add_size(mf_graph *to, const expected_size *size, int rank, mf_error *err) {
  if (size->source < 0) return add_number(to, size->number, rank, err);
  mf_value *source = mf_graph_input(to, size->source);
  mf_value *shape = add_node(to, (mf_node_spec){"Shape", .inputs = &source, .input_count = 1}, err);
  mf_value *inputs[] = {shape, add_number(to, size->axis, rank, err)};
  return add_node(to, (mf_node_spec){"Gather", .inputs = inputs, .input_count = 2}, err);
}

static void compute_input(mf_graph *to, const expected_size *sizes, const value_type *type, mf_error *err) {
  mf_value *parts[MF_MAX_RANK];
  for (int i = 0; i < type->element_count; i++) parts[i] = add_size(to, &sizes[i], type->rank, err);
  mf_attribute axis = {"axis", MF_ATTR_INT, 1, &(int64_t){0}, {0}};
  mf_node_spec concat = {"Concat", .inputs = parts, .input_count = type->element_count, .attributes = &axis,
                         .attribute_count = 1};
  mf_value *computed = type->element_count == 1 ? parts[0] : add_node(to, concat, err);
  if (!err->status) mf_value_replace(mf_graph_input(to, sizes->input), computed, err);
}

mf_status declare_sizes(mf_model *model, const ports *layout, const value_type *inputs, mf_error *err) {
  mf_graph *main_graph = mf_model_graph(model);
  err->status = MF_OK;
  for (int i = 0; i < layout->input_count && !err->status; i++) {
    mf_tensor_type type = {inputs[i].type, inputs[i].rank, inputs[i].shape, inputs[i].names};
    mf_value_declare(mf_graph_input(main_graph, i), &type, err);
  }
  for (const expected_size *next = layout->expected; next < layout->expected + layout->expected_count;
       next += inputs[next->input].element_count)
    compute_input(main_graph, next, &inputs[next->input], err);
  return err->status;
}
