/* Printing a model as text: what saving it would write, in ONNX's syntax. */
#include "base/file.h"
#include "onnx/export.h"
#include "onnx/syntax.h"
#include "onnx/tensor_data.h"
#include "onnx/text.h"

#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

enum { INDENT = 2, ELEMENTS_IN_A_LINE = 8 };

/* The first failure is kept in `status`, and printing goes on. */
typedef struct {
  FILE *out;
  mf_print_options options;
  const mf_externals *externals;
  bool one_line;
  int depth;
  mf_arena scratch;
  mf_status status;
  mf_error *err;
} printer;

/* Prints `statement` for each item of a repeated field, with commas between. */
#define PRINT_LIST(p, item, message, field, statement)                                                       \
  MF_PB_EACH (item, message, field) {                                                                        \
    if (item != (message)->field) put(p, ", ");                                                              \
    statement;                                                                                               \
  }

static void put(printer *p, const char *text) { fputs(text, p->out); }
static void new_line(printer *p) { fprintf(p->out, "\n%*s", INDENT * p->depth, ""); }

/* For what the syntax cannot express. Where eliding was asked for, that is no failure. */
static void elide(printer *p, const char *what) {
  put(p, "{...}");
  if (!p->options.max_elements && p->status == MF_OK)
    p->status = mf_fail(p->err, MF_EUNSUPPORTED, "ONNX's textual syntax has no form for %s", what);
}

/* ---- Names and numbers ---- */

static void print_bytes(printer *p, ProtobufCBinaryData text) {
  if (text.len && memchr(text.data, 0, text.len)) {
    elide(p, "a string that holds a NUL");
    return;
  }
  putc('"', p->out);
  for (size_t i = 0; i < text.len; i++) {
    int c = text.data[i];
    if (c == '"' || c == '\\' || (c == '\r' && !p->one_line)) putc('\\', p->out);
    putc(p->one_line && c < ' ' ? ' ' : c, p->out);
  }
  putc('"', p->out);
}

static void print_string(printer *p, const char *text) {
  print_bytes(p, (ProtobufCBinaryData){strlen(mf_pb_text(text)), (uint8_t *)text});
}

static bool is_word(const char *text) { return text && *text && !text[mf_syntax_word_length(text)]; }

static void print_word(printer *p, const char *name) { is_word(name) ? put(p, name) : print_string(p, name); }

static bool is_plain_name(const char *name) {
  return is_word(name) && !mf_syntax_is_type(name) && !mf_syntax_is_number(name);
}

/* Where a type could stand instead. */
static void print_name(printer *p, const char *name) {
  is_plain_name(name) ? put(p, name) : print_string(p, name);
}

static void print_domain(printer *p, const char *domain) {
  const char *part = domain;
  for (size_t length; (length = mf_syntax_word_length(part)) && part[length] == '.';) part += length + 1;
  is_word(part) ? put(p, domain) : print_string(p, domain);
}

/* The fewest digits that read back as the same number, and never in the form of an integer. */
static void print_real(printer *p, double number, bool is_single) {
  char text[40];
  for (int digits = is_single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(text, sizeof text, "%.*g", digits, number);
    if (isnan(number) || (is_single ? strtof(text, NULL) : strtod(text, NULL)) == number) break;
  }
  fprintf(p->out, "%s%s", text, strpbrk(text, ".en") ? "" : ".0");
}

/* ---- Types and tensors ---- */

static void print_dim(printer *p, const Mf__Dim *dim) {
  if (dim->has_size)
    fprintf(p->out, "%" PRId64, dim->size);
  else
    dim->name ? print_word(p, dim->name) : put(p, "?");
}

static void print_tensor_type(printer *p, const Mf__TensorType *type) {
  put(p, mf_syntax_element_name(type->element));
  if (type->shape && !type->shape->n_dims) return;
  put(p, "[");
  if (type->shape) PRINT_LIST(p, dim, type->shape, dims, print_dim(p, *dim))
  put(p, "]");
}

static bool is_stated(const Mf__Type *type) {
  return type && (type->tensor || type->sequence || type->map || type->maybe || type->sparse || type->opaque);
}

