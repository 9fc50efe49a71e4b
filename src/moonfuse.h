/* moonfuse: rewrite ONNX graphs with Lua rules, run them, and compute attention.
 *
 * A function that can fail returns an mf_status and describes the failure in its mf_error. The library
 * never exits, aborts or prints, and has no global state. Pointers may be NULL only where that is said, and
 * a call that fails sets its *out to NULL. This header is C99, and C++ can include it. */
#ifndef MOONFUSE_H
#define MOONFUSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MF_VERSION "0.1.0"
#define MF_API __attribute__((visibility("default")))

/* The MF_VERSION of the library that is running. */
MF_API const char *mf_version(void);

/* ---- Errors ---- */

typedef enum {
  MF_OK,
  MF_ENOMEM,       /* an allocation failed */
  MF_EIO,          /* a file could not be read or written */
  MF_EINVAL,       /* an argument, a tensor or a node is not valid */
  MF_EMODEL,       /* the model is malformed */
  MF_ERULE,        /* a rule file is at fault */
  MF_EUNSUPPORTED, /* valid, but beyond what moonfuse can do */
  MF_ELIMIT,       /* a stated limit on size, memory or time was passed */
  MF_ECANCELLED
} mf_status;

/* The text is inline, so that reporting a failure never allocates. */
typedef struct {
  mf_status status;
  char message[1024];
} mf_error;

/* ---- Tensors ---- */

/* Element types, numbered as in ONNX. */
typedef enum {
  MF_UNDEFINED,
  MF_FLOAT32,
  MF_UINT8,
  MF_INT8,
  MF_UINT16,
  MF_INT16,
  MF_INT32,
  MF_INT64,
  MF_STRING,
  MF_BOOL,
  MF_FLOAT16,
  MF_FLOAT64,
  MF_UINT32,
  MF_UINT64,
  MF_COMPLEX64,
  MF_COMPLEX128,
  MF_BFLOAT16,
  MF_FLOAT8E4M3FN,
  MF_FLOAT8E4M3FNUZ,
  MF_FLOAT8E5M2,
  MF_FLOAT8E5M2FNUZ,
  MF_UINT4,
  MF_INT4,
  MF_FLOAT4E2M1,
  MF_FLOAT8E8M0,
  MF_UINT2,
  MF_INT2
} mf_type;

#define MF_MAX_RANK 12

/* A strided window on memory that someone else owns. Strides count elements, and 0 repeats one.
 * A zeroed struct (type MF_UNDEFINED) stands for an absent tensor. */
typedef struct {
  void *data;
  mf_type type;
  int rank;
  int64_t shape[MF_MAX_RANK];
  int64_t strides[MF_MAX_RANK];
} mf_tensor;

/* "float32", "int64", "bool" ...; "undefined" for a number that names no type. */
MF_API const char *mf_type_name(mf_type type);
/* A row-major tensor over `data`; the rank is at most MF_MAX_RANK. */
MF_API mf_tensor mf_tensor_over(void *data, mf_type type, int rank, const int64_t *shape);
MF_API int64_t mf_tensor_count(const mf_tensor *tensor);

typedef struct {
  const char *name;
  mf_tensor tensor;
} mf_named_tensor;

typedef struct {
  const mf_named_tensor *items;
  int count;
} mf_named_tensors;

/* ---- Threads ---- */

/* Threads lent to a kernel. `run` calls task(data, i) once for each i below count, in any order and on
 * any threads, and returns when all are done. `threads` says how many can run at once. */
typedef struct {
  void (*run)(void *context, size_t count, void (*task)(void *data, size_t index), void *data);
  void *context;
  int threads;
} mf_parallel;

/* Threads of moonfuse's own, for a caller that has none to lend. */
typedef struct mf_pool mf_pool;

/* `threads` counts the calling thread; 0 means one for each processor that the process may use. */
MF_API mf_status mf_pool_new(int threads, mf_pool **out, mf_error *err);
/* Lives as long as the pool; NULL for a NULL pool. Any thread may use it, in a forked child too: a call
 * that finds the pool busy runs on its own thread. */
MF_API const mf_parallel *mf_pool_parallel(mf_pool *pool);
MF_API void mf_pool_free(mf_pool *pool); /* accepts NULL */

/* ---- Cancelling ---- */

/* Once it is requested, each call that was given it, now or later, soon ends with MF_ECANCELLED. */
typedef struct mf_cancel mf_cancel;

