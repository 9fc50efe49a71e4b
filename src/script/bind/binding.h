/* What the bindings share: classes of userdata, the link from a handle to its model, and argument checks.
 * For script/ alone. Tables that Lua passes in are read raw, so no Lua code runs in the middle of an edit. */
#pragma once

#include "exec/run.h"
#include "onnx/text.h"
#include "script/bind/handles.h"
#include "script/sandbox/vm.h"

#include <lauxlib.h>

/* ---- Classes. Each of our userdata starts with a pointer to its class. ---- */

typedef struct {
  const char *name;
  /* Each list ends at a NULL name, and may be NULL. A field's function is called with the object. */
  const luaL_Reg *fields, *methods, *metamethods;
  const luaL_Reg *edits;   /* more methods: those that change a model */
  lua_CFunction at_number; /* object[number]; or NULL */
} mf_lua_class;

extern const mf_lua_class mf_lua_model_class, mf_lua_function_class, mf_lua_graph_class, mf_lua_node_class,
    mf_lua_value_class, mf_lua_dim_class, mf_lua_tensor_class;

/* Pushes a userdata that is zeroed but for its class, with `slots` user values. */
void *mf_lua_new_object(lua_State *L, const mf_lua_class *class, size_t size, int slots);
void mf_lua_push_metatable(lua_State *L, const mf_lua_class *class);
void mf_lua_add_methods(lua_State *L, const mf_lua_class *class, const luaL_Reg *methods);
/* NULL for what is not ours. */
const mf_lua_class *mf_lua_class_of(lua_State *L, int index);
void *mf_lua_test_object(lua_State *L, int index, const mf_lua_class *class);
void *mf_lua_check_object(lua_State *L, int index, const mf_lua_class *class);

/* ---- Boxes: Lua owns a resource before anything that can raise. ---- */

typedef struct {
  const mf_lua_class *class;
  mf_arena arena;
  void *resource;
  void (*release)(void *resource);
} mf_lua_box;

/* Pushes a box, which is emptied when the running C function returns or raises. Leave it on the stack. */
mf_lua_box *mf_lua_push_box(lua_State *L);
/* The same, but emptied only when Lua collects it. */
mf_lua_box *mf_lua_push_lasting_box(lua_State *L);
/* Pushes what `print` writes to a stream, as a string, with a box beneath it. */
void mf_lua_push_printed(lua_State *L, mf_status (*print)(const void *subject, FILE *out, mf_error *err),
                         const void *subject);

/* ---- Errors and arguments ---- */

/* Raises err's message, after the caller's position, unless the status is MF_OK. */
void mf_lua_check_status(lua_State *L, mf_status status, const mf_error *err);
/* Raises "out of memory" unless `succeeded`. */
void mf_lua_check_memory(lua_State *L, bool succeeded);
/* A copy of a string argument, which holds no NUL. */
const char *mf_lua_check_text(lua_State *L, int index, mf_arena *arena);
/* The element type named at `index`, or `fallback` for nil. */
mf_type mf_lua_opt_type(lua_State *L, int index, mf_type fallback);
/* A list of at most MF_MAX_RANK integers. Returns its length. */
int mf_lua_check_integers(lua_State *L, int index, int64_t *out);
/* The length of a list. Nil may stand for an element anywhere but last. */
int mf_lua_check_list(lua_State *L, int index);
/* Sets a field of the table on top of the stack. */
void mf_lua_set_integer(lua_State *L, const char *name, lua_Integer number);
/* Pushes "a, b, c"; the names end at NULL. */
const char *mf_lua_push_names(lua_State *L, const char *const *names);
/* Checks that the argument is nil or a table with no keys but `names`, which ends at NULL. */
void mf_lua_check_options(lua_State *L, int index, const char *const *names);
/* Pushes an option and returns true if it is given; otherwise pushes nothing. With a `type` other than
 * LUA_TNONE, it must be of that type. */
bool mf_lua_get_option(lua_State *L, int index, const char *name, int type);
bool mf_lua_flag_option(lua_State *L, int index, const char *name, bool fallback);
double mf_lua_number_option(lua_State *L, int index, const char *name, double fallback);
int64_t mf_lua_integer_option(lua_State *L, int index, const char *name, int64_t fallback);
/* The string lives as long as the table holds it. */
const char *mf_lua_string_option(lua_State *L, int index, const char *name, const char *fallback);

/* ---- Handles ---- */

