/* Changing what a model has from Lua: nodes in place, the readers of a value, and opsets. */
#include "ops/infer/infer.h"
#include "ops/infer/inference.h"
#include "script/bind/change.h"
#include "weights/share.h"

#include <string.h>

static mf_node *check_linked(lua_State *L, int index) {
  mf_node *node = mf_lua_check_node(L, index);
  if (!node->linked) luaL_error(L, "this %s was made by a replacement that was not applied", node->op_type);
  return node;
}

/* ---- Keeping the facts true ---- */

/* A copy of the facts of each output, in the scratch arena. */
static mf_facts *keep_facts(lua_State *L, mf_lua_change *c, const mf_node *node) {
  mf_facts *facts = MF_NEW(c->edit.scratch, mf_facts, node->output_count);
  mf_lua_check_memory(L, facts);
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i]) facts[i] = node->outputs[i]->facts;
  return facts;
}

static void restore_facts(mf_node *node, const mf_facts *facts) {
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i]) node->outputs[i]->facts = facts[i];
}

/* Whether what was concluded from the old facts is now wrong. Sizes that are merely no longer proved equal do
 * not count: inferring a node alone proves less than the whole model did, and that loss must not spread. */
static bool is_outdated(const mf_facts *old, const mf_facts *now) {
  if (mf_facts_conflict(old, now) || (old->constant && old->constant != now->constant)) return true;
  for (int64_t i = 0; old->elements && i < mf_facts_count(old); i++)
    if (!now->elements || !mf_dim_equal(old->elements[i], now->elements[i])) return true;
  return false;
}

/* Lists the readers of a value that are not listed yet. */
static void doubt_readers(lua_State *L, mf_lua_change *c, const mf_value *value, mf_map *doubted,
                          int *count) {
  MF_EACH_USE (use, value) {
    mf_node *reader = mf_use_reader(use);
    if (!reader) continue;
    void **slot = mf_map_slot(doubted, c->edit.scratch, &reader->id, sizeof reader->id);
    mf_lua_check_memory(L, slot);
    *count += !*slot;
    *slot = reader;
  }
}

/* Infers again all that follows from the node's outdated facts. What has become impossible loses its op. */
static void spread_facts(lua_State *L, mf_lua_change *c, mf_node *node, const mf_facts *old) {
  mf_map doubted = {0};
  for (int waiting = 0;; waiting--) {
    for (int i = 0; i < node->output_count; i++)
      if (node->outputs[i] && is_outdated(&old[i], &node->outputs[i]->facts))
        doubt_readers(L, c, node->outputs[i], &doubted, &waiting);
    if (!waiting) return;
    do node = node->next;
    while (!mf_map_get(&doubted, &node->id, sizeof node->id));
    old = keep_facts(L, c, node);
    mf_lua_check_memory(L, mf_infer_node(node, &c->err) != MF_ENOMEM);
  }
}

/* ---- Changing a node in place ---- */

/* Infers `node` as `trial`, a copy of it with other inputs or attributes, would be, and returns its old
 * facts; or raises and leaves them as they were. A node that was not known need not become so. */
static mf_facts *infer_as(lua_State *L, mf_lua_change *c, mf_node *node, const mf_node *trial) {
  mf_facts *facts = keep_facts(L, c, node);
  mf_node before = *node;
  *node = *trial;
  mf_status status = mf_infer_node(node, &c->err);
  if (status != MF_ENOMEM && !before.op && !before.function) status = MF_OK;
  if (status == MF_OK) {
    before.op = node->op;
    before.function = node->function;
  } else {
    restore_facts(node, facts);
  }
  *node = before;
  mf_lua_check_status(L, status, &c->err);
  return facts;
}

static int node_set_attr(lua_State *L) {
  lua_settop(L, 3);
  mf_node *node = check_linked(L, 1), trial = *node;
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  mf_attr attr = mf_lua_check_named_attr(L, 2, 3, node->op, c.arena);
  const mf_attr *old = mf_node_find_attr(node, attr.name);
  if (old && (old->kind == MF_ATTR_GRAPH || old->kind == MF_ATTR_GRAPHS))
    return luaL_error(L, "attribute \"%s\" is a graph; edit its nodes instead", attr.name);
  trial.attrs.items = mf_arena_copy(c.arena, node->attrs.items, (size_t)node->attrs.count, sizeof attr);
  trial.attrs.capacity = node->attrs.count;
  mf_lua_check_memory(L, trial.attrs.items && mf_node_set_attr(&trial, attr));
  const mf_facts *old_facts = infer_as(L, &c, node, &trial);
  node->attrs = trial.attrs;
  mf_lua_finish(L, &c, MF_OK);
  spread_facts(L, &c, node, old_facts);
  return 0;
}

