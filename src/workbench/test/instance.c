/* The pattern is walked from its results back. Each term is told the shape that its reader would like, makes
 * its own inputs, and is then built as a replacement would be. A variable becomes an input or a constant. */
#include "workbench/test/instance.h"

#include "base/random.h"
#include "ops/infer/infer.h"
#include "rewrite/build/build.h"
#include "workbench/test/shapes.h"
#include "workbench/text.h"

#include <string.h>

enum { MOST_ELEMENTS = 1 << 17, MOST_OUTPUTS = 8, MOST_OF_MANY = 2 };

typedef struct {
  const mf_term *made;         /* a value, a literal or MF_TERM_ABSENT; NULL until it is made */
  const mf_notation *notation; /* of a variable: the shape that the pattern gives it anywhere */
  bool is_constant, is_seen;
  unsigned outputs;                 /* of an op: those that the pattern reads, as bits */
  const mf_term *all[MOST_OUTPUTS]; /* and those outputs, once it is made */
} term_state;

typedef struct {
  mf_instance_options options;
  mf_model *model;
  mf_arena *arena;
  mf_shape_maker shapes;
  mf_build_cache cache;
  mf_map names;       /* of the inputs and constants */
  term_state *states; /* by the id of a pattern's term */
  int next_id;
  int64_t open_sizes[2]; /* the inputs have a name in place of these */
  mf_error *err;
} maker;

/* What a reader asks of an input. */
typedef struct {
  mf_made_shape shape;
  mf_input_role role;
} demand;

static const mf_term ABSENT = {.kind = MF_TERM_ABSENT};

static int64_t below(maker *m, int64_t bound) { return mf_random_below(&m->shapes.random, bound); }
#define PICK(m, type, ...) ((type[]){__VA_ARGS__})[below(m, sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

static mf_status give_up(maker *m, const char *why) { return mf_fail(m->err, MF_EUNSUPPORTED, "%s", why); }

/* ---- Looking the pattern over ---- */

static const mf_term *variable_in(const mf_term *term) {
  while (term->kind == MF_TERM_SHAPED || term->kind == MF_TERM_GUARD) term = term->args[0];
  return term->kind == MF_TERM_VARIABLE ? term : NULL;
}

static void look_over(term_state *states, const mf_term *term) {
  if (term->kind == MF_TERM_ABSENT || states[term->id].is_seen) return;
  states[term->id].is_seen = true;
  const mf_term *variable = variable_in(term);
  if (variable && term->kind == MF_TERM_SHAPED) states[variable->id].notation = term->notation;
  if (variable && term->kind == MF_TERM_GUARD && strcmp(term->guard->name, "constant") == 0)
    states[variable->id].is_constant = true;
  if (term->kind == MF_TERM_OUTPUT && term->index < MOST_OUTPUTS)
    states[term->args[0]->id].outputs |= 1U << term->index;
  for (int i = 0; i < term->count; i++) look_over(states, term->args[i]);
}

static bool suits_integers(const mf_term *term, int *budget) {
  if (--*budget < 0 || (term->kind == MF_TERM_NUMBER && term->number != rint(term->number))) return false;
  if (term->kind == MF_TERM_OP) {
    mf_op_kind kind = term->op ? term->op->kind : MF_KIND_OTHER;
    bool is_arithmetic = kind >= MF_KIND_ADD && kind <= MF_KIND_SELECT && kind != MF_KIND_POW;
    if (!is_arithmetic && !(term->op && term->op->flags & MF_OP_MOVES)) return false;
  }
  for (int i = 0; i < term->count; i++)
    if (!suits_integers(term->args[i], budget)) return false;
  return true;
}

bool mf_pattern_suits_integers(const mf_rule *rule) {
  int budget = 1000; /* shared terms are met once for each way to them */
  for (int i = 0; i < rule->pattern.count; i++)
    if (!suits_integers(rule->pattern.items[i], &budget)) return false;
  return true;
}

/* ---- New terms. Without memory they are absent, and the arena says so. ---- */

