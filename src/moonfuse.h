/* moonfuse: rewrite ONNX graphs with Lua rules, run them, and compute attention.
 *
 * A function that can fail returns an mf_status and describes the failure in its mf_error. The library
 * never exits, aborts or prints, and has no global state. */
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

/* ---- Threads ---- */

/* Threads lent to a kernel. `run` calls task(data, i) once for each i below count, in any order and on
 * any threads, and returns when all are done. `threads` says how many can run at once. */
typedef struct {
  void (*run)(void *context, size_t count, void (*task)(void *data, size_t index), void *data);
  void *context;
  int threads;
} mf_parallel;

/* ---- Attention ---- */

#ifdef __cplusplus
}
#endif
#endif