MF_API mf_status mf_cancel_new(mf_cancel **out, mf_error *err);
MF_API void mf_cancel_request(mf_cancel *cancel); /* from any thread, or a signal handler */
MF_API void mf_cancel_free(mf_cancel *cancel);    /* accepts NULL */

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
/* Reads these rules anew, in place of the host's earlier ones. After a failure the last good rules stay. A
 * rewrite that is under way ends with the rules that it began with. */
MF_API mf_status mf_engine_reload(mf_engine *engine, const mf_rule_source *rules, int rule_count,
                                  mf_error *err);
/* Accepts NULL. No call on the engine may be under way, and its sessions must be freed first. */
MF_API void mf_engine_free(mf_engine *engine);

/* ---- Rewriting ---- */

/* Either a file or bytes. */
typedef struct {
  const char *path; /* an ONNX file, or a graph in ONNX's text syntax if the name ends in .onnxtxt */
  const void *bytes;
  size_t size;
  const char *folder; /* with `bytes`, where their external data is; NULL refuses any */
} mf_model_source;

/* Zeroed, it gives checked rewrites for onnxruntime, in memory. */
typedef struct {
  const char *target; /* "ort", "onnx" or "moonfuse" */
  const char *output; /* a file, which is replaced atomically and may be the source */
  bool no_check;
  const mf_cancel *cancel;
} mf_rewrite_options;

typedef struct {
  const char *name, *file;
  int line;
  int applied, rejected, unchecked;
} mf_rule_counts;

/* The library allocates it, so later releases may add fields at the end. It does not need its engine. */
typedef struct {
  const void *bytes; /* the model, with all its weights; NULL if it went to a file */
  size_t size;
  int nodes_before, nodes_after;
  const mf_rule_counts *rules; /* each rule that ran */
  int rule_count;
  const char *json; /* the whole report, counterexamples included, as `moonfuse rewrite --json` prints it */
  const char *data_file; /* the file of weights that was written beside `output`, or NULL */
} mf_result;

/* `options` may be NULL. A rejected rewrite is no failure: it is left out, and counted in the result. */
MF_API mf_status mf_engine_rewrite(mf_engine *engine, const mf_model_source *source,
                                   const mf_rewrite_options *options, mf_result **out, mf_error *err);
MF_API void mf_result_free(mf_result *result); /* accepts NULL */

/* ---- Running a graph ---- */

/* A model, planned for moonfuse's executor. It serves one run at a time. */
typedef struct mf_session mf_session;

MF_API mf_status mf_session_new(const mf_engine *engine, const mf_model_source *source, mf_session **out,
                                mf_error *err);
/* Inputs may come in any order and have any strides. The outputs are in the graph's order, row-major and
 * read-only; they last until the next run ends, so they can be its inputs. `cancel` may be NULL. */
MF_API mf_status mf_session_run(mf_session *session, mf_named_tensors inputs, const mf_cancel *cancel,
                                mf_named_tensors *outputs, mf_error *err);
MF_API void mf_session_free(mf_session *session); /* accepts NULL */

/* ---- Attention ---- */

/* Sizes: B batch, H query heads, Hkv key and value heads, S queries, L new keys, P past keys, T = P + L,
 * D head size, Dv value size. docs/attention.md is the specification. */

/* Which rows get zero weights where softmax gives NaN. */
typedef enum {
  MF_DEAD_ROW_NAN,    /* none, as plain Softmax */
  MF_DEAD_ROW_ZERO,   /* all, as Where(IsNaN(p), 0, p) */
  MF_DEAD_ROW_RUNTIME /* those whose keys are all masked with -inf or hidden, as ONNX's Attention */
} mf_dead_row;

/* y = softmax(mask(cap(scale * q k^T))) v. Start from mf_sdpa_defaults(). Tensors may have any strides.
 * q, k, v, y, past and present share one type: float32, float16 or bfloat16. */
typedef struct {
  mf_tensor q;                    /* [B,H,S,D] */
  mf_tensor k, v;                 /* [B,Hkv,L,D] and [B,Hkv,L,Dv]; query head h reads head h / (H/Hkv) */
  mf_tensor mask;                 /* optional; broadcasts to [B,H,S,T]; floats are added, true keeps */
  mf_tensor past_key, past_value; /* optional, both or neither; [B,Hkv,P,D] and [B,Hkv,P,Dv] */

  /* The caller provides the outputs, and they overlap nothing, with one exception: a present with the data
   * and strides of its past is a cache, to which only the L new rows are written. */
  mf_tensor y;                          /* [B,H,S,Dv] */
  mf_tensor logsumexp;                  /* optional; [B,H,S], float32 */
  mf_tensor present_key, present_value; /* each optional; [B,Hkv,T,D] and [B,Hkv,T,Dv] */

  double scale;     /* 0 means 0 */
  double softcap;   /* c in c * tanh(score / c); 0 for none */
  double mask_fill; /* replaces a score where a boolean mask is false */
  bool causal;      /* query i sits at p = i + offset, and sees the keys j <= p */
  int64_t offset;
  int64_t window; /* with `causal`, only the keys j > p - window; 0 for none */
  mf_dead_row dead_row;
} mf_sdpa_args;