static const mf_term *new_term(maker *m, mf_term term) {
  term.id = m->next_id++;
  if (!term.file) term.file = "";
  const mf_term *copy = mf_arena_copy(m->arena, &term, 1, sizeof term);
  return copy ? copy : &ABSENT;
}

static const mf_term *value_term(maker *m, mf_value *value) {
  return new_term(m, (mf_term){.kind = MF_TERM_VALUE, .value = value});
}

static const mf_term *integer_term(maker *m, int64_t n) {
  return new_term(
      m, (mf_term){.kind = MF_TERM_NUMBER, .is_integer = true, .number = (double)n, .size = mf_dim_of(n)});
}

static const mf_term *list_term(maker *m, const int64_t *numbers, int count) {
  const mf_term **items = MF_NEW(m->arena, const mf_term *, count);
  for (int i = 0; items && i < count; i++) items[i] = integer_term(m, numbers[i]);
  return items ? new_term(m, (mf_term){.kind = MF_TERM_LIST, .count = count, .args = items}) : &ABSENT;
}

static const mf_term *number_term(maker *m) {
  if (mf_type_is_integer(m->options.type)) return integer_term(m, PICK(m, int64_t, 1, 2, 3, 7, -2));
  double number = PICK(m, double, 0.5, 2, 0.125, 3, 1, -1.5, 0x1p-14, 30);
  return new_term(m, (mf_term){.kind = MF_TERM_NUMBER, .number = number});
}

static bool shape_of(const mf_term *made, const maker *m, mf_made_shape *out) {
  if (made->kind != MF_TERM_VALUE || made->value->facts.rank < 0) return false;
  const mf_facts *facts = &made->value->facts;
  *out = (mf_made_shape){.rank = facts->rank, .is_firm = true};
  for (int axis = 0; axis < facts->rank; axis++) {
    const char *name = mf_dim_is_fixed(facts->dims[axis]) ? NULL : mf_dim_text(m->arena, facts->dims[axis]);
    out->sizes[axis] = name ? m->open_sizes[strcmp(name, "N") == 0] : facts->dims[axis].constant;
  }
  return true;
}

static int64_t last_size(maker *m, mf_made_shape shape) {
  return shape.is_firm && shape.rank ? shape.sizes[shape.rank - 1] : mf_make_size(&m->shapes);
}

/* ---- Variables ---- */

static mf_status make_constant(maker *m, const char *name, mf_type type, mf_made_shape shape,
                               mf_value **out) {
  mf_tensor wide, values;
  MF_TRY(mf_tensor_new(m->arena, MF_FLOAT64, shape.rank, shape.sizes, &wide, m->err));
  for (int64_t i = mf_tensor_count(&wide) - 1; i >= 0; i--)
    ((double *)wide.data)[i] =
        mf_type_is_float(type) ? mf_random_normal(&m->shapes.random) : (double)below(m, 2);
  MF_TRY(mf_tensor_as(m->arena, &wide, type, &values, m->err));
  return mf_graph_new_constant(m->model->graph, name, &values, false, out, m->err);
}

static mf_status make_input(maker *m, const char *name, mf_type type, mf_made_shape shape, mf_value **out) {
  const char *names[MF_MAX_RANK] = {0};
  for (int axis = 0; axis < shape.rank && m->options.has_open_sizes; axis++) {
    int64_t size = shape.sizes[axis];
    names[axis] = size == m->open_sizes[1] ? "N" : size == m->open_sizes[0] ? "M" : NULL;
    if (names[axis]) shape.sizes[axis] = -1;
  }
  return mf_graph_new_input(m->model->graph, name, &(mf_tensor_type){type, shape.rank, shape.sizes, names},
                            out, m->err);
}

