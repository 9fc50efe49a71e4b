/* From the IR to messages. The model is only read: a message that an edit has changed is a shallow copy in a
 * scratch arena, and shares the rest with the one that was loaded. */
#pragma once

#include "onnx/import.h"

/* Every node of an exported graph is one of these. */
typedef struct {
  Mf__Node message;
  const mf_node *node; /* NULL for a Constant that stands for an initializer */
} mf_exported_node;

/* Weights stay where they are, so external tensors still name the files that they came from. */
mf_status mf_export(const mf_model *model, mf_arena *arena, Mf__Model **out, mf_error *err);
/* One node, with subgraphs that have only their names. NULL without memory. */
Mf__Node *mf_export_node_alone(const mf_node *node, mf_arena *arena);
/* The model's source, or an empty one if it was built in memory. */
const mf_source *mf_source_of(const mf_model *model);

/* ---- Between the files that make up the exporter ---- */

/* A failure shows in arena->failed or in `fault`, and what is built after it is never used. */
typedef struct {
  const mf_model *model;
  const mf_source *source;
  mf_arena *arena;
  const char *fault;
  const char **names; /* by value id: the name to use instead of its own, or NULL */
  mf_map given_names;
  bool *annotated;              /* by value id */
  bool initializers_are_inputs; /* as they must be before IR version 4 */
  bool anonymous;               /* leave out names and notes, to compare functions */
  int numbered;                 /* how many values have been given numbers for names */
  bool shallow;                 /* leave out subgraphs */
  mf_texts domains;             /* those that nodes use */
  MF_VEC(Mf__Function *) functions;
  mf_map function_names; /* from a defined function, and from its anonymous form, to its name in the file */
  mf_map taken_function_names;
} mf_exporter;

/* MF_PB_ADD that does nothing for a NULL item. */
#define MF_EXPORT_ADD(ex, message, field, item)                                                              \
  do {                                                                                                       \
    __typeof__(*(message)->field) added = (item);                                                            \
    if (added) (void)MF_PB_ADD((ex)->arena, message, field, added);                                          \
  } while (0)

/* `text`, or nothing if it is empty and the file had nothing there. */
static inline char *mf_export_text(const char *text, const char *was) {
  return *text || was ? (char *)text : NULL;
}
/* A domain in the file's spelling. */
static inline char *mf_export_domain(const char *domain, char *was) {
  return strcmp(mf_pb_domain(was), domain) == 0 ? was : (char *)domain;
}

/* Renames the values of subgraphs that edits have made ambiguous. */
void mf_export_choose_names(mf_exporter *ex);
char *mf_export_name(mf_exporter *ex, const mf_value *value);
void mf_export_metadata(mf_exporter *ex, const mf_properties *properties, Mf__Entry ***entries,
                        size_t *count);
Mf__Attribute *mf_export_attribute(mf_exporter *ex, const mf_attr *attr);
Mf__Graph *mf_export_graph(mf_exporter *ex, const mf_graph *graph);
/* The name under which a function made from a definition is saved; exports it when first asked. */
const char *mf_export_defined(mf_exporter *ex, const mf_function *function);
/* A graph's inputs, outputs, value_info and quantization annotations. */
void mf_export_annotations(mf_exporter *ex, const mf_graph *graph, Mf__Graph *out);
