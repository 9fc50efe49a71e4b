/* Text graphs to messages, which are then imported like those of any file. */
#include "base/file.h"
#include "onnx/parse_data.h"

enum { DEFAULT_OPSET = 23, FUNCTIONS_IR_VERSION = 10 };

typedef struct {
  const void *message;
  int line;
} place;

typedef struct {
  mf_lexer *lexer;
  MF_VEC(place) places; /* to say where a fault is that only the import finds */
  Mf__Model *model;
  Mf__Function *function; /* the one being read, or NULL */
  int depth;
} parser;

static void note_line(parser *p, const void *message, int line) {
  mf_lex_need(p->lexer, MF_PUSH(p->lexer->arena, &p->places, (place){message, line}));
}

/* ---- Opsets ---- */

static void add_opset(parser *p, Mf__Opset ***opsets, size_t *count, const char *domain, int64_t version) {
  mf_lexer *lexer = p->lexer;
  Mf__Opset *opset;
  if (*count == MF_MAX_OPSETS)
    mf_lex_fail(lexer, MF_ELIMIT, "more than %d opsets are imported", MF_MAX_OPSETS);
  if (!MF_PARSE_NEW(lexer, opset, opset)) return;
  opset->domain = (char *)domain;
  opset->has_version = true;
  opset->version = version;
  note_line(p, opset, lexer->token.line);
  if (mf_lex_need(lexer, mf_pb_grow(lexer->arena, opsets, *count, sizeof(Mf__Opset *))))
    (*opsets)[(*count)++] = opset;
}

static void parse_opsets(parser *p, Mf__Opset ***opsets, size_t *count) {
  mf_lex_expect(p->lexer, '[');
  for (size_t i = 0; mf_lex_item(p->lexer, i, ']'); i++) {
    const char *domain = mf_lex_string(p->lexer);
    mf_lex_expect(p->lexer, ':');
    add_opset(p, opsets, count, domain, mf_lex_integer(p->lexer));
  }
}

/* Imports a domain that the header does not mention. A function follows the model. */
static void use_domain(parser *p, const char *domain) {
  Mf__Function *function = p->function;
  if (function && mf_pb_opset(function->opsets, function->n_opsets, domain)) return;
  int64_t version = mf_pb_opset(p->model->opsets, p->model->n_opsets, domain);
  if (!version)
    add_opset(p, &p->model->opsets, &p->model->n_opsets, domain, version = *domain ? 1 : DEFAULT_OPSET);
  if (function) add_opset(p, &function->opsets, &function->n_opsets, domain, version);
}

/* ---- Attributes ---- */

static Mf__Graph *parse_graph(parser *p);

static int list_of(int kind) {
  return kind <= MF_ATTR_GRAPH ? kind + MF_ATTR_FLOATS - MF_ATTR_FLOAT : kind + 1;
}

/* The kind of a list's items; 0 if this is no list. */
static int item_of(int kind) {
  if (kind == MF_ATTR_TYPES || kind == MF_ATTR_SPARSES) return kind - 1;
  return kind >= MF_ATTR_FLOATS && kind <= MF_ATTR_GRAPHS ? kind - (MF_ATTR_FLOATS - MF_ATTR_FLOAT) : 0;
}

static void parse_type_or_tensor(parser *p, Mf__Attribute *to) {
  mf_lexer *lexer = p->lexer;
  int line = lexer->token.line;
  Mf__Type *type = mf_parse_type(lexer);
  if (lexer->token.kind != '{' && lexer->token.kind != '=' && !mf_token_is_name(&lexer->token)) {
    to->kind = MF_ATTR_TYPE;
    to->type = type;
    return;
  }
  char *name = mf_token_is_name(&lexer->token) ? mf_lex_name(lexer) : "";
  mf_lex_accept(lexer, '=');
  to->kind = MF_ATTR_TENSOR;
  note_line(p, to->tensor = mf_parse_tensor(lexer, type, name), line);
}

