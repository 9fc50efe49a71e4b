/* The op record: all that is known about an op. Code outside ops/ asks the record and never the op's name.
 *
 * There is one record for each op and each opset at which its signature or meaning changed. Every standard
 * and com.microsoft op has one in the table, if only for its name and attributes. A host's ops and the ones
 * that rule files define with `op.` fill in the same record. */
#pragma once

#include "ir/graph.h"
#include "kernels/program/opcode.h"

#include <limits.h>

enum {
  MF_OP_COMMUTATIVE = 1 << 0, /* the order of its inputs does not matter */
  MF_OP_POINTWISE = 1 << 1,   /* each output element comes from the same place of the broadcast inputs */
  MF_OP_MOVES = 1 << 2,       /* only copies elements of its data inputs, so it works on any storage type */
  MF_OP_VIEW = 1 << 3,        /* Reshape, Transpose, Squeeze, Unsqueeze, Flatten, Expand, Tile, Identity */
  MF_OP_HEAVY = 1 << 4,       /* a matrix product, Conv, Softmax, attention: never to be done twice */
  MF_OP_RANDOM = 1 << 5,      /* may give another result on each run */
  MF_OP_READS_SHAPE = 1 << 6, /* reads only the shape of its first input */
  MF_OP_CONTROL = 1 << 7,     /* If, Loop and Scan: runs subgraphs */
  MF_OP_NONSTANDARD = 1 << 9, /* onnxruntime has it in the standard domain, but ONNX does not at this opset */
  MF_OP_SEPARABLE = 1 << 10,  /* see mf_node_is_separable, which knows it of some kinds without this flag */
  MF_OP_FIXED_OUTPUTS = 1 << 11, /* its attributes say which outputs it must have, read or not */
  MF_OP_OWN_TYPES = 1 << 8 /* a host's kernel: takes inputs as given, and makes outputs of any storage type */
};

/* What an op does, for the analyses that reason about it. Ops that do the same thing share a kind. */
typedef enum {
  MF_KIND_OTHER,
  /* Structure. */
  MF_KIND_IDENTITY,
  MF_KIND_RESHAPE, /* to a target shape; Squeeze, Unsqueeze and Flatten are only MF_OP_VIEW */
  MF_KIND_TRANSPOSE,
  MF_KIND_EXPAND,
  MF_KIND_TILE,
  MF_KIND_SLICE,
  MF_KIND_SPLIT,
  MF_KIND_CONCAT,
  MF_KIND_GATHER, /* whole slices along one axis */
  MF_KIND_RESIZE,
  MF_KIND_FILL,     /* ConstantOfShape */
  MF_KIND_RANGE,    /* counts from a start to a limit */
  MF_KIND_TRIANGLE, /* Trilu */
  /* Elementwise. */
  MF_KIND_CAST, /* Cast and CastLike */
  MF_KIND_ADD,  /* Add and Sum */
  MF_KIND_SUB,
  MF_KIND_MUL,
  MF_KIND_DIV,
  MF_KIND_POW,
  MF_KIND_NEG,
  MF_KIND_EQUAL,
  MF_KIND_ORDER,       /* Less, Greater, and either with OrEqual */
  MF_KIND_BOUND,       /* Clip, Min and Max */
  MF_KIND_SELECT,      /* Where */
  MF_KIND_FINITE_TEST, /* IsNaN and IsInf */
  /* Heavy. */
  MF_KIND_PRODUCT, /* MatMul, Einsum and their kin */
  MF_KIND_SOFTMAX,
  MF_KIND_ATTENTION,
  /* Control flow. */
  MF_KIND_IF,
  MF_KIND_LOOP,
  /* Random. */
  MF_KIND_NORMAL,
  MF_KIND_UNIFORM,
  MF_KIND_BERNOULLI
} mf_op_kind;

