/* The symbolic contents of small integer tensors, carried through arithmetic and through ops that move them.
 */
#include "ops/infer/inference.h"

#include <string.h>

/* ---- One element ---- */

static mf_dim truth(mf_answer answer) {
  return answer == MF_UNKNOWN ? mf_dim_unknown() : mf_dim_of(answer == MF_YES);
}

static mf_dim negation(mf_dim d) { return mf_dim_is_fixed(d) ? mf_dim_of(!d.constant) : mf_dim_unknown(); }
static mf_dim negative(mf_sizes *sizes, mf_dim d) { return mf_dim_sub(sizes, mf_dim_of(0), d); }

static mf_dim at_most(mf_sizes *sizes, mf_dim a, mf_dim b) { return truth(mf_dim_at_most(sizes, a, b)); }
static mf_dim at_least(mf_sizes *sizes, mf_dim a, mf_dim b) { return at_most(sizes, b, a); }
static mf_dim less(mf_sizes *sizes, mf_dim a, mf_dim b) { return negation(at_most(sizes, b, a)); }
static mf_dim greater(mf_sizes *sizes, mf_dim a, mf_dim b) { return negation(at_most(sizes, a, b)); }
static mf_dim equal(mf_sizes *sizes, mf_dim a, mf_dim b) { return truth(mf_dim_same(sizes, a, b)); }
static mf_dim unequal(mf_sizes *sizes, mf_dim a, mf_dim b) { return negation(equal(sizes, a, b)); }

/* Integer Div rounds towards 0. */
static mf_dim divide(mf_sizes *sizes, mf_dim a, mf_dim b) {
  mf_dim exact;
  if (mf_dim_divide(sizes, a, b, &exact)) return exact;
  bool a_negative = !mf_dim_at_least(sizes, a, 0), b_negative = !mf_dim_at_least(sizes, b, 0);
  if (a_negative) a = negative(sizes, a);
  if (b_negative) b = negative(sizes, b);
  if (!mf_dim_at_least(sizes, a, 0) || !mf_dim_at_least(sizes, b, 0)) return mf_dim_unknown();
  mf_dim quotient = mf_dim_floor_divide(sizes, a, b);
  return a_negative == b_negative ? quotient : negative(sizes, quotient);
}

static mf_dim modulo(mf_sizes *sizes, mf_dim a, mf_dim b) {
  return mf_dim_sub(sizes, a, mf_dim_mul(sizes, mf_dim_floor_divide(sizes, a, b), b));
}

static mf_dim remainder_of(mf_sizes *sizes, mf_dim a, mf_dim b) {
  return mf_dim_sub(sizes, a, mf_dim_mul(sizes, divide(sizes, a, b), b));
}

static mf_dim either(mf_sizes *sizes, mf_dim a, mf_dim b) {
  return negation(mf_dim_mul(sizes, negation(a), negation(b)));
}

typedef mf_dim (*combiner)(mf_sizes *sizes, mf_dim a, mf_dim b);
typedef enum { FOLD, REDUCE, NORM, NEGATE, ABSOLUTE, NOT, CAST, WHERE } element_form;

typedef struct {
  const char *name;
  element_form form;
  combiner combine;
} element_rule;