/* One value, of the kind that to->kind gives unless that is 0. */
static void parse_single(parser *p, Mf__Attribute *to) {
  mf_lexer *lexer = p->lexer;
  int stated = to->kind, token = lexer->token.kind;
  if (mf_token_is_real(&lexer->token) || (token == MF_TOKEN_INTEGER && stated == MF_ATTR_FLOAT)) {
    to->kind = MF_ATTR_FLOAT;
    to->has_f = true;
    to->f = mf_lex_float(lexer);
  } else if (token == MF_TOKEN_INTEGER) {
    to->kind = MF_ATTR_INT;
    to->has_i = true;
    to->i = mf_lex_integer(lexer);
  } else if (mf_parse_at_type(lexer) && stated != MF_ATTR_GRAPH) {
    parse_type_or_tensor(p, to);
  } else if (token == '(' || (mf_token_is_name(&lexer->token) && lexer->next.kind == '(')) {
    to->kind = MF_ATTR_GRAPH;
    to->graph = parse_graph(p);
  } else if (token == MF_TOKEN_STRING) {
    to->kind = MF_ATTR_STRING;
    to->has_s = true;
    to->s = mf_parse_bytes(lexer);
  } else {
    mf_lex_expected(lexer, "an attribute's value");
  }
  if (stated && stated != to->kind)
    mf_lex_fail(lexer, MF_EMODEL, "the attribute \"%s\" has a value of kind %s where %s is expected",
                to->name, mf_syntax_kind_name(to->kind), mf_syntax_kind_name(stated));
}

static void parse_list(parser *p, Mf__Attribute *to) {
  mf_lexer *lexer = p->lexer;
  bool is_stated = to->kind;
  if (is_stated && !item_of(to->kind))
    mf_lex_fail(lexer, MF_EMODEL, "the attribute \"%s\" is one %s, not a list", to->name,
                mf_syntax_kind_name(to->kind));
  for (size_t i = 0; mf_lex_item(lexer, i, ']'); i++) {
    if (!is_stated && to->kind == MF_ATTR_INTS && mf_token_is_real(&lexer->token)) { /* as in [1, 0.5] */
      MF_PB_EACH (number, to, ints) MF_PARSE_ADD(lexer, to, floats, (float)*number);
      to->n_ints = 0;
      to->kind = MF_ATTR_FLOATS;
    }
    Mf__Attribute item = {.name = to->name, .kind = item_of(to->kind)};
    parse_single(p, &item);
    to->kind = list_of(item.kind);
    switch (item.kind) {
    case MF_ATTR_FLOAT: MF_PARSE_ADD(lexer, to, floats, item.f); break;
    case MF_ATTR_INT: MF_PARSE_ADD(lexer, to, ints, item.i); break;
    case MF_ATTR_STRING: MF_PARSE_ADD(lexer, to, strings, item.s); break;
    case MF_ATTR_TENSOR: MF_PARSE_ADD(lexer, to, tensors, item.tensor); break;
    case MF_ATTR_GRAPH: MF_PARSE_ADD(lexer, to, graphs, item.graph); break;
    default: MF_PARSE_ADD(lexer, to, types, item.type); break;
    }
  }
  if (!to->kind)
    mf_lex_fail(lexer, MF_EMODEL, "an empty list needs its kind, as in `%s: ints = []`", to->name);
}

static int parse_kind(mf_lexer *lexer) {
  for (int kind = 1; mf_syntax_kind_name(kind); kind++)
    if (mf_lex_accept_word(lexer, mf_syntax_kind_name(kind))) return kind;
  mf_lex_expected(lexer, "a kind of attribute such as `int` or `floats`");
  return 0;
}

