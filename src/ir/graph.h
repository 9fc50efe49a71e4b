/* The graph IR: models, functions, graphs, nodes, values and their uses.
 *
 * Invariants:
 * - Everything lives in the model's arena. A removed node or value is only marked, so a pointer to it stays
 *   safe to test for as long as the model lives.
 * - A graph's nodes are listed in an order in which they can run, and `order` rises along the list.
 * - Nodes refer to values by pointer, across scopes too. Names matter only to people and files.
 * - Fields are free to read. Loaders build with the functions here; all later change goes through
 *   ir/edit.h. An `origin` is the loader's record of what the IR does not model. */
#pragma once

#include "base/map.h"
#include "ir/constant.h"
#include "ir/dim.h"
#include "moonfuse/model.h"

typedef struct mf_function mf_function;
typedef MF_VEC(mf_node *) mf_nodes;
typedef MF_VEC(mf_value *) mf_values;

/* The first place of a value in the list, or -1. An absent value is in no list. */
static inline int mf_values_find(const mf_values *values, const mf_value *value) {
  for (int i = 0; value && i < values->count; i++)
    if (values->items[i] == value) return i;
  return -1;
}

/* The standard domain is always spelt "" in the IR. Internal and `op.`-defined ops are in MF_DOMAIN_FUSED. */
#define MF_DOMAIN_MS "com.microsoft"
#define MF_DOMAIN_FUSED "moonfuse"

/* What is proved about a value. */
typedef struct {
  mf_type type;       /* MF_UNDEFINED: not known, or no tensor */
  int rank;           /* -1: not known, or past MF_MAX_RANK */
  const mf_dim *dims; /* `rank` sizes */
  /* The contents of a small integer or bool tensor of fixed shape, such as a shape; otherwise NULL. */
  const mf_dim *elements;
  mf_constant *constant; /* of an initializer that cannot be overridden, or a Constant node */
} mf_facts;

typedef struct mf_use mf_use;
struct mf_use {
  mf_value *value; /* NULL: an absent input */
  mf_node *node;   /* NULL: the use is a graph's output */
  mf_graph *graph; /* where the use is */
  mf_use *prev, *next;
};

struct mf_value {
  int id; /* dense and unique in the model */
  bool removed;
  bool is_input;
  bool is_redeclared; /* `declared` is the user's, and takes the place of what the file said */
  const char *name;
  mf_graph *graph;
  mf_node *producer; /* NULL for inputs and initializers */
  int index;         /* among the producer's outputs */
  int use_count;
  int output_use_count; /* those of its uses that are outputs of a graph */
  mf_use *uses;
  mf_constant *initializer; /* also set on an input that has a default */
  mf_facts facts;
  const mf_facts *declared; /* the file's annotation, if any; a size without name or number is unknown */
  const void *origin;
};

/* Kinds that mf_attr_kind lacks are carried by `origin` alone. */
typedef struct {
  const char *name;
  mf_attr_kind kind;
  int count; /* of a list */
  union {
    float f;
    int64_t i;
    const char *s;
    mf_constant *tensor;
    mf_graph *graph;
    const float *floats;
    const int64_t *ints;
    const char *const *strings;
    mf_constant *const *tensors;
    mf_graph *const *graphs;
  };
  const char *ref; /* in a function: the caller's attribute that gives the value */
  const void *origin;
} mf_attr;

typedef struct {
  const char *key, *value;
} mf_property;
typedef MF_VEC(mf_property) mf_properties;

struct mf_node {
  int id;      /* dense and unique in the model */
  bool linked; /* in its graph's list: false before an edit is committed, and after removal */
  bool removed;
  const char *name, *domain, *op_type, *overload; /* never NULL */
  mf_graph *graph;
  mf_node *prev, *next;
  int64_t order;
  int64_t mark; /* scratch for one traversal at a time; see mf_model_new_mark */
  int input_count, output_count;
  mf_use *inputs;
  mf_value **outputs; /* NULL: an absent output */
  MF_VEC(mf_attr) attrs;
  mf_properties metadata;
  const char *doc;      /* or NULL */
  const char *made_by;  /* the rule that made it in this run, or NULL */
  const char *taken_by; /* the rule that removed it, or NULL */
  /* What the node runs; ops/ sets one or neither. */
  const struct mf_op *op;
  mf_function *function;
  const void *origin;
};

