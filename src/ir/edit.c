/* Collecting an edit and committing it. All that can fail comes before the first change to the graph. */
#include "ir/links.h"
#include "ir/verify.h"

#include <string.h>

mf_node *mf_edit_add_node(mf_edit *edit, const char *domain, const char *op_type, mf_value *const *inputs,
                          int input_count, int output_count) {
  mf_arena *arena = &edit->graph->model->arena;
  mf_node *node = mf_node_new(edit->graph, *domain ? mf_arena_string(arena, domain) : "",
                              mf_arena_string(arena, op_type), input_count, output_count);
  if (!node || !MF_PUSH(edit->scratch, &edit->nodes, node)) return NULL;
  for (int i = 0; i < input_count; i++) node->inputs[i].value = inputs[i];
  for (int i = 0; i < output_count; i++) {
    mf_value *output = mf_value_new(edit->graph, "");
    if (!output) return NULL;
    mf_node_set_output(node, i, output);
  }
  return node;
}

mf_value *mf_edit_add_constant(mf_edit *edit, mf_constant *constant) {
  mf_value *value = constant ? mf_value_new(edit->graph, "") : NULL;
  if (!value || !MF_PUSH(edit->scratch, &edit->constants, value)) return NULL;
  value->initializer = constant;
  return value;
}

bool mf_edit_replace(mf_edit *edit, mf_value *old, mf_value *with) {
  MF_EACH (replacement, &edit->replacements)
    if (replacement->old == old) return true;
  return old == with || MF_PUSH(edit->scratch, &edit->replacements, (mf_replacement){old, with});
}

/* Whether `value` can stand as an output of `graph` under another name. */
static bool can_be_renamed(const mf_graph *graph, const mf_value *value) {
  return value->graph == graph && value->producer && !mf_value_is_output(value);
}

bool mf_edit_is_empty(const mf_edit *edit) {
  MF_EACH (replacement, &edit->replacements) {
    const mf_node *producer = replacement->old->producer;
    bool copy_is_needed = mf_node_is_identity(producer) && mf_node_input(producer, 0) == replacement->with &&
                          mf_value_is_output(replacement->old) &&
                          !can_be_renamed(edit->graph, replacement->with);
    if (!copy_is_needed) return false;
  }
  return edit->replacements.count || (!edit->nodes.count && !edit->constants.count);
}

mf_status mf_graph_check_readable(const mf_graph *graph, const mf_value *value, mf_error *err) {
  if (!value) return MF_OK;
  if (value->removed) return mf_fail(err, MF_EINVAL, "value \"%s\" was removed", value->name);
  bool visible = mf_graph_sees(graph, value);
  if (visible && value->graph != graph && value->producer)
    visible = value->producer->order < mf_node_within(graph->owner, value->graph)->order;
  return visible ? MF_OK : mf_fail(err, MF_EINVAL, "value \"%s\" is not in scope here", value->name);
}

static mf_status check_scopes(const mf_edit *edit, mf_error *err) {
  MF_EACH (node, &edit->nodes)
    for (int i = 0; i < (*node)->input_count; i++)
      MF_TRY(mf_graph_check_readable(edit->graph, (*node)->inputs[i].value, err));
  MF_EACH (replacement, &edit->replacements) {
    if (replacement->old->graph != edit->graph || replacement->old->removed)
      return mf_fail(err, MF_EINVAL, "value \"%s\" is not of this graph", replacement->old->name);
    MF_TRY(mf_graph_check_readable(edit->graph, replacement->with, err));
  }
  return MF_OK;
}

/* An output keeps its name, so a value that cannot take that name is copied. */
static mf_status add_output_copies(mf_edit *edit, mf_error *err) {
  MF_EACH (replacement, &edit->replacements) {
    if (!mf_value_is_output(replacement->old)) continue;
    if (!replacement->old->producer)
      return mf_fail(err, MF_EINVAL, "cannot replace \"%s\": it is an output that no node computes",
                     replacement->old->name);
    bool is_free = can_be_renamed(edit->graph, replacement->with);
    MF_EACH (other, &edit->replacements)
      is_free &= other >= replacement || other->with != replacement->with || !mf_value_is_output(other->old);
    if (is_free) continue;
    mf_node *copy = mf_edit_add_node(edit, "", "Identity", &replacement->with, 1, 1);
    if (!copy) return mf_fail_memory(err);
    copy->outputs[0]->facts = replacement->with->facts;
    replacement->with = copy->outputs[0];
  }
  return MF_OK;
}

/* A graph of other domains' ops alone need not import the standard one, but a copy or a constant does. */
static bool import_standard_ops(mf_graph *graph) {
  enum { USUAL_OPSET = 17 };
  if (mf_graph_opset(graph, "")) return true;
  int version = mf_graph_opset(graph->model->graph, "");
  MF_EACH (function, &graph->model->functions)
    if (!version) version = mf_graph_opset((*function)->body, "");
  return mf_graph_set_opset(graph, "", version ? version : USUAL_OPSET);
}

