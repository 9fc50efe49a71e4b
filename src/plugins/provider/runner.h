/* A model that any number of threads can run at once, on onnxruntime's buffers and threads. */
#pragma once

#include "memory.h"

/* An input or output of the model, and its place among those of onnxruntime's node. */
typedef struct {
  const char *name;
  size_t place;
} port;

/* An element of one input that must be a number, or else the size of an axis of another. */
typedef struct {
  int input, element;
  int source, axis; /* `source` is -1 for a number */
  int64_t number;
} expected_size;

typedef struct {
  port *inputs, *outputs; /* in the model's order */
  int input_count, output_count;
  expected_size *expected; /* a run fails if any is wrong */
  int expected_count;
} ports;

typedef struct runner runner;

/* Takes over the model, after a failure too, and plans it. `layout` must outlive the runner. The caller holds
 * *out. */
mf_status runner_new(mf_model *model, const ports *layout, runner **out, mf_error *err);
void runner_hold(runner *self);
void runner_release(runner *self); /* accepts NULL */

mf_status runner_run(runner *self, const OrtApi *api, OrtKernelContext *context, int threads, mf_error *err);