/* The model's own userdata. Every handle into the model keeps it alive. */
typedef struct {
  const mf_lua_class *class;
  mf_model *model;            /* NULL once it is closed or withdrawn */
  bool is_owned;              /* by Lua; otherwise lent */
  const char *author;         /* of edits to a lent model */
  const char *kept_author;    /* the latest author, in the model's arena */
  int64_t commits, additions; /* the latter only add a node or a constant */
  mf_plan *plan;              /* kept between runs of an owned model; or NULL */
  int64_t planned_revision;
} mf_lua_model;

typedef struct {
  const mf_lua_class *class;
  mf_lua_model *owner;
  union {
    void *item;
    mf_dim dim;
  };
} mf_lua_handle;

void mf_lua_open_handles(lua_State *L);
/* Pushes a model userdata that owns nothing yet; fill in `model`, and then call mf_lua_adopt. */
mf_lua_model *mf_lua_new_model(lua_State *L);
void mf_lua_adopt(lua_State *L, mf_lua_model *owner);
/* Pushes the userdata of a model that Lua can see. */
mf_lua_model *mf_lua_push_owner(lua_State *L, const mf_model *model);
/* Raises if the model is gone. */
mf_model *mf_lua_live_model(lua_State *L, const mf_lua_model *owner);

void mf_lua_push_function(lua_State *L, mf_function *function); /* NULL: nil */
void mf_lua_push_values(lua_State *L, const mf_values *values); /* but for the removed ones */
void mf_lua_push_dims(lua_State *L, mf_model *model, const mf_dim *dims, int64_t count);
void mf_lua_push_properties(lua_State *L, const mf_properties *properties);

/* Leaves a box on the stack beneath the text. */
void mf_lua_push_model_text(lua_State *L, const mf_model *model, const mf_print_options *options);
void mf_lua_drop_plan(mf_lua_model *owner);
int mf_lua_close_model(lua_State *L);

/* These raise on a stale handle. */
mf_lua_model *mf_lua_check_model(lua_State *L, int index);
mf_function *mf_lua_check_function(lua_State *L, int index);
mf_graph *mf_lua_check_graph(lua_State *L, int index);
mf_node *mf_lua_check_node(lua_State *L, int index);
mf_value *mf_lua_check_value(lua_State *L, int index);
bool mf_lua_node_is_gone(const mf_node *node);

/* Pushes an iterator over the nodes that these graphs have now, filtered by the op and domain at `filter` and
 * the index after it. It skips the nodes that are removed meanwhile. */
void mf_lua_push_node_iterator(lua_State *L, mf_graph *const *graphs, int count, int filter);

extern const luaL_Reg mf_lua_model_edits[], mf_lua_graph_edits[], mf_lua_node_edits[], mf_lua_value_edits[];

/* ---- Tensors ---- */

typedef struct {
  const mf_lua_class *class;
  const mf_lua_model *owner; /* of a constant's memory, which is read-only; NULL for Lua's own memory */
  mf_tensor tensor;
} mf_lua_tensor;

/* Pushes a zeroed row-major tensor in Lua's memory. The result lives as long as the Lua value. */
const mf_tensor *mf_lua_new_tensor(lua_State *L, mf_type type, int rank, const int64_t *shape);
/* Pushes a row-major copy, converted to `type`. */
const mf_tensor *mf_lua_push_copy(lua_State *L, const mf_tensor *from, mf_type type);
/* Pushes another window on the memory of the tensor at `index`. */
void mf_lua_push_view(lua_State *L, int index, const mf_tensor *view);
/* False if its values are no numbers. */
bool mf_lua_read_constant(lua_State *L, mf_constant *constant, mf_tensor *out);
/* Pushes a constant's values without a copy; nil if they are no numbers. */
void mf_lua_push_constant(lua_State *L, mf_model *model, mf_constant *constant);
/* Pushes an integer or a float. */
void mf_lua_push_element(lua_State *L, const mf_tensor *tensor, int64_t offset);
const mf_tensor *mf_lua_check_tensor(lua_State *L, int index);
const mf_tensor *mf_lua_check_writable(lua_State *L, int index);
/* Stores the number or boolean at `index`. */
void mf_lua_store_element(lua_State *L, int index, const mf_tensor *tensor, int64_t offset);

void mf_lua_push_reshaped(lua_State *L, int index, int shape_index);
int mf_lua_concat(lua_State *L);

extern const luaL_Reg mf_lua_tensor_functions[];

/* ---- Modules ---- */

/* Opens the bindings that are safe in a sandbox, and pushes the module "moonfuse.core". */
void mf_lua_open_core(lua_State *L);
/* Gives the module "moonfuse" its table `host`. The functions must outlive the state. */
void mf_lua_open_host_functions(lua_State *L, const mf_host_function *functions, int count);
/* Runs a module of lua/ and pushes its result, whether or not it has been loaded. */
void mf_lua_run_module(lua_State *L, const char *name);
