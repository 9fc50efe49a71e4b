/* Cutting a model down to the graph between some of its values. */
#include "ir/edit.h"
#include "ir/links.h"
#include "model/model.h"

static mf_status find_ends(mf_arena *scratch, const mf_model *model, mf_strings names, mf_values *out,
                           mf_error *err) {
  MF_TRY(mf_model_find_all(scratch, model, names, out, err));
  MF_EACH (it, out) {
    const mf_value *value = *it;
    if (value->graph != model->graph)
      return mf_fail(err, MF_EINVAL, "\"%s\" is not in the main graph", value->name);
    bool has_file_type = value->origin && (value->is_input || mf_value_is_output(value));
    if (!has_file_type && (!value->facts.type || value->facts.rank < 0))
      return mf_fail(err, MF_EUNSUPPORTED,
                     "the type and rank of \"%s\" are not known, and a file must state them", value->name);
  }
  return MF_OK;
}

/* Declares what inference has found. A size that is not fixed keeps its formula for a name, if it has one. */
static bool declare_as_found(mf_value *value, const mf_facts *found, bool with_formulas) {
  mf_model *model = value->graph->model;
  mf_dim *dims = mf_value_redeclare(value, found->type, found->rank);
  if (!dims) return false;
  for (int axis = 0; axis < found->rank; axis++) {
    mf_dim size = found->dims[axis];
    const mf_symbol *symbol = mf_dim_symbol(size);
    const char *name = symbol && symbol->namesake ? symbol->namesake->name
                       : with_formulas            ? mf_dim_text(&model->arena, size)
                                                  : NULL;
    dims[axis] = mf_dim_is_fixed(size) ? size : mf_dim_as_declared(model->sizes, name);
  }
  return true;
}

static mf_status set_outputs(mf_graph *graph, const mf_values *outputs, mf_error *err) {
  MF_EACH (value, outputs)
    if (!mf_value_is_output(*value) && !(*value)->is_input &&
        !declare_as_found(*value, &(*value)->facts, false))
      return mf_fail_memory(err);
  MF_EACH (use, &graph->outputs) mf_use_unlink(*use);
  graph->outputs.count = 0;
  MF_EACH (value, outputs)
    if (!mf_graph_add_output(graph, *value)) return mf_fail_memory(err);
  return MF_OK;
}

/* Puts a new input of the same name in the value's place. */
static mf_status make_input(mf_edit *edit, mf_value **value, mf_error *err) {
  mf_value *old = *value, *input = mf_value_new(edit->graph, old->name);
  const char *spare = mf_model_fresh_name(edit->graph->model, old->name);
  if (!input || !spare || !declare_as_found(input, &old->facts, true) ||
      !mf_graph_add_input(edit->graph, input) || !mf_edit_replace(edit, old, input))
    return mf_fail_memory(err);
  input->facts = *input->declared;
  old->name = spare;
  *value = input;
  return MF_OK;
}

static mf_status remove_unread_nodes(mf_edit *edit, mf_error *err) {
  mf_nodes backwards = {0};
  for (mf_node *node = edit->graph->last; node; node = node->prev)
    if (!MF_PUSH(edit->scratch, &backwards, node)) return mf_fail_memory(err);
  MF_EACH (node, &backwards)
    if ((*node)->linked && mf_node_is_unread(*node)) MF_TRY(mf_edit_remove(edit, *node, err));
  return MF_OK;
}

/* The listed inputs come first, and then those of the model's own that are still read. */
static mf_status keep_inputs(mf_graph *graph, mf_arena *scratch, mf_values inputs, mf_error *err) {
  MF_EACH (it, &graph->inputs) {
    mf_value *input = *it;
    if (mf_values_find(&inputs, input) >= 0) continue;
    if (input->use_count && !MF_PUSH(scratch, &inputs, input)) return mf_fail_memory(err);
    input->removed = !input->use_count;
  }
  for (graph->inputs.count = 0; graph->inputs.count < inputs.count; graph->inputs.count++)
    graph->inputs.items[graph->inputs.count] = inputs.items[graph->inputs.count];
  return MF_OK;
}

static mf_status cut(mf_edit *edit, mf_strings input_names, mf_strings output_names, mf_error *err) {
  mf_graph *graph = edit->graph;
  mf_values inputs = {0}, outputs = {0};
  if (find_ends(edit->scratch, graph->model, input_names, &inputs, err) != MF_OK)
    return mf_error_prefix(err, "--inputs");
  if (find_ends(edit->scratch, graph->model, output_names, &outputs, err) != MF_OK)
    return mf_error_prefix(err, "--outputs");
  MF_EACH (it, &inputs) {
    const mf_value *input = *it;
    bool stays_output = outputs.count ? mf_values_find(&outputs, input) >= 0 : mf_value_is_output(input);
    if (stays_output && !input->is_input)
      return mf_fail(err, MF_EINVAL, "--inputs: \"%s\" is an output, so it cannot become an input",
                     input->name);
  }

  mf_model_touch(graph->model);
  if (outputs.count) MF_TRY(set_outputs(graph, &outputs, err));
  MF_EACH (input, &inputs)
    if (!(*input)->is_input) MF_TRY(make_input(edit, input, err));
  if (edit->replacements.count) MF_TRY(mf_edit_commit(edit, err));
  MF_TRY(remove_unread_nodes(edit, err));
  MF_TRY(keep_inputs(graph, edit->scratch, inputs, err));
  /* The file's lists of inputs and outputs no longer line up with these. */
  MF_EACH (input, &graph->inputs) (*input)->is_redeclared = true;
  MF_EACH (output, &graph->outputs) (*output)->value->is_redeclared = true;
  return mf_model_prepare(graph->model, NULL, err);
}

mf_status mf_model_cut(mf_model *model, mf_strings inputs, mf_strings outputs, mf_error *err) {
  mf_arena scratch = {0};
  mf_status status = cut(&(mf_edit){.graph = model->graph, .scratch = &scratch}, inputs, outputs, err);
  mf_arena_free(&scratch);
  return status;
}