static mf_status make_tensor(maker *m, const char *name, bool is_constant, demand wanted,
                             const mf_term **out) {
  double count = 1;
  for (int axis = 0; axis < wanted.shape.rank; axis++) count *= (double)wanted.shape.sizes[axis];
  if (count > MOST_ELEMENTS || count < 1) return give_up(m, "a tensor is too large, or empty");
  mf_type type = wanted.role == MF_INPUT_CONDITION  ? MF_BOOL
                 : wanted.role >= MF_INPUT_POSITION ? MF_INT64
                                                    : m->options.type;
  mf_value *value;
  name = mf_unique_name(m->arena, &m->names, mf_snake_case(m->arena, name));
  MF_TRY((is_constant ? make_constant : make_input)(m, name, type, wanted.shape, &value));
  *out = value_term(m, value);
  return MF_OK;
}

static mf_status make_variable(maker *m, const mf_term *term, demand wanted, const mf_term **out) {
  const term_state *state = &m->states[term->id];
  int64_t small = PICK(m, int64_t, -1, 0, 1, 2);
  switch (wanted.role) {
  case MF_INPUT_SHAPE: *out = list_term(m, wanted.shape.sizes, wanted.shape.rank); return MF_OK;
  case MF_INPUT_INTEGERS: *out = list_term(m, &small, 1); return MF_OK;
  case MF_INPUT_INTEGER: *out = integer_term(m, small); return MF_OK;
  case MF_INPUT_BOUND: *out = integer_term(m, last_size(m, wanted.shape)); return MF_OK;
  default: break;
  }
  if (state->notation)
    wanted.shape = mf_make_shape_for(&m->shapes, state->notation, &state->notation->from, wanted.shape);
  return make_tensor(m, term->name, state->is_constant, wanted, out);
}

/* A value for an attribute that a variable stands for. One that is optional may stay absent. */
static const mf_term *attribute_value(maker *m, const mf_attr_spec *spec, const char *variable, int rank) {
  const mf_dim *size = variable ? mf_named_size_find(&m->shapes.named, variable) : NULL;
  if (size) return integer_term(m, size->constant);
  int64_t axes[MF_MAX_RANK] = {0}, axis = rank ? below(m, 2 * (int64_t)rank) - rank : 0;
  switch (spec->value.kind) {
  case MF_ATTR_FLOAT: return number_term(m);
  case MF_ATTR_INT:
    if (strcmp(spec->value.name, "to") == 0)
      return integer_term(m, PICK(m, mf_type, MF_FLOAT32, MF_FLOAT16, MF_INT64));
    return integer_term(m, spec->axis_of ? axis : below(m, 2) + !spec->has_default);
  case MF_ATTR_INTS:
    if (strcmp(spec->value.name, "perm") != 0) return spec->axis_of ? list_term(m, &axis, 1) : &ABSENT;
    for (int i = 0; i < rank; i++) {
      int64_t other = below(m, i + 1);
      axes[i] = axes[other];
      axes[other] = i;
    }
    return list_term(m, axes, rank);
  default: return &ABSENT;
  }
}

/* ---- Ops and views ---- */

static mf_status make(maker *m, const mf_term *term, demand wanted, const mf_term **out);

static mf_status build(maker *m, const mf_term *const *terms, int count, const mf_term **out) {
  if (m->arena->failed) return mf_fail_memory(m->err);
  mf_builder builder = {.edit = {.graph = m->model->graph, .scratch = m->arena},
                        .cache = &m->cache,
                        .err = m->err,
                        .result_type = m->options.type};
  mf_value *values[MOST_OUTPUTS];
  MF_TRY(mf_build(&builder, &(mf_terms){terms, count, m->next_id}, NULL, values));
  MF_TRY(mf_edit_commit(&builder.edit, m->err));
  for (int i = 0; i < count; i++) out[i] = value_term(m, values[i]);
  return MF_OK;
}

static mf_made_shape last_axes(mf_made_shape shape, int count) {
  mf_made_shape last = {.rank = count < shape.rank ? count : shape.rank, .is_firm = shape.is_firm};
  for (int axis = 0; axis < last.rank; axis++) last.sizes[axis] = shape.sizes[shape.rank - last.rank + axis];
  return last;
}