/* name [: kind] = value */
static Mf__Attribute *parse_attribute(parser *p) {
  mf_lexer *lexer = p->lexer;
  Mf__Attribute *attribute;
  if (!MF_PARSE_NEW(lexer, attribute, attribute)) return NULL;
  note_line(p, attribute, lexer->token.line);
  attribute->name = mf_lex_name(lexer);
  if (mf_lex_accept(lexer, ':')) attribute->kind = parse_kind(lexer);
  mf_lex_expect(lexer, '=');
  if (mf_lex_accept(lexer, '@'))
    attribute->ref = mf_lex_name(lexer);
  else if (mf_lex_accept(lexer, '['))
    parse_list(p, attribute);
  else
    parse_single(p, attribute);
  attribute->has_kind = attribute->kind != 0;
  return attribute;
}

/* ---- Nodes ---- */

static void parse_attributes(parser *p, Mf__Node *node) {
  if (!mf_lex_accept(p->lexer, '<')) return;
  for (size_t i = 0; mf_lex_item(p->lexer, i, '>'); i++)
    MF_PARSE_ADD(p->lexer, node, attributes, parse_attribute(p));
}

/* An absent input or output is "", or nothing before a comma. */
static char *parse_operand(mf_lexer *lexer) { return lexer->token.kind == ',' ? "" : mf_lex_name(lexer); }

/* [name] outputs = domain.Op:overload <attributes> (inputs); the attributes may come last. */
static Mf__Node *parse_node(parser *p) {
  mf_lexer *lexer = p->lexer;
  Mf__Node *node;
  if (!MF_PARSE_NEW(lexer, node, node)) return NULL;
  note_line(p, node, lexer->token.line);
  if (mf_lex_accept(lexer, '[')) {
    node->name = lexer->token.kind == ']' ? "" : mf_lex_name(lexer);
    mf_lex_expect(lexer, ']');
  }
  for (size_t i = 0; mf_lex_item(lexer, i, '='); i++)
    MF_PARSE_ADD(lexer, node, outputs, parse_operand(lexer));
  node->domain = mf_parse_dotted(lexer, &node->op_type);
  if (strcmp(node->domain, "fused") == 0 && !mf_pb_opset(p->model->opsets, p->model->n_opsets, "fused"))
    node->domain = MF_DOMAIN_FUSED;
  use_domain(p, mf_pb_domain(node->domain));
  if (mf_lex_accept(lexer, ':')) node->overload = mf_lex_name(lexer);
  parse_attributes(p, node);
  mf_lex_expect(lexer, '(');
  for (size_t i = 0; mf_lex_item(lexer, i, ')'); i++) MF_PARSE_ADD(lexer, node, inputs, parse_operand(lexer));
  if (!node->n_attributes) parse_attributes(p, node);
  return node;
}

static bool at_node(mf_lexer *lexer) {
  if (lexer->token.kind == MF_TOKEN_END) mf_lex_expected(lexer, "a node or `}`");
  return !lexer->failed && !mf_lex_accept(lexer, '}');
}

/* ---- Graphs, functions and the model ---- */

/* [type] name */
static Mf__ValueInfo *parse_info(parser *p) {
  mf_lexer *lexer = p->lexer;
  Mf__ValueInfo *info;
  if (!MF_PARSE_NEW(lexer, info, value_info)) return NULL;
  note_line(p, info, lexer->token.line);
  int next = lexer->next.kind;
  if (next == '[' || next == '(' || mf_token_is_name(&lexer->next)) info->type = mf_parse_type(lexer);
  info->name = mf_lex_name(lexer);
  return info;
}

/* `= {...}` after an input or an annotation, if it is there. */
static bool parse_initializer(parser *p, Mf__Graph *graph, const Mf__ValueInfo *info) {
  int line = p->lexer->token.line;
  if (!info || !mf_lex_accept(p->lexer, '=')) return false;
  Mf__Tensor *tensor = mf_parse_tensor(p->lexer, info->type, info->name);
  note_line(p, tensor, line);
  return MF_PARSE_ADD(p->lexer, graph, initializers, tensor);
}