static int node_set_input(lua_State *L) {
  enum { MOST_GAINED = 64 };
  mf_node *node = check_linked(L, 1), trial = *node;
  lua_Integer position = luaL_checkinteger(L, 2);
  luaL_argcheck(L, position >= 1 && position <= node->input_count + MOST_GAINED, 2, "no such input");
  mf_value *value = mf_lua_opt_readable(L, 3, node->graph);
  if (value == mf_node_input(node, (int)position - 1)) return 0;
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  if (position > node->input_count) trial.input_count = (int)position;
  trial.inputs = MF_NEW(c.edit.scratch, mf_use, trial.input_count);
  mf_lua_check_memory(L, trial.inputs);
  for (int i = 0; i < trial.input_count; i++)
    trial.inputs[i] = (mf_use){
        .value = i == position - 1 ? value : mf_node_input(node, i), .node = node, .graph = node->graph};
  const mf_node before = *node;
  const mf_facts *old_facts = infer_as(L, &c, node, &trial);

  mf_status status = mf_node_widen(node, trial.input_count)
                         ? mf_edit_rewire(&c.edit, &node->inputs[position - 1], value, &c.err)
                         : mf_fail_memory(&c.err);
  if (status != MF_OK) {
    node->input_count = before.input_count;
    node->op = before.op;
    restore_facts(node, old_facts);
  }
  mf_lua_finish(L, &c, status);
  spread_facts(L, &c, node, old_facts);
  return 0;
}

static int node_remove(lua_State *L) {
  mf_node *node = check_linked(L, 1);
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  mf_lua_finish(L, &c, mf_edit_remove(&c.edit, node, &c.err));
  return 0;
}

static int node_inline(lua_State *L) {
  mf_node *node = check_linked(L, 1);
  if (!node->function)
    return luaL_error(L, "%s \"%s\" calls no function", node->op_type, mf_node_label(node));
  mf_lua_change c;
  mf_lua_begin(L, node->graph, &c);
  mf_lua_finish(L, &c, mf_edit_inline(&c.edit, node, &c.err));
  /* A copy that is impossible here just stays unknown, as it would on loading. */
  MF_EACH (constant, &c.edit.constants)
    mf_lua_check_memory(L, (*constant)->removed || mf_infer_constant(*constant, &c.err) != MF_ENOMEM);
  lua_newtable(L);
  MF_EACH (copy, &c.edit.nodes)
    mf_lua_check_memory(L, (*copy)->removed || mf_infer_node(*copy, &c.err) != MF_ENOMEM);
  lua_Integer count = 0;
  MF_EACH (copy, &c.edit.nodes) {
    if ((*copy)->removed) continue;
    mf_lua_push_node(L, *copy);
    lua_rawseti(L, -2, ++count);
  }
  return 1;
}

/* ---- Values and models ---- */

static int value_replace_with(lua_State *L) {
  mf_graph *graph = mf_lua_check_value(L, 1)->graph;
  mf_value *old = mf_lua_check_readable(L, 1, graph), *with = mf_lua_check_readable(L, 2, graph);
  mf_lua_change c;
  mf_lua_begin(L, graph, &c);
  /* The rules that run next trust the facts of all that reads it. */
  if (!c.owner->is_owned && mf_facts_conflict(&old->facts, &with->facts))
    return luaL_error(L, "cannot replace %s by %s", luaL_tolstring(L, 1, NULL), luaL_tolstring(L, 2, NULL));
  mf_lua_check_memory(L, mf_edit_replace(&c.edit, old, with));
  bool changes = !mf_edit_is_empty(&c.edit);
  if (changes) mf_lua_finish(L, &c, mf_edit_commit(&c.edit, &c.err));
  lua_pushboolean(L, changes);
  return 1;
}

static int model_set_opset(lua_State *L) {
  mf_model *model = mf_lua_check_model(L, 1)->model;
  const char *domain = luaL_checkstring(L, 2);
  lua_Integer version = luaL_checkinteger(L, 3);
  luaL_argcheck(L, version >= 1 && version < INT_MAX, 3, "no such version");
  mf_lua_change c;
  mf_lua_begin(L, model->graph, &c);
  mf_lua_check_memory(L, mf_graph_set_opset(model->graph, domain, (int)version));
  MF_EACH (function, &model->functions)
    MF_EACH (opset, &(*function)->opsets)
      if (strcmp(opset->domain, domain) == 0) opset->version = (int)version;
  MF_EACH (it, &model->nodes) {
    mf_node *node = *it;
    if (!node->linked || !node->op || strcmp(node->domain, domain) != 0) continue;
    node->op = mf_op_find(model->host_ops, domain, node->op_type, (int)version);
    /* Until it is converted, a node in the old spelling is not known, and may be edited in several steps. */
    if (node->op && mf_check_signature(node, &c.err) != MF_OK) node->op = NULL;
  }
  mf_lua_finish(L, &c, MF_OK);
  return 0;
}

static int model_share_constants(lua_State *L) {
  mf_model *model = mf_lua_check_model(L, 1)->model;
  mf_lua_change c;
  mf_lua_begin(L, model->graph, &c);
  int count = 0;
  mf_status status = mf_share_constants(model, c.edit.author, &count, &c.err);
  if (count || status != MF_OK) mf_lua_finish(L, &c, status);
  if (count) c.owner->commits += count - 1;
  return 0;
}

const luaL_Reg mf_lua_model_edits[] = {
    {"share_constants", model_share_constants}, {"set_opset", model_set_opset}, {NULL, NULL}};

const luaL_Reg mf_lua_node_edits[] = {{"set_attr", node_set_attr},
                                      {"set_input", node_set_input},
                                      {"remove", node_remove},
                                      {"inline", node_inline},
                                      {NULL, NULL}};

const luaL_Reg mf_lua_value_edits[] = {{"replace_with", value_replace_with}, {NULL, NULL}};
