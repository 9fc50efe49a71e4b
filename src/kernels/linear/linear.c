/* Shares the panels of the weights among threads. */
#include "kernels/linear/linear.h"

#include "tensor/tensor.h"

enum { LEAST_SHARED_WORK = 1 << 16 }; /* multiply-adds that pay for waking other threads */

typedef struct {
  const mf_linear_kernel *kernel;
  const mf_tensor *weights;
  int64_t panels;
  const mf_linear_args *args; /* of a product */
  float *packed;              /* of a packing */
} job;

static job job_for(const mf_tensor *weights, mf_isa isa) {
  const mf_linear_kernel *kernel = MF_SIMD_PICK(mf_linear_panels, isa);
  return (job){.kernel = kernel, .weights = weights, .panels = mf_ceil_div(weights->shape[1], kernel->width)};
}

size_t mf_linear_packed_bytes(const mf_tensor *weights, mf_isa isa) {
  job work = job_for(weights, isa);
  return (size_t)(work.panels * work.kernel->width * weights->shape[0]) * sizeof(float);
}

static void pack_panel(void *data, size_t index) {
  const job *work = data;
  int64_t column = (int64_t)index * work->kernel->width, depth = work->weights->shape[0];
  work->kernel->pack(work->packed + column * depth, work->weights, column, 0, depth);
}

void mf_linear_pack(float *packed, const mf_tensor *weights, mf_isa isa, const mf_parallel *parallel) {
  job work = job_for(weights, isa);
  work.packed = packed;
  mf_parallel_for(parallel, (size_t)work.panels, pack_panel, &work);
}

static void multiply_panel(void *data, size_t index) {
  const job *work = data;
  work->kernel->multiply(work->args, (int64_t)index * work->kernel->width);
}

void mf_linear(const mf_linear_args *args, mf_isa isa, const mf_parallel *parallel) {
  job work = job_for(&args->weights, isa);
  work.args = args;
  bool shared = (double)args->rows * (double)mf_tensor_count(&args->weights) >= LEAST_SHARED_WORK;
  mf_parallel_for(shared ? parallel : NULL, (size_t)work.panels, multiply_panel, &work);
}