static void print_type(printer *p, const Mf__Type *type) {
  if (!is_stated(type)) return;
  if (type->tensor) {
    print_tensor_type(p, type->tensor);
    return;
  }
  if (type->sequence || type->maybe) {
    put(p, type->sequence ? "seq(" : "optional(");
    print_type(p, (type->sequence ? type->sequence : type->maybe)->element);
  } else if (type->map) {
    fprintf(p->out, "map(%s, ", mf_syntax_element_name(type->map->key));
    print_type(p, type->map->value);
  } else if (type->sparse) {
    put(p, "sparse_tensor(");
    print_tensor_type(p, type->sparse);
  } else {
    put(p, "opaque(");
    if (type->opaque->domain) print_domain(p, type->opaque->domain), put(p, ", ");
    if (type->opaque->name) print_domain(p, type->opaque->name);
  }
  put(p, ")");
}

static void print_info(printer *p, const Mf__ValueInfo *info) {
  print_type(p, info->type);
  if (is_stated(info->type)) put(p, " ");
  print_name(p, info->name);
}

/* As the tensor's typed field would hold it. */
static void print_number(printer *p, mf_type type, const uint8_t *bytes) {
  union {
    uint64_t bits;
    float single;
    double wide;
  } number = {0};
  memcpy(&number, bytes, mf_field_step(type));
  mf_field field = mf_field_of(type);
  if (field == MF_IN_FLOATS || field == MF_IN_DOUBLES)
    print_real(p, field == MF_IN_FLOATS ? number.single : number.wide, field == MF_IN_FLOATS);
  else if (field != MF_IN_UINT64S && !mf_type_is_float(type) && mf_type_bits(type) >= 8)
    fprintf(p->out, "%" PRId64, mf_wrap_to(type, (int64_t)number.bits));
  else
    fprintf(p->out, "%" PRIu64, number.bits);
}

static void print_elements(printer *p, const Mf__Tensor *tensor) {
  int64_t most = p->options.max_elements;
  if ((most && mf_stored_count(tensor) > (uint64_t)most) ||
      (tensor->type != MF_STRING && !mf_type_bits(tensor->type))) {
    elide(p, "a tensor of an unknown type");
    return;
  }
  ProtobufCBinaryData raw = {0};
  mf_arena_reset(&p->scratch);
  if (p->status == MF_OK && tensor->type != MF_STRING)
    p->status = mf_stored_read(tensor, p->externals, &p->scratch, &raw, p->err);
  put(p, "{");
  if (tensor->type == MF_STRING) PRINT_LIST(p, string, tensor, strings, print_bytes(p, *string))
  for (size_t at = 0; p->status == MF_OK && at < raw.len; at += mf_field_step(tensor->type)) {
    if (at) put(p, ", ");
    print_number(p, tensor->type, raw.data + at);
  }
  put(p, "}");
}

static void print_sizes(printer *p, int type, const int64_t *dims, size_t rank) {
  put(p, mf_syntax_element_name(type));
  for (size_t axis = 0; axis < rank; axis++) fprintf(p->out, "%s%" PRId64, axis ? ", " : "[", dims[axis]);
  put(p, rank ? "] " : " ");
}

/* Only an initializer's name means anything. */
static void print_tensor(printer *p, const Mf__Tensor *tensor, bool is_initializer) {
  print_sizes(p, tensor->type, tensor->dims, tensor->n_dims);
  if (is_initializer) print_name(p, tensor->name), put(p, " = ");
  print_elements(p, tensor);
}

/* ---- Nodes ---- */

static void print_graph(printer *p, const Mf__Graph *graph);

/* onnx.parser would take a quoted name for a string. */
static void print_subgraph(printer *p, const Mf__Graph *graph) {
  put(p, is_plain_name(graph->name) ? graph->name : "subgraph");
  p->one_line ? put(p, " {...}") : print_graph(p, graph);
}

static void print_value(printer *p, const Mf__Attribute *a, int kind) {
  switch (kind) {
  case MF_ATTR_FLOAT: print_real(p, a->f, true); return;
  case MF_ATTR_INT: fprintf(p->out, "%" PRId64, a->i); return;
  case MF_ATTR_STRING: print_bytes(p, a->s); return;
  case MF_ATTR_TENSOR: a->tensor ? print_tensor(p, a->tensor, false) : put(p, "{...}"); return;
  case MF_ATTR_GRAPH: print_subgraph(p, a->graph); return;
  case MF_ATTR_TYPE: print_type(p, a->type); return;
  default: break;
  }
  put(p, "[");
  switch (kind) {
  case MF_ATTR_FLOATS: PRINT_LIST(p, item, a, floats, print_real(p, *item, true)) break;
  case MF_ATTR_INTS: PRINT_LIST(p, item, a, ints, fprintf(p->out, "%" PRId64, *item)) break;
  case MF_ATTR_STRINGS: PRINT_LIST(p, item, a, strings, print_bytes(p, *item)) break;
  case MF_ATTR_TENSORS: PRINT_LIST(p, item, a, tensors, print_tensor(p, *item, false)) break;
  case MF_ATTR_GRAPHS: PRINT_LIST(p, item, a, graphs, print_subgraph(p, *item)) break;
  case MF_ATTR_TYPES: PRINT_LIST(p, item, a, types, print_type(p, *item)) break;
  default: elide(p, "a sparse tensor, or an attribute of an unknown kind"); break;
  }
  put(p, "]");
}