static const element_rule rules[] = {{"Add", FOLD, mf_dim_add},
                                     {"Sub", FOLD, mf_dim_sub},
                                     {"Mul", FOLD, mf_dim_mul},
                                     {"Div", FOLD, divide},
                                     {"Mod", FOLD, modulo},
                                     {"Min", FOLD, mf_dim_min},
                                     {"Max", FOLD, mf_dim_max},
                                     {"Equal", FOLD, equal},
                                     {"Less", FOLD, less},
                                     {"LessOrEqual", FOLD, at_most},
                                     {"Greater", FOLD, greater},
                                     {"GreaterOrEqual", FOLD, at_least},
                                     {"And", FOLD, mf_dim_mul},
                                     {"Or", FOLD, either},
                                     {"Xor", FOLD, unequal},
                                     {"Neg", NEGATE, NULL},
                                     {"Abs", ABSOLUTE, NULL},
                                     {"Not", NOT, NULL},
                                     {"Cast", CAST, NULL},
                                     {"CastLike", CAST, NULL},
                                     {"Where", WHERE, NULL},
                                     {"ReduceProd", REDUCE, mf_dim_mul},
                                     {"ReduceSum", REDUCE, mf_dim_add},
                                     {"ReduceMin", REDUCE, mf_dim_min},
                                     {"ReduceMax", REDUCE, mf_dim_max},
                                     {"ReduceL1", NORM, NULL}};

/* A factor this large is meant to wrap around, as in a hash. */
static bool has_huge_factor(mf_dim d, mf_type type) {
  int64_t huge = (int64_t)1 << (type == MF_INT64 ? 32 : 24);
  for (int i = 0; d.poly && i < d.poly->count; i++)
    if (d.poly->terms[i].coefficient >= huge || d.poly->terms[i].coefficient <= -huge) return true;
  return false;
}

/* A symbolic size is taken to fit the int32 in which a model computes it. */
static mf_dim as_type(mf_sizes *sizes, mf_type type, mf_dim d) {
  if (mf_dim_is_fixed(d)) return mf_dim_of(mf_wrap_to(type, d.constant));
  if (type == MF_BOOL) return unequal(sizes, d, mf_dim_of(0));
  bool fits = type == MF_INT64 || (type == MF_INT32 && d.constant == (int32_t)d.constant);
  return fits && !has_huge_factor(d, type) ? d : mf_dim_unknown();
}

/* The input's element that broadcasts to place `index` of the output. */
static mf_dim operand(const mf_shape_call *call, int input, int64_t index) {
  const mf_facts *in = call->in[input];
  if (!in->elements) return mf_dim_unknown();
  int64_t at = 0, stride = 1;
  for (int back = 1; back <= in->rank; back++) {
    int64_t size = in->dims[in->rank - back].constant,
            out_size = call->out->dims[call->out->rank - back].constant;
    at += index % out_size % size * stride;
    index /= out_size;
    stride *= size;
  }
  return in->elements[at];
}

static mf_dim compute(const mf_shape_call *call, const element_rule *rule, int64_t index) {
  mf_sizes *sizes = call->sizes;
  if (rule->form == REDUCE) { /* only of everything, to one element */
    int64_t count = mf_facts_count(call->in[0]);
    if (!call->in[0]->elements || count < 1 || mf_shape_count(call->out) != 1) return mf_dim_unknown();
    mf_dim total = call->in[0]->elements[0];
    for (int i = 1; i < count; i++) total = rule->combine(sizes, total, call->in[0]->elements[i]);
    return total;
  }
  if (rule->form == NORM) return mf_dim_fresh(sizes); /* like every symbol, it is not negative */
  mf_dim first = operand(call, 0, index);
  switch (rule->form) {
  case NEGATE: return negative(sizes, first);
  case ABSOLUTE: return mf_dim_max(sizes, first, negative(sizes, first));
  case NOT: return negation(first);
  case WHERE: {
    mf_dim yes = operand(call, 1, index), no = operand(call, 2, index);
    if (mf_dim_is_fixed(first)) return first.constant ? yes : no;
    return mf_dim_equal(yes, no) ? yes : mf_dim_unknown();
  }
  case FOLD: {
    combiner combine =
        rule->combine == modulo && mf_node_int(call->node, "fmod") ? remainder_of : rule->combine;
    for (int i = 1; i < call->input_count; i++) first = combine(sizes, first, operand(call, i, index));
    return first;
  }
  default: return first;
  }
}