typedef struct {
  const char *domain;
  int version;
} mf_opset;
typedef MF_VEC(mf_opset) mf_opsets;

struct mf_graph {
  mf_model *model;
  mf_function *function; /* the function that it is, or is inside; NULL otherwise */
  mf_node *owner;        /* the node that has it as an attribute, or NULL */
  const char *name;
  mf_node *first, *last;
  int node_count;
  mf_values inputs;
  mf_values initializers; /* removed ones stay listed */
  MF_VEC(mf_use *) outputs;
  const void *origin;
};

struct mf_function {
  const char *name, *domain, *overload; /* never NULL */
  mf_graph *body;
  mf_opsets opsets;
  MF_VEC(mf_attr) attrs; /* its parameters; kind 0 where there is no default */
  bool removed;
  bool lost_call; /* an edit removed a call of it */
  /* The `op.` definition that it was made from, or NULL. Once that run is over, the function itself. */
  const void *definition;
  const void *origin;
};

/* A size of an input that the model suggests, but does not prove, to equal another or a number. */
typedef struct {
  mf_dim size, equals;
  bool is_by_name;
} mf_hint;

struct mf_model {
  mf_arena arena;
  const char *title; /* what messages call it, such as its path */
  mf_sizes *sizes;
  MF_VEC(mf_hint) hints;    /* from the latest inference; see ops/infer/infer.h */
  bool assumes_hints;       /* the facts hold only if the hints do */
  bool takes_names_as_true; /* sizes with one name are one size, as in a rule's example */
  int64_t ir_version;
  mf_opsets opsets;
  mf_properties metadata;
  mf_graph *graph;
  MF_VEC(mf_function *) functions;
  mf_nodes nodes;   /* by id: all that were ever made */
  mf_values values; /* by id */
  mf_map names;     /* of values and nodes, in every scope */
  int64_t last_mark;
  bool may_outdate_annotations; /* a script has edited it, and may have changed types and shapes */
  bool verifies_edits;          /* see ir/verify.h */
  bool keeps_internal_ops;      /* it was rewritten for a target that runs them */
  /* Set by inference, which knows the ops: fails if a node is not valid and its op is not in `faulty_ops`. */
  mf_status (*verify_ops)(const mf_model *model, mf_error *err);
  mf_map faulty_ops;           /* by name: those that were not valid when the model was loaded */
  const char *saved_data_path; /* the data file of the last save, or NULL */
  bool needs_inference;        /* edits have come since the last mf_model_infer */
  bool is_being_made;          /* it is from mf_model_create, and has not been inferred yet */
  int64_t revision;            /* counts the edits and rewrites of its users, so that a session can tell */
  _Atomic int copies;          /* that are alive and share its memory; the last to go frees it */
  const struct mf_host_ops *host_ops;
  void *origin;
  struct mf_weights *weights; /* what its plans have packed, or NULL */
  void (*free_weights)(struct mf_weights *weights);
  void (*release)(mf_model *model); /* frees what the loader holds outside the arena */
};

#define MF_EACH_NODE(node, in_graph) for (mf_node *node = (in_graph)->first; node; node = node->next)
#define MF_EACH_USE(use, of_value) for (mf_use *use = (of_value)->uses; use; use = use->next)

/* ---- Building. Strings are not copied: they must live as long as the model. NULL or false: no memory. */