static bool needs_standard_ops(const mf_edit *edit) {
  MF_EACH (node, &edit->nodes)
    if (!*(*node)->domain) return true;
  return edit->constants.count;
}

static const char *fresh_name(const mf_edit *edit, const char *prefix, const char *suffix) {
  const char *stem = prefix ? mf_arena_printf(edit->scratch, "%s_%s", prefix, suffix) : suffix;
  return stem ? mf_model_fresh_name(edit->graph->model, stem) : NULL;
}

static bool give_names(mf_edit *edit) {
  MF_EACH (constant, &edit->constants)
    if (!*(*constant)->name) {
      const char *name = fresh_name(edit, edit->author, "constant");
      if (!name) return false;
      (*constant)->name = name;
    }
  MF_EACH (it, &edit->nodes) {
    mf_node *node = *it;
    if (!*node->name && !mf_node_set_name(node, fresh_name(edit, edit->author, node->op_type))) return false;
    for (int i = 0; i < node->output_count; i++) {
      if (!node->outputs[i] || *node->outputs[i]->name) continue;
      const char *name = fresh_name(edit, node->name, "out");
      if (!name) return false;
      node->outputs[i]->name = name;
    }
  }
  return true;
}

static void add_property(mf_arena *arena, mf_properties *properties, mf_property property) {
  MF_EACH (known, properties)
    if (strcmp(known->key, property.key) == 0) return;
  (void)MF_PUSH(arena, properties, property);
}

/* The first replaced node to have a key gives its value. A shortage of memory shows in the arena's flag. */
static void inherit_metadata(mf_edit *edit, int first_removed) {
  mf_arena *arena = &edit->graph->model->arena;
  mf_properties inherited = {0};
  const char *doc = NULL;
  for (int i = first_removed; i < edit->removed.count; i++) {
    const mf_node *old = edit->removed.items[i];
    if (!doc && old->doc && *old->doc) doc = old->doc;
    MF_EACH (property, &old->metadata) add_property(edit->scratch, &inherited, *property);
  }
  MF_EACH (it, &edit->nodes) {
    mf_node *node = *it;
    if (node->removed) continue;
    node->made_by = edit->author;
    if (!node->doc) node->doc = doc;
    if (edit->author) add_property(arena, &node->metadata, (mf_property){MF_MADE_BY_KEY, edit->author});
    MF_EACH (property, &inherited) add_property(arena, &node->metadata, *property);
  }
}

static void swap_identities(mf_value *a, mf_value *b) {
  mf_value was = *a;
  a->name = b->name, a->origin = b->origin, a->declared = b->declared, a->is_redeclared = b->is_redeclared;
  b->name = was.name, b->origin = was.origin, b->declared = was.declared,
  b->is_redeclared = was.is_redeclared;
}

/* Smaller constants are shared by unrelated readers, for whom the name would mean nothing. */
static bool is_new_weight(const mf_edit *edit, const mf_value *value) {
  enum { FEWEST_ELEMENTS = 256 };
  MF_EACH (constant, &edit->constants)
    if (*constant == value) return mf_constant_count(value->initializer) >= FEWEST_ELEMENTS;
  return false;
}

/* A new value takes the name of the one that it replaces, so that people and `verify` can follow it. */
static void take_over_names(mf_edit *edit) {
  MF_EACH (replacement, &edit->replacements) {
    bool takes_over = (mf_value_is_pending(replacement->with) || is_new_weight(edit, replacement->with)) &&
                      replacement->old->producer;
    MF_EACH (other, &edit->replacements)
      takes_over &= other == replacement || other->with != replacement->with;
    if (takes_over || mf_value_is_output(replacement->old))
      swap_identities(replacement->old, replacement->with);
  }
}

/* In two steps, since one replacement's `with` may be another's `old`. */
static void move_readers(mf_edit *edit, mf_use **taken) {
  for (int i = 0; i < edit->replacements.count; i++) {
    mf_value *old = edit->replacements.items[i].old;
    taken[i] = old->uses;
    old->uses = NULL;
    old->use_count = old->output_use_count = 0;
  }
  for (int i = 0; i < edit->replacements.count; i++)
    for (mf_use *use = taken[i], *next; use; use = next) {
      next = use->next;
      use->value = edit->replacements.items[i].with;
      mf_use_link(use);
    }
}

static mf_status list_constants(mf_edit *edit, mf_error *err) {
  mf_graph *graph = edit->graph;
  int count = graph->initializers.count;
  MF_EACH (constant, &edit->constants)
    if (!mf_graph_add_initializer(graph, *constant, (*constant)->initializer)) {
      graph->initializers.count = count;
      return mf_fail_memory(err);
    }
  return MF_OK;
}