enum { MF_SDPA_Y, MF_SDPA_LOGSUMEXP, MF_SDPA_PRESENT_KEY, MF_SDPA_PRESENT_VALUE, MF_SDPA_OUTPUTS };

/* No tensors, a scale of 1 and a mask_fill of -inf. */
MF_API mf_sdpa_args mf_sdpa_defaults(void);
/* 1 / sqrt(D), and the offset T - S that aligns the last query with the last key. They may be called before
 * the inputs are validated. */
MF_API double mf_sdpa_usual_scale(const mf_sdpa_args *args);
MF_API int64_t mf_sdpa_end_offset(const mf_sdpa_args *args);
/* Validates the inputs, and describes each output as a row-major tensor whose `data` is still NULL. */
MF_API mf_status mf_sdpa_outputs(const mf_sdpa_args *args, mf_tensor outputs[MF_SDPA_OUTPUTS], mf_error *err);
/* With a NULL `parallel`, runs on this thread. */
MF_API mf_status mf_sdpa(const mf_sdpa_args *args, const mf_parallel *parallel, mf_error *err);

/* How an int32 mask of mf_mha says which keys count; numbered as in DirectML. */
typedef enum {
  MF_MHA_MASK_NONE,
  MF_MHA_MASK_KEY_LENGTH,          /* [B] or [1,B]: the keys before that length */
  MF_MHA_MASK_KEY_END_START,       /* [2,B] or [2B]: ends (exclusive), then starts */
  MF_MHA_MASK_KEY_QUERY_START_END, /* [3B+2]: B key lengths, B+1 query starts, B+1 key starts */
  MF_MHA_MASK_BOOLEAN              /* [B,T], or rank 4 and broadcast to [B,H,S,T]: not 0; may be bool */
} mf_mha_mask;

/* Multihead attention with the inputs of DirectML's operator. Start from mf_mha_defaults(). Query, key and
 * value are each given exactly once, alone or stacked; all else but `output` is optional. */
typedef struct {
  mf_tensor query, key, value;       /* [B,S,H*D], [B,L,H*D], [B,L,H*Dv]; leading 1s up to rank 5 */
  mf_tensor stacked_query_key;       /* [B,S,H,2,D] */
  mf_tensor stacked_key_value;       /* [B,L,H,2,D] */
  mf_tensor stacked_query_key_value; /* [B,S,H,3,D] */
  mf_tensor bias;                    /* [H*D + H*D + H*Dv], added to query, key and value */
  mf_tensor mask;                    /* as mask_type says */
  mf_tensor relative_position_bias;  /* broadcasts to [B,H,S,T]; added to the scaled scores */
  mf_tensor past_key, past_value;    /* [B,H,P,D] and [B,H,P,Dv] */

  mf_tensor output;                     /* [B,S,H*Dv] */
  mf_tensor present_key, present_value; /* [B,H,T,D] and [B,H,T,Dv]; may be caches, as in mf_sdpa */

  int64_t head_count;       /* 0: that of a stacked input or of the past */
  double scale;             /* NaN: 1 / sqrt(D) */
  double mask_filter_value; /* added to the score of a masked key */
  mf_mha_mask mask_type;
} mf_mha_args;

enum { MF_MHA_OUTPUT, MF_MHA_PRESENT_KEY, MF_MHA_PRESENT_VALUE, MF_MHA_OUTPUTS };

/* No tensors, a scale of NaN and a mask_filter_value of -10000. */
MF_API mf_mha_args mf_mha_defaults(void);
/* As mf_sdpa_outputs and mf_sdpa. */
MF_API mf_status mf_mha_outputs(const mf_mha_args *args, mf_tensor outputs[MF_MHA_OUTPUTS], mf_error *err);
MF_API mf_status mf_mha(const mf_mha_args *args, const mf_parallel *parallel, mf_error *err);

#ifdef __cplusplus
}
#endif
#endif
