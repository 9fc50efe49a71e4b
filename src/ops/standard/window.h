/* Sliding windows over the spatial axes of an [N,C,...] tensor, for convolution and pooling.
 *
 * The *image* is what the window slides over, and the *grid* has one point for each place of the window. A
 * *tap* is one element of the window. */
#pragma once

#include "ops/core/arithmetic.h"

typedef struct {
  int64_t size, stride, dilation, before, after; /* the last two are its padding */
} mf_window_axis;

typedef struct {
  int rank; /* of the spatial axes */
  mf_window_axis axes[MF_MAX_RANK];
  int64_t taps;
} mf_window;

/* Reads the node's attributes for input 0, whose rank must be known, and sets `sizes` to the output's spatial
 * sizes. `kernel` gives the window's fixed sizes where the node has no kernel_shape, and may be NULL.
 * Automatic padding is worked out where the input's sizes are fixed. If `transposed`, the input is the grid.
 * In inference, a size on which runtimes disagree is unknown. */
mf_status mf_window_read(const mf_shape_call *call, const mf_dim *kernel, bool transposed, mf_window *window,
                         mf_dim *sizes);
/* Narrows views of the image and the grid to one shape: the places where a tap falls inside the image. Their
 * spatial axes come last. False if there are none. */
bool mf_window_tap(const mf_window *window, int64_t tap, mf_tensor *image, mf_tensor *grid);

#define MF_WINDOW_ATTRS MF_STRING_ATTR("auto_pad", "NOTSET"), MF_ATTR("pads", INTS), MF_ATTR("strides", INTS)
/* The arguments are more fields for `group`. */
#define MF_CONV_ATTRS(...)                                                                                   \
  MF_WINDOW_ATTRS, MF_ATTR("dilations", INTS), MF_ATTR("kernel_shape", INTS),                                \
      MF_INT_ATTR("group", 1, __VA_ARGS__)