/* The shape for a later input of an op, where `first` is that of the first and `result` the wanted one. */
static mf_made_shape later_shape(maker *m, const mf_op *op, int input, int style, mf_made_shape first,
                                 mf_made_shape result) {
  if (op && mf_op_role(op, input) == MF_INPUT_SHAPE) return result;
  if (op && op->kind == MF_KIND_PRODUCT && input == 1 && first.rank > 1) {
    mf_made_shape right = last_axes(first, style % 2 ? 2 : first.rank);
    right.sizes[right.rank - 2] = first.sizes[first.rank - 1];
    right.sizes[right.rank - 1] = last_size(m, result);
    right.is_firm = true;
    return right;
  }
  if (op && op->flags & MF_OP_POINTWISE) return last_axes(first, below(m, 3) ? first.rank : 1);
  /* Other ops get a guess, by `style`: 0, inputs of one shape, as in Concat; 1, vectors, as in a norm; 2,
   * weights and then a bias, as in Conv; 3, one shape again, but only as a suggestion. */
  first.is_firm = style != 3;
  return last_axes(first, style == 1 || (style == 2 && input > 1) ? 1 : first.rank);
}

typedef MF_VEC(const mf_term *) term_list;
typedef MF_VEC(mf_term_attr) attr_list;

static mf_status make_inputs(maker *m, const mf_term *term, mf_made_shape result, term_list *args,
                             mf_made_shape *first) {
  const mf_op *op = term->op;
  *first = result;
  /* A product of vectors follows rules of its own, which few authors mean to cover. */
  if (op && op->kind == MF_KIND_PRODUCT && first->rank < 2) *first = mf_make_shape(&m->shapes, 2);
  if (op && op->kind == MF_KIND_PRODUCT) first->sizes[first->rank - 1] = mf_make_size(&m->shapes);
  bool has_first = false;
  int style = (int)below(m, 4);
  for (int i = 0; i < term->count; i++) {
    const mf_term *arg = term->args[i], *made = &ABSENT;
    for (int64_t copies = arg->kind == MF_TERM_MANY ? below(m, MOST_OF_MANY + 1) : 1; copies; copies--) {
      demand wanted = {has_first ? later_shape(m, op, args->count, style, *first, result) : *first,
                       op ? mf_op_role(op, args->count) : MF_INPUT_DATA};
      MF_TRY(arg->kind == MF_TERM_MANY ? make_variable(m, arg->args[0], wanted, &made)
                                       : make(m, arg, wanted, &made));
      has_first = has_first || shape_of(made, m, first);
      (void)MF_PUSH(m->arena, args, made);
    }
  }
  return MF_OK;
}

static void make_attributes(maker *m, const mf_term *term, int rank, attr_list *attrs) {
  for (int i = 0; i < term->attr_count; i++) {
    mf_term_attr attr = term->attrs[i];
    const mf_attr_spec *spec = term->op ? mf_op_attr(term->op, attr.name) : NULL;
    if (attr.value->kind == MF_TERM_VARIABLE) {
      term_state *state = &m->states[attr.value->id];
      if (!state->made)
        state->made = spec ? attribute_value(m, spec, attr.value->name, rank) : number_term(m);
      attr.value = state->made;
    }
    (void)MF_PUSH(m->arena, attrs, attr);
  }
  for (const mf_attr_spec *spec = term->op && term->other_attrs ? term->op->attrs : NULL;
       spec && spec->value.name; spec++) {
    bool is_named = spec->input_since;
    for (int i = 0; i < term->attr_count; i++) is_named |= strcmp(term->attrs[i].name, spec->value.name) == 0;
    if (!is_named && (spec->required || !below(m, 4)))
      (void)MF_PUSH(m->arena, attrs, (mf_term_attr){spec->value.name, attribute_value(m, spec, NULL, rank)});
  }
}

