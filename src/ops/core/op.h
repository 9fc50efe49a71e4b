/* The op table: one entry for each op and each opset at which its signature or meaning changed.
 * Every standard and com.microsoft op has an entry, if only for its name and attributes. */
#pragma once

#include "ir/graph.h"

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
  MF_OP_OWN_TYPES = 1 << 8 /* a host's kernel: takes inputs as given, and makes outputs of any storage type */
};

typedef struct {
  mf_attr value; /* its name and kind, and the default if has_default */
  bool has_default, required;
  /* Counts axes of the first input (1) or output (2), from the end where negative; 0 otherwise. */
  int axis_of;
  /* In newer opsets the same thing is input number `input`, from opset `input_since`; 0 otherwise. Entries on
   * both sides of that change list the attribute. */
  int input, input_since;
} mf_attr_spec;

typedef struct mf_shape_call mf_shape_call;
typedef struct mf_eval_call mf_eval_call;
typedef struct mf_axis_map mf_axis_map;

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
  /* Bit i: input i gives sizes, axes or bounds rather than data (Reshape's shape, Slice's starts). */
  unsigned shape_inputs;
  /* Bit i: input i says which elements of another to take or write (Gather's indices). */
  unsigned index_inputs;
  /* Bit i: input i is an attention mask or bias. */
  unsigned mask_inputs;
  /* If not 0, the input that is a past. With it, onnxruntime needs outputs 1 and 2 even if nothing reads
   * them. */
  int past_input;
  const mf_attr_spec *attrs; /* ends at a NULL name; NULL if there are none */
  /* For an old entry: whether this node means what the newest entry would. NULL: always. */
  bool (*means_newest)(const mf_node *node);
  /* Any of these may be NULL; ops/core/define.h says what they owe. */
  mf_status (*shape)(mf_shape_call *call);
  bool (*axes)(const mf_shape_call *call, mf_axis_map *map);
  mf_status (*eval)(mf_eval_call *call);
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
/* Whether the node has MF_OP_HEAVY, or calls a function that holds such a node. */
bool mf_node_is_heavy(const mf_node *node);
/* Whether that input gives sizes, axes or bounds. `op` may be NULL. */
static inline bool mf_op_takes_sizes(const mf_op *op, int input) {
  return op && input < 32 && (op->shape_inputs >> input & 1);
}
/* The rank against which the node's attribute counts axes; 0 if it counts none, or that is not known. */
int mf_attr_axis_rank(const mf_node *node, const mf_attr_spec *spec);
/* Whether the node runs the built-in op of that name. */
bool mf_node_runs(const mf_node *node, const char *domain, const char *name);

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