static void compute_elements(mf_shape_call *call, int64_t count) {
  const element_rule *rule = rules;
  const char *name = call->node->op->name;
  while (rule->name[0] != name[0] || strcmp(rule->name, name) != 0)
    if (++rule == rules + MF_COUNT(rules)) return;
  mf_dim *elements = MF_NEW(call->scratch, mf_dim, count);
  for (int i = 0; elements && i < count; i++) {
    bool casts_float = rule->form == CAST && count == 1 && mf_type_is_float(call->in[0]->type);
    mf_dim value = casts_float ? mf_truncated_float(call) : compute(call, rule, i);
    elements[i] = as_type(call->sizes, call->out->type, value);
  }
  call->out->elements = elements;
}

/* ---- Moving. The op's own evaluator does it, on tensors whose 16-byte elements are sizes. */

#define SIZE_TYPE MF_COMPLEX128
_Static_assert(sizeof(mf_dim) == 16, "a size must fill a complex128");

static mf_tensor tensor_of(mf_type type, int rank, const mf_dim *dims, const void *data) {
  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) shape[axis] = dims[axis].constant;
  return mf_tensor_over((void *)data, type, rank, shape);
}

static bool input_tensor(const mf_shape_call *call, int input, mf_tensor *out) {
  const mf_facts *in = call->in[input];
  int64_t count = mf_facts_count(in);
  if (count < 0 || count > MF_MAX_ELEMENTS) return false;
  const mf_op *op = call->node->op;
  if (mf_op_takes_sizes(op, input) || mf_op_takes_indices(op, input)) {
    int64_t *numbers = MF_NEW(call->scratch, int64_t, count);
    *out = tensor_of(MF_INT64, in->rank, in->dims, numbers);
    return numbers && mf_input_ints(call, input, numbers, (int)count) == count;
  }
  mf_dim *unknown = in->elements ? NULL : MF_NEW(call->scratch, mf_dim, count);
  for (int i = 0; unknown && i < count; i++) unknown[i] = mf_dim_unknown();
  *out = tensor_of(SIZE_TYPE, in->rank, in->dims, in->elements ? in->elements : unknown);
  return out->data;
}

static void move_elements(mf_shape_call *call) {
  int room = mf_input_room(call->node);
  mf_tensor *in = MF_NEW(call->scratch, mf_tensor, room + call->output_count), *out = in ? in + room : NULL;
  if (!in) return;
  for (int i = 0; i < call->input_count; i++)
    if (call->in[i] && !input_tensor(call, i, &in[i])) return;
  for (int i = 0; i < call->output_count; i++) {
    int64_t count = mf_shape_count(&call->out[i]);
    if (count < 0 || count > MF_MAX_ELEMENTS) return;
    out[i] = tensor_of(SIZE_TYPE, call->out[i].rank, call->out[i].dims, NULL);
  }
  mf_eval_call moving = {.node = call->node,
                         .shape = call,
                         .input_count = call->input_count,
                         .output_count = call->output_count,
                         .in = in,
                         .out = out,
                         .arena = call->scratch,
                         .err = call->err};
  if (call->node->op->eval(&moving) != MF_OK) return;
  for (int i = 0; i < call->output_count; i++)
    if (mf_tensor_as(call->scratch, &out[i], SIZE_TYPE, &out[i], call->err) == MF_OK)
      call->out[i].elements = out[i].data;
}

void mf_infer_elements(mf_shape_call *call) {
  const mf_op *op = call->node->op;
  const mf_shape *out = call->out;
  if (!call->input_count || !call->output_count || out->elements || *op->domain) return;
  if (mf_type_wide(out->type) != MF_INT64 || out->type == MF_UINT64) return;
  int64_t count = mf_shape_count(out);
  if (count < 1 || count > MF_MAX_ELEMENTS || !mf_ranks_known(call)) return;
  if (!(op->flags & MF_OP_MOVES))
    compute_elements(call, count);
  else if (call->in[0]->elements || op->max_inputs == MF_VARIADIC)
    move_elements(call);
}