static mf_status make_op(maker *m, const mf_term *term, demand wanted, const mf_term **out) {
  term_list args = {0};
  attr_list attrs = {0};
  mf_made_shape first;
  MF_TRY(make_inputs(m, term, wanted.shape, &args, &first));
  make_attributes(m, term, first.rank, &attrs);
  mf_term op = *term;
  op.count = args.count, op.args = args.items;
  op.attr_count = attrs.count, op.attrs = attrs.items, op.other_attrs = NULL;

  term_state *state = &m->states[term->id];
  const mf_term *outputs[MOST_OUTPUTS] = {new_term(m, op)};
  int count = 1;
  for (; state->outputs >> count; count++)
    outputs[count] =
        new_term(m, (mf_term){.kind = MF_TERM_OUTPUT, .index = count, .count = 1, .args = outputs});
  MF_TRY(build(m, outputs, count, state->all));
  *out = state->all[0];
  return MF_OK;
}

/* A view, a join or a repeat. The builder is told the sizes that it cannot read off the source. */
static mf_status make_view(maker *m, const mf_term *term, demand wanted, const mf_term **out) {
  const mf_notation *notation = term->notation;
  if (term->index && wanted.shape.rank < MF_MAX_RANK) { /* the axis of the parts comes first */
    memmove(wanted.shape.sizes + 1, wanted.shape.sizes, (size_t)wanted.shape.rank++ * sizeof(int64_t));
    wanted.shape.sizes[0] = 1;
  }
  for (int i = 0; i < term->attr_count; i++)
    if (term->attrs[i].value->kind == MF_TERM_NUMBER)
      mf_size_of_name(&m->shapes, term->attrs[i].name, term->attrs[i].value->size.constant);
  for (int name = 0; name < notation->name_count; name++)
    if (notation->repeats >> name & 1 && notation->numbers[name] < 0)
      mf_size_of_name(&m->shapes, notation->names[name], 2 + below(m, 2));
  wanted.shape = mf_make_shape_for(&m->shapes, notation, &notation->to, wanted.shape);
  if (term->kind == MF_TERM_JOIN) wanted.shape = last_axes(wanted.shape, wanted.shape.rank - 1);

  term_list args = {0};
  for (int i = 0; i < term->count; i++) {
    const mf_term *made = &ABSENT;
    MF_TRY(make(m, term->args[i], wanted, &made));
    (void)MF_PUSH(m->arena, &args, made);
  }
  unsigned given = notation->repeats;
  for (int axis = 0; axis < notation->from.count; axis++)
    for (int i = 1; i < notation->from.groups[axis].count; i++)
      given |= 1U << notation->from.groups[axis].names[i];
  attr_list attrs = {0};
  for (int name = 0; name < notation->name_count; name++) {
    const mf_dim *size = mf_named_size_find(&m->shapes.named, notation->names[name]);
    if (size && given >> name & 1)
      (void)MF_PUSH(m->arena, &attrs, (mf_term_attr){notation->names[name], integer_term(m, size->constant)});
  }
  mf_term view = *term;
  if (view.kind == MF_TERM_REPEATED) view.kind = MF_TERM_VIEW;
  view.args = args.items, view.attr_count = attrs.count, view.attrs = attrs.items;
  return build(m, (const mf_term *[]){new_term(m, view)}, 1, out);
}

/* One or two Transposes stand for any chain of views. */
static mf_status make_any_view(maker *m, const mf_term *term, demand wanted, const mf_term **out) {
  const mf_op *transpose = mf_op_find(NULL, "", "Transpose", MF_NEWEST_OPSET);
  MF_TRY(make(m, term->args[0], wanted, out));
  for (int64_t count = 1 + below(m, 2); count && shape_of(*out, m, &wanted.shape); count--) {
    mf_term_attr perm = {"perm", attribute_value(m, mf_op_attr(transpose, "perm"), NULL, wanted.shape.rank)};
    const mf_term *source = *out;
    mf_term op = {MF_TERM_OP,      .name = "Transpose", .count = 1,   .args = &source,
                  .attr_count = 1, .attrs = &perm,      .domain = "", .op = transpose};
    MF_TRY(build(m, (const mf_term *[]){new_term(m, op)}, 1, out));
  }
  return MF_OK;
}

