/* Prepares a pointwise program's inputs, and shares its elements among threads. */
#include "kernels/program/pointwise.h"

#include "tensor/tensor.h"

enum { TASK_ELEMENTS = 1 << 14 };

typedef struct {
  mf_pointwise_args args;
  mf_pointwise_kernel *kernel;
  int64_t count;
} job;

/* The same elements in the same order, on as few axes as their strides allow, and at least one. */
static mf_tensor merge_axes(const mf_tensor *tensor) {
  mf_tensor merged = {.data = tensor->data, .type = tensor->type, .rank = 1, .shape = {1}};
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t size = tensor->shape[axis], stride = tensor->strides[axis];
    if (size == 1) continue;
    if (merged.shape[merged.rank - 1] != 1 && merged.strides[merged.rank - 1] != size * stride)
      merged.shape[merged.rank++] = 1;
    merged.shape[merged.rank - 1] *= size;
    merged.strides[merged.rank - 1] = stride;
  }
  return merged;
}

static void run_task(void *data, size_t index) {
  const job *work = data;
  int64_t begin = (int64_t)index * TASK_ELEMENTS;
  work->kernel(&work->args, begin, mf_min(begin + TASK_ELEMENTS, work->count));
}

void mf_pointwise(const mf_pointwise_args *args, mf_isa isa, const mf_parallel *parallel) {
  mf_tensor inputs[MF_MOST_REGISTERS];
  job work = {*args, MF_SIMD_PICK(mf_pointwise_range, isa), mf_tensor_count(&args->output)};
  if (work.count == 0) return;
  for (int i = 0; i < args->input_count; i++) inputs[i] = merge_axes(&args->inputs[i]);
  work.args.inputs = inputs;
  mf_parallel_for(parallel, (size_t)mf_ceil_div(work.count, TASK_ELEMENTS), run_task, &work);
}

void mf_convert(const mf_tensor *to, const mf_tensor *from, const mf_parallel *parallel) {
  mf_instruction copy = {.opcode = MF_DO_COPY, .type = to->type};
  mf_pointwise(&(mf_pointwise_args){from, 1, &copy, 1, *to}, mf_isa_best(), parallel);
}
