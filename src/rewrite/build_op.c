/* From an op term to a draft of its node: inputs, with literals given their types, and attributes. */
#include "rewrite/build.h"
#include "rewrite/literal.h"

#include <string.h>

static bool is_named(const mf_term *term, const char *const *names) {
  while (*names && strcmp(*names, term->name) != 0) names++;
  return *names && !*term->domain;
}

/* The inputs whose type does not follow their neighbours'. */
static bool has_own_form(const mf_term *term, int input, mf_literal_form *form) {
  static const char *const indexed[] = {"Gather",    "GatherElements", "GatherND", "ScatterElements",
                                        "ScatterND", "Trilu",          "CumSum",   NULL};
  bool is_index = input == 1 && is_named(term, indexed);
  bool is_shape = mf_op_takes_sizes(term->op, input) && strcmp(term->name, "Range") != 0;
  bool is_condition = input == 0 && strcmp(term->name, "Where") == 0;
  bool is_scales = is_shape && input < 3 && strcmp(term->name, "Resize") == 0;
  *form = (mf_literal_form){is_condition ? MF_BOOL
                            : is_scales  ? MF_FLOAT32
                                         : MF_INT64,
                            is_shape && !is_index};
  return is_index || is_shape || is_condition;
}

static mf_status add_input(mf_builder *b, mf_node_draft *draft, mf_value *value) {
  return MF_PUSH(b->edit.scratch, &draft->inputs, value) ? MF_OK : mf_fail_memory(b->err);
}

/* A literal beside a value of unknown type gets that type when the model runs. */
static mf_status build_like(mf_builder *b, const mf_term *literal, mf_value *neighbour, mf_value **out) {
  MF_TRY(mf_build_term(b, literal, (mf_literal_form){MF_FLOAT64, false}, out));
  return mf_build_simple(b, "CastLike", *out, neighbour, NULL, out);
}

static mf_status build_inputs(mf_builder *b, const mf_term *term, mf_node_draft *draft) {
  int places[MF_MAX_TERM_ARGS];
  mf_literal_form form;
  mf_value *neighbour = NULL;
  for (int i = 0; i < term->count; i++) {
    const mf_term *arg = term->args[i];
    const mf_binding *many = mf_match_binding(b->match, arg->kind == MF_TERM_MANY ? arg->args[0] : arg);
    bool is_many = many && many->kind == MF_BOUND_INPUTS;
    mf_value *value = NULL;
    places[i] = !is_many && mf_term_is_quantity(b->match, arg) ? draft->inputs.count : -1;
    for (int k = 0; is_many && k < many->count; k++)
      MF_TRY(add_input(b, draft, value = mf_node_input(many->node, many->first + k)));
    bool is_apart = has_own_form(term, i, &form);
    if (!is_many && places[i] < 0)
      MF_TRY(mf_build_term(b, arg, is_apart ? form : (mf_literal_form){b->result_type, false}, &value));
    if (!is_many) MF_TRY(add_input(b, draft, value));
    if (value && !is_apart && !(neighbour && neighbour->facts.type)) neighbour = value;
  }
  mf_type type = neighbour                          ? neighbour->facts.type
                 : strcmp(term->name, "Range") != 0 ? b->result_type
                                                    : MF_UNDEFINED;
  for (int i = 0; i < term->count; i++) {
    if (places[i] < 0) continue;
    mf_value **input = &draft->inputs.items[places[i]];
    if (!has_own_form(term, i, &form)) form = (mf_literal_form){type, false};
    MF_TRY(neighbour && !form.type ? build_like(b, term->args[i], neighbour, input)
                                   : mf_build_term(b, term->args[i], form, input));
  }
  return MF_OK;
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
    if (!MF_PUSH(b->edit.scratch, &draft->attrs, *attr)) return mf_fail_memory(b->err);
  }
  return MF_OK;
}

static mf_status build_attrs(mf_builder *b, const mf_term *term, mf_node_draft *draft) {
  for (int i = 0; i < term->attr_count; i++) {
    const mf_attr_spec *spec = term->op ? mf_op_attr(term->op, term->attrs[i].name) : NULL;
    mf_attr attr = {.name = term->attrs[i].name, .kind = spec ? spec->value.kind : 0};
    MF_TRY(mf_term_to_attr(b->match, term->attrs[i].value, b->edit.scratch, &attr, b->err));
    if (attr.kind && !MF_PUSH(b->edit.scratch, &draft->attrs, attr)) return mf_fail_memory(b->err);
  }
  return pass_on_attrs(b, term, draft);
}

mf_status mf_build_op(mf_builder *b, const mf_term *term, mf_node **out) {
  mf_node_draft draft = {term->domain, term->name, .outputs = b->built[term->id].outputs, .term = term};
  MF_TRY(build_inputs(b, term, &draft));
  MF_TRY(build_attrs(b, term, &draft));
  return mf_build_node(b, &draft, out);
}