/* name (inputs) => (outputs) <initializers and annotations> { nodes } */
static Mf__Graph *parse_graph(parser *p) {
  mf_lexer *lexer = p->lexer;
  Mf__Graph *graph;
  if (p->depth > MF_MAX_NESTING)
    mf_lex_fail(lexer, MF_ELIMIT, "subgraphs are nested deeper than the limit of %d", MF_MAX_NESTING);
  if (!MF_PARSE_NEW(lexer, graph, graph)) return NULL;
  note_line(p, graph, lexer->token.line);
  graph->name = lexer->token.kind == '(' ? "unnamed" : mf_lex_name(lexer);
  if (lexer->token.kind != MF_TOKEN_ARROW) {
    mf_lex_expect(lexer, '(');
    for (size_t i = 0; mf_lex_item(lexer, i, ')'); i++)
      if (MF_PARSE_ADD(lexer, graph, inputs, parse_info(p))) parse_initializer(p, graph, graph->inputs[i]);
  }
  mf_lex_expect(lexer, MF_TOKEN_ARROW);
  mf_lex_expect(lexer, '(');
  for (size_t i = 0; mf_lex_item(lexer, i, ')'); i++) MF_PARSE_ADD(lexer, graph, outputs, parse_info(p));
  if (mf_lex_accept(lexer, '<'))
    for (size_t i = 0; mf_lex_item(lexer, i, '>'); i++) {
      Mf__ValueInfo *info = parse_info(p);
      if (!parse_initializer(p, graph, info)) MF_PARSE_ADD(lexer, graph, infos, info);
    }
  mf_lex_expect(lexer, '{');
  p->depth++;
  while (at_node(lexer)) MF_PARSE_ADD(lexer, graph, nodes, parse_node(p));
  p->depth--;
  return graph;
}

static bool accept_key(mf_lexer *lexer, const char *key) {
  if (!mf_lex_accept_word(lexer, key)) return false;
  mf_lex_expect(lexer, ':');
  return true;
}

static bool accept_text(mf_lexer *lexer, const char *key, char **out) {
  return accept_key(lexer, key) && (*out = mf_lex_string(lexer));
}

static bool accept_number(mf_lexer *lexer, const char *key, protobuf_c_boolean *has, int64_t *out) {
  if (!accept_key(lexer, key)) return false;
  *out = mf_lex_integer(lexer);
  *has = true;
  return true;
}

static void parse_function_key(parser *p, Mf__Function *function) {
  mf_lexer *lexer = p->lexer;
  if (accept_key(lexer, "opset_import"))
    parse_opsets(p, &function->opsets, &function->n_opsets);
  else if (!accept_text(lexer, "domain", &function->domain) &&
           !accept_text(lexer, "overload", &function->overload) &&
           !accept_text(lexer, "doc_string", &function->doc))
    mf_lex_expected(lexer, "`domain`, `opset_import`, `overload` or `doc_string`");
}

/* The name of a function's input or output. Its type, if it has one, becomes an annotation. */
static char *parse_formal(parser *p, Mf__Function *function) {
  Mf__ValueInfo *info = parse_info(p);
  if (info && info->type) MF_PARSE_ADD(p->lexer, function, infos, info);
  return info ? info->name : "";
}

