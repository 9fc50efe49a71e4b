/* What it takes to define an op: a table entry, next to its shape rule, axis map and evaluator.
 *
 * A file of ops exports one array, ended by MF_END_OF_OPS and named in the list in ops/core/table.c:
 *
 *   const mf_op mf_softmax_ops[] = {
 *       {MF_OP("Softmax", 13, 1, 1, 1, 1), MF_ATTRS(MF_INT_ATTR("axis", -1, .axis_of = 1)),
 *        .flags = MF_OP_HEAVY, .axes = softmax_axes, .eval = softmax_eval},
 *       MF_END_OF_OPS};
 *
 * Before any of these functions runs, the node's arity, its attributes' names and kinds, and the presence of
 * required attributes and of the first min_inputs inputs (all, if variadic) are checked. All else is the
 * shape rule's to check. It runs on symbolic sizes for inference and on the real ones before each evaluation,
 * so an evaluator can rely on what it required.
 *
 * The contents of small integer tensors (facts.elements) are carried through ops by ops/infer/elements.c;
 * only a few structural ops set them in their own rules. */
#pragma once

#include "ops/core/axes.h"
#include "ops/eval/eval.h"

/* ---- Entries ---- */

#define MF_DOMAIN_OP(domain_, name_, since_, least_in, most_in, least_out, most_out)                         \
  .domain = (domain_), .name = (name_), .since = (since_), .min_inputs = (least_in),                         \
  .max_inputs = (most_in), .min_outputs = (least_out), .max_outputs = (most_out)
/* Name, first opset, fewest and most inputs, fewest and most outputs. */
#define MF_OP(...) MF_DOMAIN_OP("", __VA_ARGS__)
#define MF_MS_OP(name, ...) MF_DOMAIN_OP(MF_DOMAIN_MS, name, 1, __VA_ARGS__)
#define MF_END_OF_OPS                                                                                        \
  { .name = NULL }

/* The inputs that are not plain data: MF_ROLES(MF_ROLE(1, INDEX), MF_ROLE(3, POSITION, .table = 1)). */
#define MF_ROLES(...) .inputs = ((const mf_input_spec[MF_INPUTS_WITH_ROLES]){__VA_ARGS__})
#define MF_ROLE(input, ROLE, ...) [input] = {.role = MF_INPUT_##ROLE, __VA_ARGS__}
/* One that gives sizes, axes or bounds, with its mf_contents: MF_OPERAND(1, INTEGERS, AXES). */
#define MF_OPERAND(input, ROLE, CONTENTS) [input] = {.role = MF_INPUT_##ROLE, .contents = MF_##CONTENTS}

#define MF_ATTRS(...)                                                                                        \
  .attrs = (const mf_attr_spec[]) {                                                                          \
    __VA_ARGS__, { .value.name = NULL }                                                                      \
  }