static void print_attribute(printer *p, const Mf__Attribute *a) {
  int kind = mf_pb_attribute_kind(a);
  bool is_ref = a->ref && *a->ref;
  bool is_empty_list =
      kind >= MF_ATTR_FLOATS && !(a->n_floats || a->n_ints || a->n_strings || a->n_tensors || a->n_graphs);
  print_word(p, a->name);
  if ((is_ref || is_empty_list) && mf_syntax_kind_name(kind))
    fprintf(p->out, ": %s", mf_syntax_kind_name(kind));
  put(p, is_ref ? " = @" : " = ");
  is_ref ? print_word(p, a->ref) : print_value(p, a, kind);
}

static void print_attributes(printer *p, const Mf__Node *node) {
  if (!node->n_attributes) return;
  put(p, " <");
  PRINT_LIST(p, attribute, node, attributes, print_attribute(p, *attribute))
  put(p, ">");
}

static void print_node(printer *p, const Mf__Node *node) {
  if (!p->one_line && node->name && *node->name) put(p, "["), print_word(p, node->name), put(p, "] ");
  PRINT_LIST(p, name, node, outputs, print_word(p, *name))
  put(p, " = ");
  if (*mf_pb_domain(node->domain)) print_domain(p, node->domain), put(p, ".");
  print_word(p, node->op_type);
  if (node->overload && *node->overload) put(p, ":"), print_word(p, node->overload);
  bool has_subgraph = false;
  MF_PB_EACH (attribute, node, attributes) has_subgraph |= (*attribute)->graph || (*attribute)->n_graphs;
  if (!has_subgraph) print_attributes(p, node);
  put(p, " (");
  PRINT_LIST(p, name, node, inputs, print_word(p, *name))
  put(p, ")");
  if (has_subgraph) print_attributes(p, node);
}

static void print_facts(printer *p, const mf_node *node) {
  const char *separator = "  # ";
  for (int i = 0; node && i < node->output_count; i++) {
    if (!node->outputs[i]) continue;
    mf_arena_reset(&p->scratch);
    put(p, separator);
    for (const char *c = mf_facts_text(&p->scratch, &node->outputs[i]->facts); *c; c++)
      putc((unsigned char)*c < ' ' ? ' ' : *c, p->out); /* a size's name must not end the comment */
    separator = ", ";
  }
}

/* ---- Graphs, functions and the model ---- */

static void begin_item(printer *p, bool *is_first) {
  if (*is_first) new_line(p), put(p, "<");
  if (!*is_first) put(p, ",");
  *is_first = false;
  new_line(p);
  fprintf(p->out, "%*s", INDENT, "");
}

/* Inferred shapes take the place of the file's annotations. */
static void print_body(printer *p, const Mf__Graph *graph) {
  bool is_first = true;
  MF_PB_EACH (tensor, graph, initializers) begin_item(p, &is_first), print_tensor(p, *tensor, true);
  MF_PB_EACH (sparse, graph, sparse_initializers) {
    begin_item(p, &is_first);
    print_sizes(p, (*sparse)->values->type, (*sparse)->dims, (*sparse)->n_dims);
    print_name(p, (*sparse)->values->name);
    put(p, " = ");
    elide(p, "a sparse initializer");
  }
  if (!p->options.shapes)
    MF_PB_EACH (info, graph, infos) begin_item(p, &is_first), print_info(p, *info);
  if (!is_first) new_line(p);
  put(p, is_first ? " {" : "> {");
  p->depth++;
  MF_PB_EACH (node, graph, nodes) {
    new_line(p);
    print_node(p, *node);
    if (p->options.shapes) print_facts(p, ((const mf_exported_node *)*node)->node);
  }
  p->depth--;
  new_line(p);
  put(p, "}");
}

