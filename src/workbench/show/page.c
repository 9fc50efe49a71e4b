/* A picture as one HTML page: the files of page/, and the boxes as JSON. page/main.js describes that. */
#include "engine/json.h"
#include "rewrite/match/describe.h"
#include "workbench/show/picture.h"

#include <string.h>

#define EMBED(name, file)                                                                                    \
  __asm__(".pushsection .rodata\n" #name ": .incbin \"src/workbench/show/page/" file                         \
          "\"\n.byte 0\n.popsection");                                                                       \
  extern const char name[] __attribute__((visibility("hidden")))
EMBED(page_html, "page.html");
EMBED(page_css, "page.css");
EMBED(layout_js, "layout.js");
EMBED(pane_js, "pane.js");
EMBED(main_js, "main.js");

static json_t *value_json(mf_arena *arena, const mf_value *value) {
  if (!value) return json_null();
  return json_pack("{so so so*}", "name", mf_json_string(value->name), "type",
                   mf_json_string(mf_facts_text(arena, &value->facts)), "constant",
                   mf_json_string(value->facts.constant ? mf_constant_label(arena, value) : NULL));
}

static const char *attr_text(mf_arena *arena, const mf_attr *attr) {
  if (attr->kind != MF_ATTR_GRAPH || attr->ref) return mf_describe_attr(arena, attr);
  mf_texts ops = {0};
  MF_EACH_NODE (node, attr->graph) (void)MF_PUSH(arena, &ops, mf_node_op_text(arena, node));
  return mf_format(arena, "a graph: %s", mf_join(arena, &ops, ", "));
}

static json_t *node_json(mf_arena *arena, const mf_node *node, const mf_rule_mark *mark) {
  json_t *inputs = json_array(), *outputs = json_array(), *attrs = json_array();
  for (int i = 0; i < node->input_count; i++)
    inputs = mf_json_append(inputs, value_json(arena, node->inputs[i].value));
  for (int i = 0; i < node->output_count; i++)
    outputs = mf_json_append(outputs, value_json(arena, node->outputs[i]));
  MF_EACH (attr, &node->attrs)
    attrs = mf_json_append(
        attrs, json_pack("[oo]", mf_json_string(attr->name), mf_json_string(attr_text(arena, attr))));
  return json_pack("{so so so so so so* si sb}", "op", mf_json_string(mf_node_op_text(arena, node)), "name",
                   mf_json_string(mf_node_label(node)), "inputs", inputs, "outputs", outputs, "attrs", attrs,
                   "rule", mf_json_string(mark->rule), "region", mark->region, "sizes",
                   mf_is_size_arithmetic(node));
}

static json_t *box_json(mf_arena *arena, const mf_picture *picture, const mf_box *box) {
  json_t *from = json_array();
  MF_EACH (edge, &box->edges) from = mf_json_append(from, json_integer(edge->from->index));
  int fold = -1;
  for (int i = 0; i < picture->folds.count; i++)
    if (picture->folds.items[i] == box->fold) fold = i;
  return json_pack("{so so si si sb}", box->node ? "node" : "value",
                   box->node ? node_json(arena, box->node, &picture->marks[box->node->id])
                             : value_json(arena, box->value),
                   "from", from, "fold", fold, "shown_as", box->shown_as->index, "hidden", box->is_hidden);
}

static json_t *picture_json(mf_arena *arena, const mf_picture *picture) {
  json_t *boxes = json_array(), *folds = json_array();
  MF_EACH (box, &picture->boxes) boxes = mf_json_append(boxes, box_json(arena, picture, *box));
  MF_EACH (fold, &picture->folds) folds = mf_json_append(folds, json_integer((*fold)->repeats));
  return json_pack("{so si so* so so}", "title", mf_json_string(picture->title), "nodes",
                   mf_model_node_count(picture->model), "focus",
                   mf_json_string(picture->focus ? picture->focus->name : NULL), "boxes", boxes, "folds",
                   folds);
}

/* With no "<" in it, no name can end the script element. */
static int write_json(const char *text, size_t size, void *out) {
  for (size_t at = 0; at < size; at++) text[at] == '<' ? fputs("\\u003c", out) : putc_unlocked(text[at], out);
  return 0;
}

mf_status mf_write_page(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err) {
  json_t *data = json_array();
  MF_EACH (picture, pictures) data = mf_json_append(data, picture_json(arena, picture));
  /* The template has a slot for each of these in turn; NULL is the data. */
  static const char slot[] = "/* slot */";
  const char *const parts[] = {page_css, NULL, layout_js, pane_js, main_js}, *rest = page_html;
  for (int i = 0; i < MF_COUNT(parts); i++) {
    const char *end = strstr(rest, slot);
    fwrite(rest, 1, (size_t)(end - rest), out);
    if (parts[i])
      fputs(parts[i], out);
    else
      arena->failed |= json_dump_callback(data, write_json, out, JSON_COMPACT) != 0;
    rest = end + strlen(slot);
  }
  fputs(rest, out);
  json_decref(data);
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}
