/* Part of moonfuse.h: engines, what a host adds to them, and rewriting. */
#ifndef MOONFUSE_ENGINE_H
#define MOONFUSE_ENGINE_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- A host's own ops ---- */

/* A number that each node of the op may set. */
typedef struct {
  const char *name;
  bool is_integer;
  double default_value;
} mf_host_attribute;

/* The tensors are row-major and fit the op's signature. The kernel writes every element of the outputs. */
typedef struct {
  const mf_tensor *inputs, *outputs;
  const double *attributes; /* in the op's order */
  void *context;
} mf_host_call;

/* Rules call it `domain("com.acme").Name(...)`. The checker runs its kernel to judge each rewrite, at small
 * sizes of its own choosing, and sessions run it too. */
typedef struct {
  const char *domain, *name;
  /* Each input and output as TYPE[AXES], such as "float32[... d], float32[d] -> float32[... d]". An axis is a
   * number, or a name that stands for one size throughout; a leading "..." is any axes, the same throughout.
   * Those with no TYPE share one, which may be any. */
  const char *signature;
  const mf_host_attribute *attributes;
  int attribute_count;
  /* May be called from several threads at once. On failure it writes err->message. */
  mf_status (*kernel)(const mf_host_call *call, mf_error *err);
  void *context;
} mf_host_op;

/* ---- A host's own functions ---- */

typedef enum {
  MF_LUA_NIL,
  MF_LUA_BOOLEAN,
  MF_LUA_NUMBER,
  MF_LUA_STRING,
  MF_LUA_TENSOR,
  MF_LUA_VALUE,
  MF_LUA_NODE
} mf_host_kind;

/* An argument or a result. Its kind says which field counts; a boolean is a `number` of 0 or 1. */
typedef struct {
  mf_host_kind kind;
  double number;
  const char *string;
  mf_tensor tensor;
  const mf_value *value; /* to be read with the functions of model.h; never a result */
  const mf_node *node;   /* likewise */
} mf_host_value;

/* Rules call it as `require("moonfuse").host.NAME(...)`: while they load, in a condition, a replacement or a
 * pass. It runs on the thread that runs the rules, and must not call their engine. The arguments last for the
 * call. The result starts as nil, and is copied as soon as the function returns. A failure is an error in the
 * rule. */
typedef struct {
  const char *name;
  mf_status (*call)(void *context, const mf_host_value *arguments, int count, mf_host_value *result,
                    mf_error *err);
  void *context;
} mf_host_function;

/* ---- Engines ---- */

/* A set of rules, ready to rewrite with. Engines share nothing, and any thread may use any of them. Rewrites
 * on one engine take turns at its rules, so for rewrites in parallel, give each thread its own. */
typedef struct mf_engine mf_engine;

typedef struct {
  const char *path; /* a file or a folder; with `text`, only the name that messages use */
  const char *text; /* or NULL */
} mf_rule_source;

/* Zeroed, it gives the built-in rules and the default limits. */
typedef struct {
  const mf_rule_source *rules;
  int rule_count;
  bool no_builtin;
  const mf_host_op *ops;
  int op_count;
  int threads;        /* for each session; 0: one for each processor that the process may use */
  size_t lua_memory;  /* bytes that the rules may hold */
  double lua_seconds; /* that they may run at a stretch: to load, or for one condition, replacement or pass */
  /* Receives what rules print, on the thread that runs them. It must not call this engine. */
  void (*log)(void *context, const char *line);
  void *log_context;
} mf_engine_options;

/* Copies what it needs from `options`, which may be NULL. */
MF_API mf_status mf_engine_new(const mf_engine_options *options, mf_engine **out, mf_error *err);

/* More that a host can give an engine. */
typedef struct {
  const mf_host_function *functions;
  int function_count;
  /* Told of each file and folder that a load depends on, even when the load then fails. */
  void (*depends_on)(void *context, const char *path);
  void *context;
  const mf_cancel *cancel; /* ends any load or rewrite; it must outlive the engine */
  void *reserved[4];       /* NULL; room for later releases */
} mf_engine_hooks;