static void print_graph(printer *p, const Mf__Graph *graph) {
  put(p, " (");
  PRINT_LIST(p, input, graph, inputs, print_info(p, *input))
  put(p, ") => (");
  PRINT_LIST(p, output, graph, outputs, print_info(p, *output))
  put(p, ")");
  print_body(p, graph);
}

static void print_opset(printer *p, const Mf__Opset *opset) {
  print_string(p, opset->domain);
  fprintf(p->out, " : %" PRId64, opset->version);
}

static void print_key(printer *p, const char *key, const char *text) {
  if (!text) return;
  fprintf(p->out, ", %s: ", key);
  print_string(p, text);
}

static void print_function(printer *p, const Mf__Function *function) {
  put(p, "\n<opset_import: [");
  PRINT_LIST(p, opset, function, opsets, print_opset(p, *opset))
  put(p, "]");
  print_key(p, "domain", function->domain);
  print_key(p, "overload", function->overload);
  print_key(p, "doc_string", function->doc);
  put(p, ">\n");
  print_word(p, function->name);
  if (function->n_parameters || function->n_defaults) {
    put(p, " <");
    PRINT_LIST(p, name, function, parameters, print_word(p, *name))
    if (function->n_parameters && function->n_defaults) put(p, ", ");
    PRINT_LIST(p, attribute, function, defaults, print_attribute(p, *attribute))
    put(p, ">");
  }
  put(p, " (");
  PRINT_LIST(p, name, function, inputs, print_name(p, *name))
  put(p, ") => (");
  PRINT_LIST(p, name, function, outputs, print_name(p, *name))
  put(p, ")");
  print_body(p, &(Mf__Graph){.nodes = function->nodes,
                             .n_nodes = function->n_nodes,
                             .infos = function->infos,
                             .n_infos = function->n_infos});
  put(p, "\n");
}

static void print_entry(printer *p, const Mf__Entry *entry) {
  print_string(p, entry->key);
  put(p, ": ");
  print_string(p, entry->value);
}

static void print_model(printer *p, const Mf__Model *model) {
  fprintf(p->out, "<ir_version: %" PRId64 ", opset_import: [", model->ir_version);
  PRINT_LIST(p, opset, model, opsets, print_opset(p, *opset))
  put(p, "]");
  print_key(p, "producer_name", model->producer_name);
  print_key(p, "producer_version", model->producer_version);
  print_key(p, "domain", model->domain);
  if (model->has_model_version) fprintf(p->out, ", model_version: %" PRId64, model->model_version);
  print_key(p, "doc_string", model->doc);
  if (model->n_metadata) {
    put(p, ", metadata_props: [");
    PRINT_LIST(p, entry, model, metadata, print_entry(p, *entry))
    put(p, "]");
  }
  put(p, ">\n");
  print_word(p, model->graph->name);
  print_graph(p, model->graph);
  put(p, "\n");
  MF_PB_EACH (function, model, functions) print_function(p, *function);
}

/* One of `model` and `node`, with a decimal point whatever the host's locale. */
static void print_in_c_locale(printer *p, const Mf__Model *model, const Mf__Node *node) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), host = uselocale(plain);
  if (model) print_model(p, model);
  if (node) print_node(p, node);
  uselocale(host);
  if (plain) freelocale(plain);
  mf_arena_free(&p->scratch);
}

mf_status mf_text_print(const mf_model *model, const mf_print_options *options, FILE *out, mf_error *err) {
  printer p = {.out = out, .externals = &mf_source_of(model)->externals, .err = err};
  if (options) p.options = *options;
  mf_arena arena = {0};
  Mf__Model *message;
  p.status = mf_export(model, &arena, &message, err);
  if (p.status == MF_OK) print_in_c_locale(&p, message, NULL);
  if (p.status == MF_OK && ferror(out)) p.status = mf_fail_errno(err, "write", "the text");
  mf_arena_free(&arena);
  return p.status;
}

void mf_text_print_node(const mf_node *node, FILE *out) {
  printer p = {.out = out,
               .options.max_elements = ELEMENTS_IN_A_LINE,
               .externals = &mf_source_of(node->graph->model)->externals,
               .one_line = true,
               .err = &(mf_error){0}};
  mf_arena arena = {0};
  const Mf__Node *message = mf_export_node_alone(node, &arena);
  message ? print_in_c_locale(&p, NULL, message) : put(&p, node->op_type);
  mf_arena_free(&arena);
}
