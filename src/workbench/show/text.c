/* A picture as text: a node to a line, with shapes, small constants and rules in comments. */
#include "onnx/text.h"
#include "engine/result.h"
#include "workbench/show/picture.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  mf_arena *arena;
  const mf_picture *picture;
  FILE *out;
} writer;

static void write_graph(const writer *w, const char *heading, const mf_graph *graph, int depth);

static const char *remarks_on(mf_arena *arena, const mf_node *node) {
  mf_texts remarks = {0};
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i]) (void)MF_PUSH(arena, &remarks, mf_facts_text(arena, &node->outputs[i]->facts));
  for (int i = 0; i < node->input_count; i++) {
    const mf_value *input = node->inputs[i].value;
    if (input && input->facts.constant)
      MF_ADD_TEXT(arena, &remarks, "input %d is %s", i + 1, mf_constant_label(arena, input));
  }
  return mf_join(arena, &remarks, "; ");
}

static void write_node(const writer *w, const mf_node *node, int depth) {
  char *line = NULL;
  size_t size;
  FILE *stream = open_memstream(&line, &size);
  if (stream) mf_text_print_node(node, stream);
  w->arena->failed |= !stream || fclose(stream) != 0;
  const mf_value *first = mf_node_output(node, 0);
  bool is_told = first && strncmp(first->name, node->name, strlen(node->name)) == 0;
  mf_say(w->out, MF_STYLE_PLAIN, "%*s%s", 2 * depth, "", line ? line : "");
  mf_say(w->out, MF_STYLE_DIM, "  # %s%s%s", remarks_on(w->arena, node), is_told ? "" : "; node ",
         is_told ? "" : node->name);
  free(line);
  const char *rule = w->picture->marks[node->id].rule;
  if (rule) mf_say(w->out, MF_STYLE_GOOD, *rule ? " [rule %s]" : " [removed]%s", rule);
  putc('\n', w->out);
  MF_EACH (attr, &node->attrs)
    if (attr->kind == MF_ATTR_GRAPH && !attr->ref) write_graph(w, attr->name, attr->graph, depth + 1);
}

static void write_value(const writer *w, const char *role, const mf_value *value, int depth) {
  mf_say(w->out, MF_STYLE_PLAIN, "%*s%s %s", 2 * depth, "", role, value->name);
  mf_say(w->out, MF_STYLE_DIM, "  # %s\n", mf_facts_text(w->arena, &value->facts));
}

static void write_graph(const writer *w, const char *heading, const mf_graph *graph, int depth) {
  mf_say(w->out, MF_STYLE_BOLD, "%*s%s:\n", 2 * depth, "", heading);
  MF_EACH (input, &graph->inputs) write_value(w, "input", *input, depth + 1);
  MF_EACH_NODE (node, graph) write_node(w, node, depth + 1);
  MF_EACH (output, &graph->outputs) write_value(w, "output", (*output)->value, depth + 1);
}

static void write_picture(const writer *w) {
  const mf_picture *picture = w->picture;
  mf_say(w->out, MF_STYLE_BOLD, "%s: %d nodes, opset %d%s%s\n", picture->title,
         mf_model_node_count(picture->model), mf_graph_opset(picture->model->graph, ""),
         picture->focus ? "; around " : "", picture->focus ? picture->focus->name : "");
  const mf_layer_fold *open = NULL;
  MF_EACH (it, &picture->boxes) {
    const mf_box *box = *it;
    if (box->is_hidden) continue;
    if (box->fold && box->fold != open)
      mf_say(w->out, MF_STYLE_WARNING, "  %d layers like this one, of %d nodes each:\n", box->fold->repeats,
             box->fold->period);
    open = box->fold;
    if (box->node)
      write_node(w, box->node, box->fold ? 2 : 1);
    else
      write_value(w, box->edges.count || box->value->facts.constant ? "output" : "input", box->value, 1);
  }
  MF_EACH (function, &picture->model->functions)
    if (!picture->focus && !(*function)->removed)
      write_graph(w, mf_format(w->arena, "function %s.%s", (*function)->domain, (*function)->name),
                  (*function)->body, 0);
}

mf_status mf_write_text(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err) {
  MF_EACH (picture, pictures) {
    if (picture != pictures->items) putc('\n', out);
    write_picture(&(writer){arena, picture, out});
  }
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}
