/* What Lua can ask of a node. */
#include "onnx/text.h"
#include "ops/core/axes.h"
#include "ops/eval/eval.h"
#include "ops/fast/trace.h"
#include "script/bind/binding.h"
#include "script/sandbox/budget.h"

static int node_op(lua_State *L) {
  lua_pushstring(L, mf_lua_check_node(L, 1)->op_type);
  return 1;
}

static int node_domain(lua_State *L) {
  lua_pushstring(L, mf_lua_check_node(L, 1)->domain);
  return 1;
}

static int node_name(lua_State *L) {
  lua_pushstring(L, mf_lua_check_node(L, 1)->name);
  return 1;
}

static int push_ports(lua_State *L, const mf_node *node, int count, mf_value *(*port)(const mf_node *, int)) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    if (port(node, i))
      mf_lua_push_value(L, port(node, i));
    else
      lua_pushboolean(L, false);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int node_inputs(lua_State *L) {
  const mf_node *node = mf_lua_check_node(L, 1);
  return push_ports(L, node, node->input_count, mf_node_input);
}

static int node_outputs(lua_State *L) {
  const mf_node *node = mf_lua_check_node(L, 1);
  return push_ports(L, node, node->output_count, mf_node_output);
}

static int node_attrs(lua_State *L) {
  const mf_node *node = mf_lua_check_node(L, 1);
  lua_createtable(L, 0, node->attrs.count);
  for (const mf_attr_spec *spec = node->op ? node->op->attrs : NULL; spec && spec->value.name; spec++) {
    const mf_attr *usual =
        mf_node_find_attr(node, spec->value.name) ? NULL : mf_node_attr(node, spec->value.name);
    if (!usual) continue;
    mf_lua_push_attr(L, node->graph->model, usual);
    lua_setfield(L, -2, usual->name);
  }
  MF_EACH (attr, &node->attrs) {
    mf_lua_push_attr(L, node->graph->model, attr);
    lua_setfield(L, -2, attr->name);
  }
  return 1;
}

static int node_metadata(lua_State *L) {
  mf_lua_push_properties(L, &mf_lua_check_node(L, 1)->metadata);
  return 1;
}

static int node_graph(lua_State *L) {
  mf_lua_push_graph(L, mf_lua_check_node(L, 1)->graph);
  return 1;
}