/* <header> name <parameters> (inputs) => (outputs) <annotations> { nodes } */
static Mf__Function *parse_function(parser *p) {
  mf_lexer *lexer = p->lexer;
  if (!MF_PARSE_NEW(lexer, p->function, function)) return NULL;
  Mf__Function *function = p->function;
  if (mf_lex_accept(lexer, '<'))
    for (size_t i = 0; mf_lex_item(lexer, i, '>'); i++) parse_function_key(p, function);
  note_line(p, function, lexer->token.line);
  function->name = mf_lex_name(lexer);
  if (mf_lex_accept(lexer, '<'))
    for (size_t i = 0; mf_lex_item(lexer, i, '>'); i++) {
      if (lexer->next.kind == ':' || lexer->next.kind == '=')
        MF_PARSE_ADD(lexer, function, defaults, parse_attribute(p));
      else
        MF_PARSE_ADD(lexer, function, parameters, mf_lex_name(lexer));
    }
  mf_lex_expect(lexer, '(');
  for (size_t i = 0; mf_lex_item(lexer, i, ')'); i++)
    MF_PARSE_ADD(lexer, function, inputs, parse_formal(p, function));
  mf_lex_expect(lexer, MF_TOKEN_ARROW);
  mf_lex_expect(lexer, '(');
  for (size_t i = 0; mf_lex_item(lexer, i, ')'); i++)
    MF_PARSE_ADD(lexer, function, outputs, parse_formal(p, function));
  if (mf_lex_accept(lexer, '<'))
    for (size_t i = 0; mf_lex_item(lexer, i, '>'); i++) MF_PARSE_ADD(lexer, function, infos, parse_info(p));
  mf_lex_expect(lexer, '{');
  while (at_node(lexer)) MF_PARSE_ADD(lexer, function, nodes, parse_node(p));
  return function;
}

static void parse_model_key(parser *p, Mf__Model *model) {
  mf_lexer *lexer = p->lexer;
  if (accept_key(lexer, "opset_import"))
    parse_opsets(p, &model->opsets, &model->n_opsets);
  else if (accept_key(lexer, "metadata_props"))
    mf_parse_entries(lexer, &model->metadata, &model->n_metadata);
  else if (!accept_number(lexer, "ir_version", &model->has_ir_version, &model->ir_version) &&
           !accept_number(lexer, "model_version", &model->has_model_version, &model->model_version) &&
           !accept_text(lexer, "producer_name", &model->producer_name) &&
           !accept_text(lexer, "producer_version", &model->producer_version) &&
           !accept_text(lexer, "domain", &model->domain) && !accept_text(lexer, "doc_string", &model->doc))
    mf_lex_expected(lexer, "a key of the header such as `ir_version` or `opset_import`");
}

/* <header> graph functions */
static void parse_model(parser *p) {
  mf_lexer *lexer = p->lexer;
  if (lexer->token.kind == MF_TOKEN_END) mf_lex_fail(lexer, MF_EMODEL, "the text is empty: it has no graph");
  if (!MF_PARSE_NEW(lexer, p->model, model)) return;
  Mf__Model *model = p->model;
  if (mf_lex_accept(lexer, '<'))
    for (size_t i = 0; mf_lex_item(lexer, i, '>'); i++) parse_model_key(p, model);
  if (!model->n_opsets) use_domain(p, "");
  model->graph = parse_graph(p);
  while (!lexer->failed && lexer->token.kind != MF_TOKEN_END)
    MF_PARSE_ADD(lexer, model, functions, parse_function(p));
  if (model->has_ir_version) return;
  int least = model->n_functions ? FUNCTIONS_IR_VERSION : MF_IR_PLAIN_INITIALIZERS;
  int usual = mf_ir_version_of_opset(mf_pb_opset(model->opsets, model->n_opsets, ""));
  model->has_ir_version = true;
  model->ir_version = usual > least ? usual : least;
}

mf_status mf_text_import(mf_model *model, const char *text, size_t size, const char *name, mf_error *err) {
  size_t mark = mf_bom_length(text, size);
  mf_lexer lexer;
  parser p = {.lexer = &lexer};
  mf_lex_start(&lexer, text + mark, size - mark, &model->arena, err);
  parse_model(&p);
  mf_lex_finish(&lexer);
  if (lexer.failed) return mf_error_prefix(err, "%s:%d", name, lexer.failed_line);
  mf_source *source = model->origin;
  source->message = p.model;
  source->is_text = true;
  if (mf_import(model, err) == MF_OK) return MF_OK;
  int line = 1;
  MF_EACH (known, &p.places)
    if (known->message == source->culprit) line = known->line;
  return mf_error_prefix(err, "%s:%d", name, line);
}