/* What an input means to its op. This decides how it is sampled, and the type of a literal given for it. */
typedef enum {
  MF_INPUT_DATA,
  MF_INPUT_POSITIVE,    /* a root or a logarithm is taken of it */
  MF_INPUT_DIVISOR,     /* or an exponent or a shift: must be small and not 0 */
  MF_INPUT_CONDITION,   /* booleans that choose between other inputs */
  MF_INPUT_MASK,        /* an attention mask or bias */
  MF_INPUT_PAST,        /* cached keys; with them, onnxruntime needs the present outputs even if unread */
  MF_INPUT_POSITION,    /* counts along the sequence, and picks rows of input `table` */
  MF_INPUT_COUNT,       /* a number of turns or of keys, which sets no size that inference tracks */
  MF_INPUT_INDEX,       /* picks along the `axis` of input 0 */
  MF_INPUT_COORDINATES, /* each row picks an element or a slice of input 0 */
  MF_INPUT_SELECTION,   /* says in some other way which elements to take or write */
  /* The rest give sizes, axes or bounds, so the shape rule reads their contents. */
  MF_INPUT_SHAPE,    /* spells out the sizes of the outputs */
  MF_INPUT_INTEGERS, /* a list, such as axes or Slice's starts */
  MF_INPUT_INTEGER,  /* a scalar, such as Trilu's diagonal */
  MF_INPUT_SCALES,   /* a list of floats */
  MF_INPUT_BOUND,    /* a scalar of the result's type, as Range takes */
  MF_INPUT_LAST_KEY, /* for each batch, the index of its last key */
  MF_INPUT_KEY_COUNT /* of the longest batch */
} mf_input_role;

/* What the numbers mean in an input that gives sizes, axes or bounds, so that valid ones can be made up. */
typedef enum {
  MF_ANY_NUMBERS,
  MF_AXES,      /* of input 0, all different */
  MF_UNIT_AXES, /* the same, and of size 1 */
  MF_NEW_AXES,  /* that the output has besides those of input 0 */
  MF_STARTS,
  MF_ENDS,
  MF_HOW_MANY, /* elements to take along an axis */
  MF_RATIO,    /* from 0 up to, but not including, 1 */
  MF_PADS,     /* two for each axis */
  MF_REPEATS,  /* one for each axis */
  MF_SIZES,    /* of the output, which may be those of input 0 */
  MF_TARGET,   /* sizes that hold exactly the elements of input 0 */
  MF_PARTS     /* one size for each output, which add up to the `axis` of input 0 */
} mf_contents;

typedef struct {
  mf_input_role role;
  mf_contents contents;
  int table; /* for MF_INPUT_POSITION */
} mf_input_spec;

/* Later inputs, and those of an op with no list of roles, are data. */
enum { MF_INPUTS_WITH_ROLES = 12 };

typedef struct {
  mf_attr value; /* its name and kind, and the default if has_default */
  bool has_default, required;
  /* Counts axes of the first input (1) or output (2), from the end where negative; 0 otherwise. */
  int axis_of;
  /* In newer opsets the same thing is input number `input`, from opset `input_since`; 0 otherwise. Entries on
   * both sides of that change list the attribute. */
  int input, input_since;
  /* A distance between positions, such as a window. The check tries lengths past it. */
  bool is_distance;
  /* It has an effect only while this input, a list, is absent or empty; 0 if it always has. */
  int only_without;
  /* It may repeat the size of this axis (from the end where negative) of this input, and then shrinks with
   * it. */
  struct {
    bool may;
    int input, axis;
  } repeats;
} mf_attr_spec;

typedef struct mf_shape_call mf_shape_call;
typedef struct mf_eval_call mf_eval_call;
typedef struct mf_formula_call mf_formula_call;
typedef struct mf_axis_map mf_axis_map;
typedef struct mf_kernel mf_kernel;

#define MF_VARIADIC INT_MAX
#define MF_NEWEST_OPSET INT_MAX
/* The last opset of the standard domain that the table describes. */
enum { MF_TABLE_OPSET = 29 };

typedef struct mf_op {
  const char *domain; /* "" for standard ops */
  const char *name;
  int since; /* in force from this opset until the op's next entry */
  int min_inputs, max_inputs, min_outputs, max_outputs;
  unsigned flags;
  mf_op_kind kind;
  unsigned traits;             /* the public MF_TRAIT_ bits that do not follow from its flags and kind */
  const mf_input_spec *inputs; /* MF_INPUTS_WITH_ROLES of them, or NULL */
  const mf_attr_spec *attrs;   /* ends at a NULL name; NULL if there are none */
  /* For an old entry: whether this node means what the newest entry would. NULL: always. */
  bool (*means_newest)(const mf_node *node);
  /* Any of these may be NULL; ops/core/define.h says what they owe. */
  mf_status (*shape)(mf_shape_call *call);
  bool (*axes)(const mf_shape_call *call, mf_axis_map *map);
  mf_status (*eval)(mf_eval_call *call);
  /* How a program computes it; see ops/core/formula.h. An op that is one instruction names that instead: with
   * more inputs than two it is applied to each in turn, and MF_DO_COPY only reshapes or broadcasts. */
  void (*formula)(const mf_formula_call *call);
  mf_opcode opcode;
  const mf_kernel *kernel; /* a faster way to run it than `eval`; see ops/fast/task.h */
} mf_op;