static int node_subgraphs(lua_State *L) {
  const mf_node *node = mf_lua_check_node(L, 1);
  lua_newtable(L);
  mf_graph *graph;
  for (int i = 0; (graph = mf_node_subgraph(node, i)); i++) {
    mf_lua_push_graph(L, graph);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int node_made_by(lua_State *L) {
  lua_pushstring(L, mf_lua_check_node(L, 1)->made_by);
  return 1;
}

static int node_callee(lua_State *L) {
  mf_lua_push_function(L, mf_lua_check_node(L, 1)->function);
  return 1;
}

static int node_is_known(lua_State *L) {
  lua_pushboolean(L, mf_lua_check_node(L, 1)->op != NULL);
  return 1;
}

static int node_has_formula(lua_State *L) {
  lua_pushboolean(L, !mf_trace_declines(mf_lua_check_node(L, 1)));
  return 1;
}

static int node_removed(lua_State *L) {
  const mf_lua_handle *handle = mf_lua_check_object(L, 1, &mf_lua_node_class);
  mf_lua_live_model(L, handle->owner);
  lua_pushboolean(L, mf_lua_node_is_gone(handle->item));
  return 1;
}

/* ---- Evaluating ---- */

/* The values of a constant, or of a small tensor whose elements inference has worked out. */
static mf_status known_values(const mf_value *value, mf_arena *arena, mf_tensor *out, mf_error *err) {
  const mf_facts *facts = &value->facts;
  if (facts->constant) return mf_constant_read(facts->constant, out, err);
  int64_t count = facts->elements ? mf_facts_count(facts) : -1, fixed = 0, shape[MF_MAX_RANK];
  while (fixed < count && mf_dim_is_fixed(facts->elements[fixed])) fixed++;
  if (fixed != count) return mf_fail(err, MF_EINVAL, "input \"%s\" is not a constant", value->name);
  for (int axis = 0; axis < facts->rank; axis++) shape[axis] = facts->dims[axis].constant;
  MF_TRY(mf_tensor_new(arena, facts->type, facts->rank, shape, out, err));
  for (int64_t i = 0; i < count; i++) mf_tensor_set_int(out, i, facts->elements[i].constant);
  return MF_OK;
}

static mf_status evaluate(const mf_evaluator *evaluator, const mf_node *node, mf_tensor **outputs,
                          mf_error *err) {
  /* A loop may never end, and nothing could stop it in there. */
  if (node->function || mf_node_subgraph(node, 0))
    return mf_fail(err, MF_EUNSUPPORTED, "%s runs a graph of its own", node->op_type);
  if (mf_node_has_flag(node, MF_OP_RANDOM))
    return mf_fail(err, MF_EUNSUPPORTED, "%s may give another result on each run", node->op_type);
  mf_tensor *inputs = MF_NEW(evaluator->arena, mf_tensor, node->input_count);
  *outputs = MF_NEW(evaluator->arena, mf_tensor, node->output_count);
  if (!inputs || !*outputs) return mf_fail_memory(err);
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value) MF_TRY(known_values(node->inputs[i].value, evaluator->arena, &inputs[i], err));
  return mf_eval_node(evaluator, node, inputs, *outputs, err);
}

static int node_evaluate(lua_State *L) {
  const mf_node *node = mf_lua_check_node(L, 1);
  const mf_budget *budget = mf_budget_of(L);
  int64_t affordable = budget ? (int64_t)(budget->memory_limit / sizeof(double)) : INT64_MAX;
  int64_t most = luaL_optinteger(L, 2, affordable);
  luaL_argcheck(L, most > 0, 2, "must be positive");
  mf_budget_check(L);
  mf_evaluator evaluator = {.arena = &mf_lua_push_box(L)->arena,
                            .rounding = MF_ROUND_TO_TYPE,
                            .max_elements = most < affordable ? most : affordable};
  mf_tensor *outputs = NULL;
  mf_error err;
  mf_status status = evaluate(&evaluator, node, &outputs, &err);
  if (status == MF_ENOMEM || status == MF_EIO) mf_lua_check_status(L, status, &err);
  if (status != MF_OK) {
    luaL_pushfail(L);
    lua_pushstring(L, err.message);
    return 2;
  }
  lua_createtable(L, node->output_count, 0);
  for (int i = 0; i < node->output_count; i++) {
    if (node->outputs[i] && outputs[i].type != MF_UNDEFINED)
      mf_lua_push_copy(L, &outputs[i], outputs[i].type);
    else
      lua_pushboolean(L, false);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

/* ---- The axis map ---- */

static void push_axis(lua_State *L, mf_axis axis) {
  static const char *const roles[] = {[MF_AXIS_SAME] = "same",
                                      [MF_AXIS_BROADCAST] = "broadcast",
                                      [MF_AXIS_GROUPED] = "grouped",
                                      [MF_AXIS_PART] = "part"};
  if (axis.label == MF_AXIS_NONE) {
    lua_pushboolean(L, false);
    return;
  }
  lua_createtable(L, 0, 2);
  lua_pushinteger(L, axis.label + 1);
  lua_setfield(L, -2, "label");
  lua_pushstring(L, roles[axis.role]);
  lua_setfield(L, -2, "role");
}

static void push_port_axes(lua_State *L, const mf_node *node, int count,
                           mf_value *(*port)(const mf_node *, int), mf_axis (*axes)[MF_MAX_RANK]) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    const mf_value *value = port(node, i);
    if (value)
      lua_newtable(L);
    else
      lua_pushboolean(L, false);
    for (int axis = 0; value && axis < value->facts.rank; axis++) {
      push_axis(L, axes[i][axis]);
      lua_rawseti(L, -2, axis + 1);
    }
    lua_rawseti(L, -2, i + 1);
  }
}

static int node_axes(lua_State *L) {
  const mf_node *node = mf_lua_check_node(L, 1);
  mf_axis_map map;
  if (!mf_node_axes(node, &map)) {
    luaL_pushfail(L);
    return 1;
  }
  lua_createtable(L, 0, 3);
  lua_pushinteger(L, map.label_count);
  lua_setfield(L, -2, "labels");
  push_port_axes(L, node, node->input_count, mf_node_input, map.inputs);
  lua_setfield(L, -2, "inputs");
  push_port_axes(L, node, node->output_count, mf_node_output, map.outputs);
  lua_setfield(L, -2, "outputs");
  return 1;
}

static mf_status print_node(const void *node, FILE *out, mf_error *err) {
  (void)err;
  mf_text_print_node(node, out);
  return MF_OK;
}

static int node_tostring(lua_State *L) {
  mf_lua_push_printed(L, print_node, mf_lua_check_node(L, 1));
  return 1;
}

static const luaL_Reg fields[] = {{"op", node_op},
                                  {"domain", node_domain},
                                  {"name", node_name},
                                  {"inputs", node_inputs},
                                  {"outputs", node_outputs},
                                  {"attrs", node_attrs},
                                  {"graph", node_graph},
                                  {"metadata", node_metadata},
                                  {"subgraphs", node_subgraphs},
                                  {"made_by", node_made_by},
                                  {"callee", node_callee},
                                  {"is_known", node_is_known},
                                  {"has_formula", node_has_formula},
                                  {"removed", node_removed},
                                  {NULL, NULL}};

const mf_lua_class mf_lua_node_class = {
    .name = "node",
    .fields = fields,
    .methods = (const luaL_Reg[]){{"evaluate", node_evaluate}, {"axes", node_axes}, {NULL, NULL}},
    .edits = mf_lua_node_edits,
    .metamethods = (const luaL_Reg[]){{"__tostring", node_tostring}, {NULL, NULL}}};