mf_model *mf_model_new(void); /* with an empty main graph */
mf_function *mf_function_new(mf_model *model, const char *domain, const char *name);
/* An empty graph, for an attribute of `owner`. */
mf_graph *mf_subgraph_new(mf_node *owner);
/* A value that nothing defines yet: make it an input, an initializer or a node's output next. */
mf_value *mf_value_new(mf_graph *graph, const char *name);
bool mf_graph_add_input(mf_graph *graph, mf_value *value);
bool mf_graph_add_initializer(mf_graph *graph, mf_value *value, mf_constant *constant);
bool mf_graph_add_output(mf_graph *graph, mf_value *value);
/* A node that is not linked yet, with all inputs and outputs absent. Set inputs[i].value directly. */
mf_node *mf_node_new(mf_graph *graph, const char *domain, const char *op_type, int inputs, int outputs);
bool mf_node_set_name(mf_node *node, const char *name);
void mf_node_set_output(mf_node *node, int index, mf_value *value);
/* Lists the node before `next`, or last if that is NULL, and records its uses. */
void mf_node_link(mf_node *node, mf_node *next);
/* Orders a graph that was built in any order, moving as little as it can. Names a node on a cycle. */
mf_status mf_graph_sort(mf_graph *graph, mf_error *err);
/* `stem`, or `stem_2` and so on: a name that nothing in the model has, nor will be given again. */
const char *mf_model_fresh_name(mf_model *model, const char *stem);

/* ---- Asking ---- */

/* A mark that no node has yet. */
static inline int64_t mf_model_new_mark(mf_model *model) { return ++model->last_mark; }

static inline mf_value *mf_node_input(const mf_node *node, int index) {
  return index < node->input_count ? node->inputs[index].value : NULL;
}
static inline mf_value *mf_node_output(const mf_node *node, int index) {
  return index < node->output_count ? node->outputs[index] : NULL;
}
bool mf_node_is(const mf_node *node, const char *op_type); /* a standard op; NULL is no op */
/* As written on the node, or NULL. ops/core/op.h knows the defaults. */
const mf_attr *mf_node_find_attr(const mf_node *node, const char *name);
/* Of a function's call: the caller's attribute, or else the function's default, or else NULL. */
const mf_attr *mf_call_argument(const mf_node *call, const char *name);
/* Its name, or else that of its first output: what a message calls it. */
const char *mf_node_label(const mf_node *node);
/* Calls visit on each value of the node's own graph, or of one around it, that it or its subgraphs read. */
void mf_node_each_read(const mf_node *node, void (*visit)(void *context, mf_value *value), void *context);
/* `node` if it is in `graph`, or the node of `graph` whose subgraphs hold it; else NULL. */
mf_node *mf_node_within(mf_node *node, const mf_graph *graph);
/* The node of the value's own graph that makes this use, itself or in a subgraph; NULL for its outputs. */
mf_node *mf_use_reader(const mf_use *use);
bool mf_value_is_output(const mf_value *value);
/* Whether nothing reads any of its outputs. */
bool mf_node_is_unread(const mf_node *node);
/* Whether it is an Identity, which an edit adds to keep the name of an output. NULL is none. */
static inline bool mf_node_is_identity(const mf_node *node) { return mf_node_is(node, "Identity"); }
/* Whether it is a Constant node whose value is known. */
bool mf_node_is_constant(const mf_node *node);
/* How many graphs are around it. */
int mf_graph_depth(const mf_graph *graph);
/* Whether a node of `graph` may read the value. */
bool mf_graph_sees(const mf_graph *graph, const mf_value *value);
/* Imports a domain for this graph, or changes its version. */
bool mf_graph_set_opset(mf_graph *graph, const char *domain, int version);
/* How many domains a graph has imported, so that a build that is given up can take back its own. */
typedef struct {
  int of_model, of_function;
} mf_import_count;
mf_import_count mf_graph_count_imports(const mf_graph *graph);
void mf_graph_drop_imports_after(mf_graph *graph, mf_import_count kept);
/* Whether the graph is, or is inside, the body of an `op.` definition, made in this run or saved earlier. */
bool mf_is_definition_body(const mf_graph *graph);
/* Equal values. Graphs, references and large tensors are equal only to themselves. */
bool mf_attr_equal(const mf_attr *a, const mf_attr *b);
/* The number or numbers of an attribute of kind INT, FLOAT, INTS or FLOATS, without a copy. */
mf_tensor mf_attr_numbers(const mf_attr *attr);
/* The number of elements, where the shape is fixed; otherwise -1. */
int64_t mf_facts_count(const mf_facts *facts);
/* Whether they are proved to differ in type or shape. */
bool mf_facts_conflict(const mf_facts *a, const mf_facts *b);
/* "float32[batch, 6, past + seq]", in the arena. */
const char *mf_facts_text(mf_arena *arena, const mf_facts *facts);