/* Each of these may end with more fields of mf_attr_spec: `.required = true`, `.axis_of = 1`, MF_AS_INPUT. */
#define MF_ATTR(name_, KIND, ...)                                                                            \
  { .value = {.name = (name_), .kind = MF_ATTR_##KIND}, __VA_ARGS__ }
#define MF_DEFAULT_ATTR(name_, KIND, field, default_, ...)                                                   \
  {                                                                                                          \
    .value = {.name = (name_), .kind = MF_ATTR_##KIND, .field = (default_)}, .has_default = true,            \
    __VA_ARGS__                                                                                              \
  }
#define MF_INT_ATTR(name, default_, ...) MF_DEFAULT_ATTR(name, INT, i, default_, __VA_ARGS__)
#define MF_FLOAT_ATTR(name, default_, ...) MF_DEFAULT_ATTR(name, FLOAT, f, default_, __VA_ARGS__)
#define MF_STRING_ATTR(name, default_, ...) MF_DEFAULT_ATTR(name, STRING, s, default_, __VA_ARGS__)
#define MF_SIZE_OF(input, axis) .repeats = {true, input, axis}
#define MF_AS_INPUT(index, opset) .input = (index), .input_since = (opset)

/* ---- Shape rules ---- */

/* An output's facts, in the making. It starts with the first input's type and no rank. A size that is set to
 * mf_dim_unknown() becomes a fresh symbol. */
typedef struct {
  mf_type type;
  int rank;
  mf_dim dims[MF_MAX_RANK];
  const mf_dim *elements;
  mf_constant *constant;
} mf_shape;

/* Larger tensors have no `elements`. */
enum { MF_MAX_ELEMENTS = 32 };

/* An entry with no `shape` gets mf_shape_broadcast if it is MF_OP_POINTWISE, or else mf_shape_from_axes. With
 * neither, nothing is known of its outputs. */
struct mf_shape_call {
  const mf_node *node; /* for its attributes, its op and which outputs it has; never for facts */
  mf_sizes *sizes;     /* NULL in an evaluation, where all sizes are fixed and mf_dim_* needs none */
  int input_count, output_count; /* the node's */
  /* Both have room for the most that the op takes, unless it is variadic. An absent input is NULL; a present
   * one may have no known type or rank. */
  const mf_facts *const *in;
  mf_shape *out;
  const mf_tensor *tensors;       /* in an evaluation, the inputs as they were given; otherwise NULL */
  bool assume;                    /* the node is sure to run, so what it requires is true */
  struct mf_inference *inference; /* for the ops that have subgraphs */
  mf_arena *scratch;
  mf_error *err;
};

/* NULL for an input that is absent, even past the room in `in`. */
static inline const mf_facts *mf_input_facts(const mf_shape_call *call, int input) {
  return input < call->input_count ? call->in[input] : NULL;
}

/* Says why a node is impossible; the driver adds which node. For shape calls and evaluation calls. */
#define mf_refuse(call, ...) mf_fail((call)->err, MF_EINVAL, __VA_ARGS__)

bool mf_ranks_known(const mf_shape_call *call); /* of all present inputs */
/* These pass an input that is absent, or of which too little is known. */
mf_status mf_require_rank(const mf_shape_call *call, int input, int least, int most);
mf_status mf_require_float(const mf_shape_call *call, int input);
mf_status mf_require_integer(const mf_shape_call *call, int input);
/* The inputs whose bits are set have one type (inputs past 31 follow bit 31). If that is all of them, any
 * can stand in for input 0 in giving the first output its type. */
mf_status mf_require_same_type(const mf_shape_call *call, unsigned inputs);
#define MF_ALL_INPUTS (~0U)
/* Refuses sizes that are proved to differ ("WHAT differ: 3 and 4"), and otherwise learns that they are equal
 * if the call may assume so. Either may then stand for both. */
mf_status mf_require_equal(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what);
/* These note hints (see ops/infer/infer.h), which prove nothing unless the model assumes them: that two sizes
 * are equal in all but a freak case, or that they are equal if their names say so too. */
void mf_hint_equal(const mf_shape_call *call, mf_dim a, mf_dim b);
void mf_hint_if_named_alike(const mf_shape_call *call, mf_dim a, mf_dim b);
/* The same as mf_require_equal for a <= b ("WHAT is 3, which is more than 2"). */
mf_status mf_require_at_most(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what);
/* A number that is used as a size is not negative. */
mf_status mf_require_size(const mf_shape_call *call, mf_dim size);
/* `a` is 1 or equals `b`. */
mf_status mf_require_broadcasts_to(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what);
/* a / b, where the op needs that to be whole. */
mf_status mf_require_quotient(const mf_shape_call *call, mf_dim a, mf_dim b, const char *what, mf_dim *out);
/* Checks an axis against a rank, and counts it from the front. */
mf_status mf_require_axis(const mf_shape_call *call, int64_t axis, int rank, int *out);
/* The same for a list, as a set of bits; no axis may come twice. */
mf_status mf_require_axes(const mf_shape_call *call, const int64_t *axes, int count, int rank, unsigned *out);

/* Numpy's rule, for two sizes and for shapes: `shape` (rank 0 to start with) grows to cover `dims`. */
mf_status mf_broadcast_dim(const mf_shape_call *call, mf_dim a, mf_dim b, mf_dim *out);
mf_status mf_broadcast_into(const mf_shape_call *call, mf_shape *shape, int rank, const mf_dim *dims);
/* Sets rank and sizes; a rank below 0 or past MF_MAX_RANK is unknown. */
void mf_shape_set(mf_shape *shape, int rank, const mf_dim *dims);
#define MF_SHAPE_SET(shape, ...)                                                                             \
  mf_shape_set(shape, MF_COUNT(((mf_dim[]){__VA_ARGS__})), (mf_dim[]){__VA_ARGS__})
/* A rank, with all sizes unknown. */
void mf_shape_set_rank(mf_shape *shape, int64_t rank);

/* A shape's number of elements, or -1 if that is not fixed. */
int64_t mf_shape_count(const mf_shape *shape);

/* How many steps from `start` fall short of `limit`, as in Range and Slice. */
mf_dim mf_steps_between(mf_sizes *sizes, mf_dim start, mf_dim limit, int64_t step);

/* Whole rules, which leave types alone and cope with unknown ranks. Other rules may call them. */
mf_status mf_shape_like_input(mf_shape_call *call); /* output 0 has input 0's sizes */
mf_status mf_shape_broadcast(mf_shape_call *call);  /* output 0 is all present inputs, broadcast */
/* Requires what the op's axis map says of the inputs, and gives each output that it maps its labels' sizes.
 * If the map's function declines, nothing is known of the sizes, and an evaluation is refused. */
mf_status mf_shape_from_axes(mf_shape_call *call);

/* As mf_node_ints, but in an evaluation it reads the real inputs. */
int mf_call_ints(const mf_shape_call *call, const char *name, int64_t *out, int capacity);

/* The same for an input by number. As sizes, its elements may be symbolic, or each unknown. */
int mf_input_ints(const mf_shape_call *call, int input, int64_t *out, int capacity);
int mf_input_dims(const mf_shape_call *call, int input, mf_dim *out, int capacity);
int mf_input_number(const mf_shape_call *call, int input, double *out);

/* ---- Axis maps ----
 * An op's `axes` runs only when all ranks are known. It gets a map without labels, sets output_ranks for the
 * outputs that it maps, and returns false if it cannot tell or the node is impossible. An MF_OP_POINTWISE op
 * needs none. */

/* `count` new labels; returns the first. At most MF_MAP_LABELS in all. */
static inline int mf_axes_labels(mf_axis_map *map, int count) { return (map->label_count += count) - count; }
/* Gives `count` axes in a row the labels from `label` on. */
static inline void mf_axes_run(mf_axis *axes, int count, int label, mf_axis_role role) {
  for (int i = 0; i < count; i++) axes[i] = (mf_axis){label + i, role};
}
/* Output 0 has input 0's axes, labelled from 0. */
bool mf_axes_like_input(const mf_shape_call *call, mf_axis_map *map);

/* ---- Evaluators ---- */

/* Inputs are row-major and wide. Outputs are row-major, wide, zeroed and of the sizes that the shape rule
 * gave; afterwards the driver wraps, rounds and narrows them. The evaluator is not called if all are empty.
 *
 * An MF_OP_MOVES or MF_OP_READS_SHAPE op gets its inputs as they were given, and outputs without data: it
 * makes each an alias, in the input's storage type, or calls mf_eval_allocate. An op with no shape rule gets
 * its inputs as they were given too, checks them itself, and sets each output with mf_eval_set_output. */
struct mf_eval_call {
  const mf_node *node;
  /* The shape rule's call: for mf_call_ints, and for the types that the tensors stand for, which are
   * shape->in[i]->type and shape->out[i].type. */
  const mf_shape_call *shape;
  const mf_evaluator *evaluator;
  int input_count, output_count;
  /* With room as in the shape call. An absent one is zeroed, so its `type` is MF_UNDEFINED. */
  const mf_tensor *in;
  mf_tensor *out;
  struct mf_frame *frame; /* for the ops that have subgraphs */
  mf_arena *arena;        /* for scratch */
  mf_error *err;
};

/* A node's tensors, which need not have room for all that its op takes. */
typedef struct {
  const mf_node *node;
  const mf_tensor *inputs, *outputs;
} mf_ports;

static inline mf_ports mf_ports_of(const mf_eval_call *call) {
  return (mf_ports){call->node, call->in, call->out};
}
static inline mf_tensor mf_port_in(const mf_ports *ports, int index) {
  return index < ports->node->input_count ? ports->inputs[index] : (mf_tensor){0};
}
static inline mf_tensor mf_port_out(const mf_ports *ports, int index) {
  return index < ports->node->output_count ? ports->outputs[index] : (mf_tensor){0};
}

/* A tensor as row-major, aligned and wide: itself if it is so already. */
mf_status mf_tensor_widen(mf_arena *arena, const mf_tensor *tensor, mf_tensor *out, mf_error *err);
/* For an op that finds its shapes by running: the output is this tensor, which stands for that type. */
static inline void mf_eval_set_output(const mf_eval_call *call, int index, const mf_tensor *tensor,
                                      mf_type type) {
  call->out[index] = *tensor;
  call->shape->out[index].type = type;
}
/* Gives an output its row-major data, all of which the op must write. */
mf_status mf_eval_allocate(const mf_eval_call *call, int output);