/* As mf_engine_new. `hooks` may be NULL. */
MF_API mf_status mf_engine_open(const mf_engine_options *options, const mf_engine_hooks *hooks,
                                mf_engine **out, mf_error *err);
/* Reads these rules anew, in place of the host's earlier ones. After a failure the last good rules stay. A
 * rewrite that is under way ends with the rules that it began with. */
MF_API mf_status mf_engine_reload(mf_engine *engine, const mf_rule_source *rules, int rule_count,
                                  mf_error *err);
/* Accepts NULL. No call on the engine may be under way, and its sessions must be freed first. So
 * must the models that it has rewritten or run, if it has host ops. */
MF_API void mf_engine_free(mf_engine *engine);

/* ---- Results ---- */

typedef struct {
  const char *name, *file; /* `file` is "" for the size guard, which no rule file makes */
  int line;
  int applied, rejected, unchecked;
} mf_rule_counts;

/* What a rewrite or a tool of the workbench found. The library allocates it, so later releases may add fields
 * at the end. It needs neither its engine nor its model. */
typedef struct {
  const void *bytes; /* from mf_engine_rewrite without an `output`: the model, with all its weights */
  size_t size;
  int nodes_before, nodes_after;
  const mf_rule_counts *rules; /* each rule that ran */
  int rule_count;
  const char *json;      /* the whole report, as the command prints it with --json */
  const char *data_file; /* the file of weights that was written beside `output`, or NULL */
  const char *text;      /* the report for people, as the command prints it; control characters are escaped */
  const char *coloured;  /* the same for a terminal */
  const char *remarks;   /* what the command prints on stderr; often empty */
  bool failed;           /* a rewrite was rejected, two models differ or an example failed */
} mf_result;

MF_API void mf_result_free(mf_result *result); /* accepts NULL */

/* ---- Rewriting ---- */

typedef struct mf_runtime mf_runtime; /* see workbench.h */

/* Zeroed, it gives checked rewrites for onnxruntime. Most fields are the flags of `moonfuse rewrite`, in the
 * same spelling; docs/command.md describes them. */
typedef struct {
  const char *target;
  const char *output; /* a file to save the model in; it may be the one that it came from */
  bool no_check;
  mf_strings skip, assume;
  mf_strings sizes;           /* "batch=1" */
  mf_strings shapes;          /* "input_ids=1,seq" */
  mf_strings inputs, outputs; /* names, or lists of them joined by commas */
  int opset;
  const char *last_stage; /* stops after "cleanup", "raise", "absorb" or "lower" */
  const char *explain;    /* a rule; the report then lists its matches and nearest misses */
  bool explain_all;       /* the text has every miss, and every node of each */
  mf_runtime *runtime;    /* runs, for the checks, the ops that moonfuse cannot */
  mf_monitor monitor;
  void *reserved[8]; /* NULL; room for later releases */
} mf_rewrite_settings;

/* Rewrites the model in place. `settings` and `out` may be NULL. A rejected rewrite is no failure: it is left
 * out, and counted in the result. After a failure the model is still a valid graph, but may be partly
 * rewritten. */
MF_API mf_status mf_model_rewrite(mf_model *model, mf_engine *engine, const mf_rewrite_settings *settings,
                                  mf_result **out, mf_error *err);
/* What changed from one rewrite's result to another's, as `moonfuse watch` shows it. With a NULL `last`,
 * it is the whole summary. */
MF_API mf_status mf_result_changes(const mf_result *last, const mf_result *now, mf_result **out,
                                   mf_error *err);

/* Zeroed, it gives checked rewrites for onnxruntime, in memory. */
typedef struct {
  const char *target;
  const char *output; /* a file, which is replaced atomically and may be the source */
  bool no_check;
  const mf_cancel *cancel;
} mf_rewrite_options;

/* Loads, rewrites and saves in one call. `options` may be NULL. */
MF_API mf_status mf_engine_rewrite(mf_engine *engine, const mf_model_source *source,
                                   const mf_rewrite_options *options, mf_result **out, mf_error *err);

#ifdef __cplusplus
}
#endif
#endif
