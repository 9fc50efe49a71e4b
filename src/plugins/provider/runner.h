/* A model that any number of threads can run at once, on onnxruntime's buffers and threads. */
#pragma once

#include "memory.h"

/* An input or output of the model, and its place among those of onnxruntime's node. */
typedef struct {
  const char *name;
  size_t place;
} port;

typedef struct {
  port *inputs, *outputs; /* in the model's order */
  int input_count, output_count;
} ports;

typedef struct runner runner;

/* Takes over the model, after a failure too, and plans it. `layout` must outlive the runner. The caller holds
 * *out. */
mf_status runner_new(mf_model *model, const ports *layout, runner **out, mf_error *err);
void runner_hold(runner *self);
void runner_release(runner *self); /* accepts NULL */

mf_status runner_run(runner *self, const OrtApi *api, OrtKernelContext *context, int threads, mf_error *err);
