/* Shares rows among threads. */
#include "kernels/program/rows.h"

#include "tensor/tensor.h"

enum { TASK_ELEMENTS = 1 << 14 };

typedef struct {
  const mf_rows_args *args;
  mf_rows_kernel *kernel;
  int64_t task_rows;
} job;

static void run_task(void *data, size_t index) {
  const job *work = data;
  int64_t begin = (int64_t)index * work->task_rows;
  work->kernel(work->args, begin, mf_min(begin + work->task_rows, work->args->rows));
}

void mf_rows(const mf_rows_args *args, mf_isa isa, const mf_parallel *parallel) {
  int64_t row_elements = args->length * (args->kind == MF_ROWS_ROTATE ? args->rotary.heads : 1);
  job work = {args, MF_SIMD_PICK(mf_rows_range, isa), mf_ceil_div(TASK_ELEMENTS, row_elements)};
  mf_parallel_for(parallel, (size_t)mf_ceil_div(args->rows, work.task_rows), run_task, &work);
}
