/* From an op term to a draft of its node: inputs, with literals given their types, and attributes. */
#include "rewrite/build/build.h"
#include "rewrite/match/literal.h"

/* The inputs whose type does not follow their neighbours': indices, sizes, scales and conditions. */
static bool has_own_form(const mf_term *term, int input, mf_literal_form *form) {
  switch (mf_op_role(term->op, input)) {
  case MF_INPUT_INDEX:
  case MF_INPUT_COORDINATES:
  case MF_INPUT_SELECTION:
  case MF_INPUT_INTEGER: *form = (mf_literal_form){.type = MF_INT64}; return true;
  case MF_INPUT_CONDITION: *form = (mf_literal_form){.type = MF_BOOL}; return true;
  case MF_INPUT_SCALES: *form = (mf_literal_form){.type = MF_FLOAT32, .is_vector = true}; return true;
  case MF_INPUT_SHAPE:
  case MF_INPUT_INTEGERS:
  case MF_INPUT_LAST_KEY:
  case MF_INPUT_KEY_COUNT: *form = (mf_literal_form){.type = MF_INT64, .is_vector = true}; return true;
  default: return false;
  }
}

static mf_status add_input(mf_builder *b, mf_node_draft *draft, mf_value *value) {
  return MF_PUSH(b->edit.scratch, &draft->inputs, value) ? MF_OK : mf_fail_memory(b->err);
}

/* A literal beside a value of unknown type gets that type when the model runs. */
static mf_status build_like(mf_builder *b, const mf_term *literal, mf_value *neighbour, mf_value **out) {
  MF_TRY(mf_build_term(b, literal, (mf_literal_form){.type = MF_FLOAT64}, out));
  return mf_build_simple(b, "CastLike", *out, neighbour, NULL, out);
}

/* Adds the inputs that an argument stands for. *last is the last of them, or NULL. */
static mf_status build_argument(mf_builder *b, const mf_term *arg, mf_literal_form form, mf_node_draft *draft,
                                mf_value **last) {
  const mf_binding *many = mf_match_binding(b->match, arg->kind == MF_TERM_MANY ? arg->args[0] : arg);
  *last = NULL;
  if (!many || many->kind != MF_BOUND_INPUTS) {
    MF_TRY(mf_build_term(b, arg, form, last));
    return add_input(b, draft, *last);
  }
  for (int i = 0; i < many->count; i++) {
    *last = mf_node_input(many->node, many->first + i);
    MF_TRY(add_input(b, draft, *last));
  }
  return MF_OK;
}

static mf_status build_literal(mf_builder *b, const mf_term *term, int input, mf_value *neighbour,
                               mf_value **out) {
  mf_literal_form form = {.type = b->result_type};
  if (mf_op_role(term->op, input) == MF_INPUT_BOUND) form.type = MF_UNDEFINED;
  if (neighbour) form.type = neighbour->facts.type;
  if (!has_own_form(term, input, &form) && neighbour && !form.type)
    return build_like(b, term->args[input], neighbour, out);
  return mf_build_term(b, term->args[input], form, out);
}

/* Literals are built last, since they take their type from a neighbour: the first other input that has one.
 */
static mf_status build_inputs(mf_builder *b, const mf_term *term, mf_node_draft *draft) {
  int literal_at[MF_MAX_TERM_ARGS]; /* by argument, its place among the inputs; -1 if it is no literal */
  mf_value *neighbour = NULL;
  for (int i = 0; i < term->count; i++) {
    literal_at[i] = mf_term_is_quantity(b->match, term->args[i]) ? draft->inputs.count : -1;
    if (literal_at[i] >= 0) {
      MF_TRY(add_input(b, draft, NULL));
      continue;
    }
    mf_literal_form form = {.type = b->result_type};
    bool is_apart = has_own_form(term, i, &form);
    mf_value *value;
    MF_TRY(build_argument(b, term->args[i], form, draft, &value));
    if (value && !is_apart && !(neighbour && neighbour->facts.type)) neighbour = value;
  }
  for (int i = 0; i < term->count; i++)
    if (literal_at[i] >= 0) MF_TRY(build_literal(b, term, i, neighbour, &draft->inputs.items[literal_at[i]]));
  return MF_OK;
}

static mf_status add_attr(mf_builder *b, mf_node_draft *draft, mf_attr attr) {
  bool is_added = attr.kind == MF_ATTR_GRAPH ? MF_PUSH(b->edit.scratch, &draft->graphs,
                                                       (mf_graph_draft){attr.name, .graph = attr.graph})
                                             : !attr.kind || MF_PUSH(b->edit.scratch, &draft->attrs, attr);
  return is_added ? MF_OK : mf_fail_memory(b->err);
}

/* A passed-on attribute that the new op lacks can be left out only at its default. */
static mf_status pass_on_attrs(mf_builder *b, const mf_term *term, mf_node_draft *draft) {
  const mf_binding *others = term->other_attrs ? mf_match_binding(b->match, term->other_attrs) : NULL;
  for (int i = 0; others && others->kind == MF_BOUND_ATTRS && i < others->count; i++) {
    const mf_attr *attr = &others->attrs[i];
    const mf_attr_spec *was = others->node->op ? mf_op_attr(others->node->op, attr->name) : NULL;
    const mf_attr_spec *spec = term->op ? mf_op_attr(term->op, attr->name) : NULL;
    bool was_default = was && was->has_default && mf_attr_equal(&was->value, attr);
    bool is_default = spec && spec->has_default && mf_attr_equal(&spec->value, attr);
    if (mf_term_attr_named(term, attr->name) || (term->op && !spec && was_default) ||
        (is_default && !mf_node_find_attr(others->node, attr->name)))
      continue;
    MF_TRY(add_attr(b, draft, *attr));
  }
  return MF_OK;
}

static mf_status build_attrs(mf_builder *b, const mf_term *term, mf_node_draft *draft) {
  for (int i = 0; i < term->attr_count; i++) {
    const mf_attr_spec *spec = term->op ? mf_op_attr(term->op, term->attrs[i].name) : NULL;
    mf_attr attr = {.name = term->attrs[i].name, .kind = spec ? spec->value.kind : 0};
    const mf_term *value = term->attrs[i].value;
    if (value->kind != MF_TERM_FUNCTION) {
      MF_TRY(mf_term_to_attr(b->match, value, b->edit.scratch, &attr, b->err));
      MF_TRY(add_attr(b, draft, attr));
    } else if (!MF_PUSH(b->edit.scratch, &draft->graphs, (mf_graph_draft){attr.name, .term = value})) {
      return mf_fail_memory(b->err);
    }
  }
  return pass_on_attrs(b, term, draft);
}

mf_status mf_build_op(mf_builder *b, const mf_term *term, mf_node **out) {
  mf_node_draft draft = {term->domain, term->name, .outputs = b->built[term->id].outputs, .term = term};
  MF_TRY(build_inputs(b, term, &draft));
  MF_TRY(build_attrs(b, term, &draft));
  return mf_build_node(b, &draft, out);
}
