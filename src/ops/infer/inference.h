/* One run of inference, as the files that carry it out share it. */
#pragma once

#include "ir/dim_learn.h"
#include "ops/core/bind.h"

/* In a trial, the rank of a function's input that the call leaves out. */
enum { MF_RANK_ABSENT = -2 };

typedef struct mf_inference {
  mf_model *model;
  mf_sizes *sizes;
  mf_arena scratch; /* lasts for one node of the outermost graph */
  mf_arena arena;   /* lasts for the run */
  mf_error *err;
  bool failed_before; /* the model's arena had, which is not this run's to report */
  bool assume;        /* what nodes require is learnt */
  /* A function's body is being tried for one call: its nodes stay as they are, its facts will be put back. */
  bool trial;
  const mf_node *call; /* gives the attributes of the function in hand; or NULL */
  int nesting;
  int64_t budget;          /* visits to nodes, after which nothing is tried twice and no call is followed */
  mf_map functions;        /* by domain, name and overload; filled on first use */
  mf_map function_records; /* by address */
  int refusals;            /* how many nodes that were possible before have been found impossible */
} mf_inference;

/* ---- infer.c ---- */

/* Infers a graph whose inputs have their facts. Fails only for want of memory. */
mf_status mf_infer_graph(mf_inference *run, mf_graph *graph);
/* The same for a graph that may not run, so that what it requires is forgotten afterwards. There is a shape
 * for each input; with NULL, nothing is known of them. */
mf_status mf_infer_subgraph(mf_inference *run, mf_graph *graph, const mf_shape *inputs);

/* ---- facts.c ---- */

mf_shape mf_shape_of(const mf_facts *facts);
/* Makes a shape the value's facts, with a fresh symbol for each unknown size. `like` may lend its arrays. */
void mf_store_facts(mf_inference *run, mf_value *value, const mf_shape *shape, const mf_facts *like);
/* The facts, or a copy in scratch with all that has been learnt since they were stored. */
const mf_facts *mf_current_facts(mf_inference *run, const mf_facts *facts);
/* Fills what `shape` leaves open with what an earlier pass found, so that lessons about that stay useful. */
void mf_recall_facts(mf_inference *run, mf_shape *shape, const mf_facts *earlier, mf_sizes_mark visit);
/* What runtimes enforce of an input of the model: its type, rank and fixed sizes, but not the others' names.
 */
mf_shape mf_input_shape(mf_inference *run, const mf_value *input);
/* The type and rank that the file gives a value. Its sizes go stale when a model's inputs are changed. */
mf_shape mf_annotated_shape(const mf_value *value);
/* A constant's type and sizes, and its elements (in `arena`) if it has few. */
mf_shape mf_constant_shape(mf_arena *arena, mf_constant *constant);
/* Keeps of `shape` only what also holds of `other`. Returns whether that was all of it. */
bool mf_shape_join(mf_shape *shape, const mf_facts *other);

/* ---- hints.c ---- */

/* Drops the hints that the ops have since proved or contradicted. */
void mf_keep_open_hints(mf_model *model);
/* Whether all of the model's hints follow from what has been learnt. */
bool mf_hints_hold(const mf_model *model);
/* Learns all of the model's hints. Returns whether any was news. */
bool mf_learn_hints(mf_model *model);

/* ---- elements.c ---- */

/* After the shape rule: gives the outputs their elements, where those follow from the inputs'. */
void mf_infer_elements(mf_shape_call *call);

/* ---- float_sizes.c ---- */

/* The call's first input, one float, rounded towards 0: known where it was computed from sizes exactly. */
mf_dim mf_truncated_float(const mf_shape_call *call);

/* ---- function.c ---- */

mf_function *mf_find_function(mf_inference *run, const mf_node *node);
/* The shape rule of a call. */
mf_status mf_infer_call(mf_shape_call *call);
/* Once the main graph is done: gives each function's body the facts that hold at all its calls. */
mf_status mf_infer_functions(mf_inference *run);