mf_status mf_edit_commit(mf_edit *edit, mf_error *err) {
  MF_TRY(check_scopes(edit, err));
  MF_TRY(add_output_copies(edit, err));
  mf_nodes moved = {0};
  mf_node *next;
  if (!mf_edit_arrange(edit, &moved, &next))
    return mf_fail(err, MF_EINVAL, "the edit would make the graph depend on its own result");
  mf_use **taken = MF_NEW(edit->scratch, mf_use *, edit->replacements.count);
  if (edit->scratch->failed || !give_names(edit)) return mf_fail_memory(err);
  if (needs_standard_ops(edit) && !import_standard_ops(edit->graph)) return mf_fail_memory(err);
  MF_TRY(list_constants(edit, err));

  take_over_names(edit);
  move_readers(edit, taken);
  MF_EACH (node, &moved) {
    if ((*node)->linked) {
      mf_node_list_remove(*node);
      mf_node_list_insert(*node, next);
    } else {
      mf_node_link(*node, next);
    }
  }
  int first_removed = edit->removed.count;
  MF_EACH (replacement, &edit->replacements) mf_edit_sweep(edit, replacement->old);
  if (edit->replacements.count) {
    MF_EACH (node, &edit->nodes)
      for (int i = 0; i < (*node)->output_count; i++) mf_edit_sweep(edit, (*node)->outputs[i]);
    MF_EACH (constant, &edit->constants) mf_edit_sweep(edit, *constant);
  }
  inherit_metadata(edit, first_removed);
  return mf_verify_edit(edit->graph->model, err);
}

mf_status mf_edit_fill_subgraph(mf_edit *edit, mf_value *const *outputs, int count, mf_error *err) {
  MF_EACH (input, &edit->graph->inputs) {
    const char *name = fresh_name(edit, edit->graph->name, "input");
    if (!name) return mf_fail_memory(err);
    (*input)->name = name;
  }
  if (!give_names(edit)) return mf_fail_memory(err);
  MF_TRY(list_constants(edit, err));
  MF_EACH (node, &edit->nodes) mf_node_list_insert(*node, NULL);
  inherit_metadata(edit, 0);
  for (int i = 0; i < count; i++)
    if (!mf_graph_add_output(edit->graph, outputs[i])) return mf_fail_memory(err);
  return MF_OK;
}

/* The output keeps its name, unless that also belongs to an input, an initializer or another output. */
static mf_status rewire_output(mf_edit *edit, mf_use *use, mf_value *with, mf_error *err) {
  mf_value *old = use->value;
  if (!with) return mf_fail(err, MF_EINVAL, "output \"%s\" needs a value", old->name);
  if (!can_be_renamed(edit->graph, with)) {
    mf_node *copy = mf_edit_add_node(edit, "", "Identity", &with, 1, 1);
    if (!copy) return mf_fail_memory(err);
    copy->outputs[0]->facts = with->facts;
    with = copy->outputs[0];
  }
  MF_TRY(mf_edit_commit(edit, err));
  mf_use_unlink(use);
  use->value = with;
  mf_use_link(use);
  if (can_be_renamed(edit->graph, old)) swap_identities(old, with);
  mf_edit_sweep(edit, old);
  return mf_verify_edit(edit->graph->model, err);
}

mf_status mf_edit_rewire(mf_edit *edit, mf_use *use, mf_value *with, mf_error *err) {
  mf_value *old = use->value;
  if (old == with) return MF_OK;
  MF_TRY(mf_graph_check_readable(use->graph, with, err));
  if (!use->node) return rewire_output(edit, use, with, err);
  mf_use_unlink(use);
  use->value = with;
  bool is_later =
      with && with->graph == use->graph && with->producer && with->producer->order >= use->node->order;
  mf_status status = is_later ? mf_graph_sort(use->graph, err) : MF_OK;
  if (status != MF_OK) use->value = old;
  mf_use_link(use);
  MF_TRY(status);
  mf_edit_sweep(edit, old);
  return mf_verify_edit(edit->graph->model, err);
}

bool mf_node_widen(mf_node *node, int count) {
  if (count <= node->input_count) return true;
  mf_use *inputs = MF_NEW(&node->graph->model->arena, mf_use, count);
  if (!inputs) return false;
  for (int i = 0; i < count; i++) {
    inputs[i] = (mf_use){.value = mf_node_input(node, i), .node = node, .graph = node->graph};
    if (i < node->input_count) mf_use_unlink(&node->inputs[i]);
    mf_use_link(&inputs[i]);
  }
  node->inputs = inputs;
  node->input_count = count;
  return true;
}

bool mf_node_set_attr(mf_node *node, mf_attr attr) {
  mf_attr *known = (mf_attr *)mf_node_find_attr(node, attr.name);
  if (!known) return !attr.kind || MF_PUSH(&node->graph->model->arena, &node->attrs, attr);
  if (attr.kind)
    *known = attr;
  else
    memmove(known, known + 1, (size_t)(node->attrs.items + --node->attrs.count - known) * sizeof *known);
  return true;
}

bool mf_edit_replaces(const mf_edit *edit, const mf_value *value) {
  MF_EACH (replacement, &edit->replacements)
    if (replacement->old == value) return true;
  return false;
}
