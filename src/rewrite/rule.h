/* Rules as data: what a rule's author wrote, in the form that the matcher and the builder walk.
 * What only the author's language can do (conditions, replacements built per match) comes as callbacks. */
#pragma once

#include "analysis/view/notation.h"
#include "ops/core/op.h"
#include "rewrite/report.h"

enum { MF_MAX_TERM_ARGS = 256, MF_MAX_TERM_OUTPUTS = 64 };

typedef enum {
  MF_TERM_ABSENT,
  MF_TERM_VARIABLE,
  MF_TERM_NUMBER,
  MF_TERM_STRING,
  MF_TERM_LIST,     /* args */
  MF_TERM_OP,       /* its first output */
  MF_TERM_OUTPUT,   /* output `index` of args[0] */
  MF_TERM_EITHER,   /* args[0], or else args[1] */
  MF_TERM_OPTIONAL, /* args[0], or no input */
  MF_TERM_SCALAR,   /* args[0] is a one-element constant */
  MF_TERM_MANY,     /* args[0] stands for any number of inputs */
  MF_TERM_GUARD,    /* args[0] passes `guard`, whose finding is args[1] */
  MF_TERM_SHAPED,   /* args[0] fits `notation` */
  /* Of args[0], by `notation` or, without one, any. `attrs` give sizes to names. With an `index`, it is that
   * part of the result's first axis, from 1. */
  MF_TERM_VIEW,
  MF_TERM_JOIN,        /* the view by `notation` of the args, stacked along a new first axis */
  MF_TERM_REPEATED,    /* the variable args[0], which the graph need not have, repeated by `notation` */
  MF_TERM_ELEMENTWISE, /* computed from args[0] by pointwise ops */
                       /* Only in replacements: */
  MF_TERM_SHORTEST,    /* the view that args[0] matched, in fewer nodes */
  MF_TERM_RESHAPE,     /* args[0] with the sizes args[1] */
  MF_TERM_SHAPE,       /* args, as an int64 vector */
  MF_TERM_TYPED,       /* the literal args[0], as a constant of `type` */
  MF_TERM_ALIGNED,     /* see build/aligned.c */
  MF_TERM_REPLAY,      /* args[0], computed from args[2] in place of args[1] */
  MF_TERM_AGAIN,       /* the node that makes args[0], on the other args */
  MF_TERM_FOLDED,      /* args[0], with the work on constants done */
  MF_TERM_FUNCTION,    /* a subgraph: the first `index` args are its parameters, and the others its results */
  MF_TERM_PARAMETER,
  MF_TERM_CALL, /* what the subgraph args[0] computes from the other args */
  MF_TERM_GRAPH,
  MF_TERM_VALUE,
  MF_TERM_SIZE,
  MF_TERM_TENSOR
} mf_term_kind;

typedef struct mf_rule mf_rule;
typedef struct mf_pass_run mf_pass_run;
typedef struct mf_term mf_term;
typedef struct mf_match mf_match;
typedef struct mf_definition mf_definition;

/* A question about a value that no op pattern can ask. NULL says no; any other answer is the finding. */
typedef struct {
  const char *name;
  const char *expects; /* NULL if it takes any value */
  bool takes_producer; /* the value's producer is part of the match */
  mf_value *(*ask)(mf_value *value);
} mf_guard;
const mf_guard *mf_guard_find(const char *name);

typedef struct {
  const char *name;
  const mf_term *value;
} mf_term_attr;

struct mf_term {
  mf_term_kind kind;
  int id; /* dense; the pattern's terms come first, and the variables first of those */
  const char *file;
  int line;
  const char *name; /* of a variable or an op; the text of a string or a notation */
  int count;
  const mf_term *const *args;
  int attr_count;
  const mf_term_attr *attrs;
  const mf_term *other_attrs; /* the variable for the attributes not named, or NULL */
  const char *domain;
  int version;                     /* at which to import a domain that the model lacks */
  const mf_op *op;                 /* its newest entry; NULL in a domain that we do not know */
  const mf_definition *definition; /* of an `op.`-defined op */
  const mf_notation *notation;
  const mf_guard *guard;
  int index;
  int depth; /* how many functions around it become subgraphs */
  mf_type type;
  bool is_size;  /* the variable is one of the sizes that the pattern names */
  bool by_opset; /* of alternatives: the first is a standard op, and the second is built where that is lacking
                  */
  bool is_integer; /* the number was written as one: `size` has it exactly */
  double number;
  mf_dim size;
  mf_value *value;
  mf_graph *graph;
  const mf_tensor *tensor;
};

typedef struct {
  const mf_term *const *items;
  int count;
  int id_limit; /* above the id of every term that they reach */
} mf_terms;

struct mf_definition {
  mf_op op; /* its name, arity and attributes */
  /* What the op computes from these values of `body`. The terms last until the scratch arena is reset. */
  mf_status (*expand)(const mf_definition *definition, const mf_graph *body, const mf_values *inputs,
                      const mf_node *call, mf_arena *scratch, mf_terms *out, mf_error *err);
  void *context;
  int index;
};

/* Rules without a stage run first, and again after each stage before MF_STAGE_LOWER. Clean-up rules run again
 * after each later stage. */
typedef enum {
  MF_STAGE_NONE,
  MF_STAGE_CLEANUP,
  MF_STAGE_RAISE,
  MF_STAGE_ABSORB,
  MF_STAGE_LOWER,
  MF_STAGE_FINISH,
  MF_STAGE_COUNT
} mf_stage;

/* A rule's word on a match. */
typedef struct {
  const char *objection; /* the condition that failed, or NULL */
  const char *file;
  int line;
  mf_terms replacement;
} mf_advice;

struct mf_rule {
  const char *name, *file;
  int line;
  mf_stage stage;
  bool is_users; /* from a user's file, and not built in */
  bool is_quiet; /* reported only if it did something */

  int variable_count;
  const mf_term *const *variables;
  mf_terms pattern, replacement; /* one term for each result */
  double tolerance;
  bool is_trusted;              /* applied without a check */
  bool is_trusted_if_unchecked; /* applied where its check cannot run */
  mf_texts assumes;             /* the names of the assumptions that it may make */
  /* An op of which each node that outlasts the rule's stage gets a note, and the reason if none came near. */
  const char *expects, *expects_heading, *expects_otherwise;
  /* Whether such a node is worth its note. */
  mf_status (*is_expected)(const mf_rule *rule, mf_node *node, bool *out, mf_error *err);

  /* Runs the conditions, and may build the replacement in the match's scratch arena. Or NULL. */
  mf_status (*consult)(const mf_rule *rule, mf_match *match, mf_advice *advice, mf_error *err);
  /* A pass has this in place of a pattern. */
  mf_status (*pass)(const mf_rule *rule, mf_model *model, mf_pass_run *run, mf_error *err);
  void *context;
  int index;
};