static mf_status make_new(maker *m, const mf_term *term, demand wanted, const mf_term **out) {
  *out = term;
  switch (term->kind) {
  case MF_TERM_VARIABLE: return make_variable(m, term, wanted, out);
  case MF_TERM_OP: return make_op(m, term, wanted, out);
  case MF_TERM_VIEW: return (term->notation ? make_view : make_any_view)(m, term, wanted, out);
  case MF_TERM_JOIN:
  case MF_TERM_REPEATED: return make_view(m, term, wanted, out);
  case MF_TERM_EITHER: return make(m, term->args[below(m, 2)], wanted, out);
  case MF_TERM_OPTIONAL: *out = &ABSENT; return below(m, 2) ? make(m, term->args[0], wanted, out) : MF_OK;
  case MF_TERM_SCALAR: {
    term_state *state = &m->states[term->args[0]->id];
    if (!state->made)
      state->made = wanted.role > MF_INPUT_PAST ? integer_term(m, below(m, 3)) : number_term(m);
    *out = state->made;
    return MF_OK;
  }
  case MF_TERM_OUTPUT:
    MF_TRY(make(m, term->args[0], wanted, out));
    *out = term->index < MOST_OUTPUTS ? m->states[term->args[0]->id].all[term->index] : NULL;
    return *out ? MF_OK : give_up(m, "an output cannot be made");
  case MF_TERM_SHAPED:
    if (!variable_in(term))
      wanted.shape = mf_make_shape_for(&m->shapes, term->notation, &term->notation->from, wanted.shape);
    return make(m, term->args[0], wanted, out);
  case MF_TERM_GUARD:
    MF_TRY(make(m, term->args[0], wanted, out));
    if (term->count > 1 && term->args[1]->kind == MF_TERM_VARIABLE) m->states[term->args[1]->id].made = *out;
    return MF_OK;
  default: return MF_OK; /* a literal */
  }
}

static mf_status make(maker *m, const mf_term *term, demand wanted, const mf_term **out) {
  *out = term->kind == MF_TERM_ABSENT ? term : m->states[term->id].made;
  if (*out) return MF_OK;
  MF_TRY(make_new(m, term, wanted, out));
  m->states[term->id].made = *out;
  return MF_OK;
}

static mf_status make_results(maker *m, const mf_rule *rule) {
  if (!m->states) return mf_fail_memory(m->err);
  for (int i = 0; i < rule->pattern.count; i++) look_over(m->states, rule->pattern.items[i]);
  if (!below(m, 3)) m->shapes.only_size = m->options.is_large ? 16 : 4;
  demand wanted = {mf_make_shape(&m->shapes, PICK(m, int, 1, 2, 2, 3, 3, 4, 4)), MF_INPUT_DATA};
  for (int i = 0; i < MF_COUNT(m->open_sizes); i++)
    m->open_sizes[i] =
        below(m, 2) ? wanted.shape.sizes[below(m, wanted.shape.rank)] : mf_make_size(&m->shapes);
  for (int i = 0; i < rule->pattern.count; i++) {
    const mf_term *result;
    MF_TRY(make(m, rule->pattern.items[i], wanted, &result));
    if (result->kind != MF_TERM_VALUE || !result->value->producer) return give_up(m, "the result is no op's");
    if (!mf_value_is_output(result->value))
      MF_TRY(mf_graph_new_output(m->model->graph, result->value, m->err));
  }
  return mf_infer_model(m->model, m->err);
}

mf_status mf_make_instance(const mf_rule *rule, mf_instance_options options, mf_model *model, mf_error *err) {
  mf_arena arena = {0};
  maker m = {.options = options,
             .model = model,
             .arena = &arena,
             .shapes = {.arena = &arena, .random = options.seed, .is_large = options.is_large},
             .cache = {.arena = &arena},
             .states = MF_NEW(&arena, term_state, rule->pattern.id_limit),
             .next_id = rule->pattern.id_limit,
             .err = err};
  mf_status status = make_results(&m, rule);
  if (arena.failed) status = mf_fail_memory(err);
  mf_arena_free(&arena);
  return status;
}
