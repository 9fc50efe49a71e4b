/* The memory of a plan's tensors. Views share a buffer by counting, and an idle buffer serves the next tensor
 * of about its size, so that a run in a steady state asks the system for nothing. */
#pragma once

#include "tensor/tensor.h"

typedef struct mf_buffer mf_buffer;
struct mf_buffer {
  char *data; /* aligned to a cache line */
  size_t size;
  int holders;
  int size_class;
  bool used;                   /* since the last trim */
  mf_buffer *next_idle, *next; /* in its class, and among all */
};

enum { MF_SIZE_CLASSES = 256 };

/* A zeroed struct has no buffers. */
typedef struct {
  mf_buffer *all;
  mf_buffer *idle[MF_SIZE_CLASSES];
} mf_buffers;

/* At least `size` bytes, not zeroed, with one holder; NULL without memory. */
mf_buffer *mf_buffers_take(mf_buffers *buffers, size_t size);
/* Both accept NULL. */
void mf_buffer_hold(mf_buffer *buffer);
void mf_buffers_release(mf_buffers *buffers, mf_buffer *buffer);
/* Frees the buffers that have been idle since the last trim, such as those of a cache that has grown. */
void mf_buffers_trim(mf_buffers *buffers);
void mf_buffers_free(mf_buffers *buffers);
