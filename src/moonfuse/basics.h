/* Part of moonfuse.h: errors, tensors, threads and cancelling. */
#ifndef MOONFUSE_BASICS_H
#define MOONFUSE_BASICS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MF_VERSION "0.1.0"
#define MF_API __attribute__((visibility("default")))
#define MF_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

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

/* For a host's callbacks, which fail as the library's functions do. */
MF_API void mf_error_set(mf_error *err, mf_status status, const char *format, ...) MF_PRINTF(3, 4);
/* Puts "TEXT: " before the message, to say where the failure happened. Returns err's status. */
MF_API mf_status mf_error_prefix(mf_error *err, const char *format, ...) MF_PRINTF(2, 3);

/* Fills *err and yields `status`. A macro, so that analysers see which status comes back. */
#define mf_fail(err, status, ...) (mf_error_set(err, status, __VA_ARGS__), (mf_status)(status))
#define mf_fail_memory(err) mf_fail(err, MF_ENOMEM, "out of memory")

/* Returns a failure to the caller. Only for functions that own nothing at that point. */
#define MF_TRY(call)                                                                                         \
  do {                                                                                                       \
    mf_status try_status = (call);                                                                           \
    if (try_status != MF_OK) return try_status;                                                              \
  } while (0)

/* ---- Lists of names ---- */

typedef struct {
  const char *const *items;
  int count;
} mf_strings;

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
/* MF_UNDEFINED if there is none of that name. */
MF_API mf_type mf_type_named(const char *name);
/* A row-major tensor over `data`; the rank is at most MF_MAX_RANK. */
MF_API mf_tensor mf_tensor_over(void *data, mf_type type, int rank, const int64_t *shape);
MF_API int64_t mf_tensor_count(const mf_tensor *tensor);
/* Bytes of a row-major tensor of this type and shape; types under 8 bits are packed, low bits first. */
MF_API size_t mf_tensor_bytes(const mf_tensor *tensor);
/* Copies between tensors of one shape and any strides, converting as ONNX's Cast does: to the nearest float,
 * or to an integer by truncating and wrapping. Complex numbers copy only to their own type. */
MF_API void mf_tensor_copy(const mf_tensor *to, const mf_tensor *from);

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

/* ---- Cancelling and progress ---- */

/* Once it is requested, each call that was given it, now or later, soon ends with MF_ECANCELLED. */
typedef struct mf_cancel mf_cancel;

MF_API mf_status mf_cancel_new(mf_cancel **out, mf_error *err);
MF_API void mf_cancel_request(mf_cancel *cancel); /* from any thread, or a signal handler */
MF_API void mf_cancel_free(mf_cancel *cancel);    /* accepts NULL */

/* How a host follows a long call. Any field may be NULL. */
typedef struct {
  const mf_cancel *cancel;
  /* Called now and then, on the calling thread. `task` says what is counted, such as "Copying weights". */
  void (*progress)(void *context, const char *task, uint64_t done, uint64_t total);
  void *context;
} mf_monitor;

#ifdef __cplusplus
}
#endif
#endif