/* Ops that a host has registered. They are found like the others. */
typedef struct mf_host_ops {
  const mf_op *const *ops;
  int count;
} mf_host_ops;

/* The entry in force at an opset, or NULL. `host` may be NULL. */
const mf_op *mf_op_find(const mf_host_ops *host, const char *domain, const char *name, int opset);
/* All entries in turn, from 0; NULL past the last. */
const mf_op *mf_op_at(int index);
const mf_attr_spec *mf_op_attr(const mf_op *op, const char *name);

/* Whether the node runs an op that has any of these MF_OP_ flags. NULL has none. */
static inline bool mf_node_has_flag(const mf_node *node, unsigned flag) {
  return node && node->op && (node->op->flags & flag);
}
/* MF_KIND_OTHER for NULL, and for a node that has no record. */
static inline mf_op_kind mf_node_kind(const mf_node *node) {
  return node && node->op ? node->op->kind : MF_KIND_OTHER;
}
/* Whether the node has MF_OP_HEAVY, or calls a function that holds such a node. */
bool mf_node_is_heavy(const mf_node *node);
/* Whether its result is its first input's elements in their order, as with Reshape, Squeeze and Identity. */
static inline bool mf_node_only_reshapes(const mf_node *node) {
  return mf_node_has_flag(node, MF_OP_VIEW) && node->op->opcode == MF_DO_COPY &&
         node->op->kind != MF_KIND_EXPAND;
}
/* In these four, `op` may be NULL. */
static inline mf_input_role mf_op_role(const mf_op *op, int input) {
  return op && op->inputs && input < MF_INPUTS_WITH_ROLES ? op->inputs[input].role : MF_INPUT_DATA;
}
/* The first input that has the role, or -1. */
int mf_op_input_with(const mf_op *op, mf_input_role role);
/* Whether that input gives sizes, axes or bounds. */
static inline bool mf_op_takes_sizes(const mf_op *op, int input) {
  return mf_op_role(op, input) >= MF_INPUT_SHAPE;
}
/* Whether that input says which elements of another to take or write. */
static inline bool mf_op_takes_indices(const mf_op *op, int input) {
  return mf_op_role(op, input) >= MF_INPUT_INDEX && mf_op_role(op, input) <= MF_INPUT_SELECTION;
}
/* The rank against which the node's attribute counts axes; 0 if it counts none, or that is not known. */
int mf_attr_axis_rank(const mf_node *node, const mf_attr_spec *spec);
/* Whether the node runs the built-in op of that name. */
bool mf_node_runs(const mf_node *node, const char *domain, const char *name);
/* The attribute `axis` of a node that is known to be valid, counted from the front. */
int mf_node_axis(const mf_node *node, int rank);

/* The node's attribute, or else its op's default, or else NULL. */
const mf_attr *mf_node_attr(const mf_node *node, const char *name);
/* Its value, for a node that has an op; 0 or "" where there is none. */
int64_t mf_node_int(const mf_node *node, const char *name);
double mf_node_float(const mf_node *node, const char *name);
const char *mf_node_string(const mf_node *node, const char *name);

/* Whether the entry takes the attribute as input number spec->input. */
static inline bool mf_attr_is_input(const mf_op *op, const mf_attr_spec *spec) {
  return spec->input_since && op->since >= spec->input_since;
}

enum { MF_ABSENT = -1, MF_NOT_KNOWN = -2 };
/* An attribute in either of its forms: as written, as a constant input, or else its default. Returns how
 * many values it wrote, or MF_ABSENT, or MF_NOT_KNOWN (not constant, of another kind, or too many). */
int mf_node_ints(const mf_node *node, const char *name, int64_t *out, int capacity);
