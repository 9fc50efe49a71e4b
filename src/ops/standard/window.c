/* The geometry of sliding windows: sizes, padding, and where each tap falls. */
#include "ops/standard/window.h"

#include "ir/dim_learn.h"

enum { NOT_SET, VALID, SAME_UPPER, SAME_LOWER };
static const char *const auto_pads[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};

/* Of every size and step, and of the number of taps, so that no product of two overflows. */
enum { LARGEST = 1 << 30 };
enum { DROPS_LATE_WINDOW_SINCE = 22 };

static mf_status check_list(const mf_shape_call *call, const char *name, int count, int64_t least) {
  const mf_attr *list = mf_node_attr(call->node, name);
  if (list && list->count != count)
    return mf_refuse(call, "%s has %d values, but the input calls for %d", name, list->count, count);
  for (int i = 0; list && i < count; i++)
    if (list->ints[i] < least || list->ints[i] > LARGEST)
      return mf_refuse(call, "%s holds %" PRId64 ", which is out of range", name, list->ints[i]);
  return MF_OK;
}

static int64_t list_item(const mf_node *node, const char *name, int index, int64_t otherwise) {
  const mf_attr *list = mf_node_attr(node, name);
  return list ? list->ints[index] : otherwise;
}

static int64_t extent_of(const mf_window_axis *axis) { return (axis->size - 1) * axis->dilation + 1; }

/* The odd element goes at the end for SAME_UPPER, and otherwise at the start. */
static void share_padding(mf_window_axis *axis, int64_t total, int auto_pad) {
  int64_t half = total >> 1;
  axis->before = auto_pad == SAME_UPPER ? half : total - half;
  axis->after = total - axis->before;
}

static mf_dim divide_up(mf_sizes *sizes, mf_dim a, int64_t b) {
  return mf_dim_floor_divide(sizes, mf_dim_add(sizes, a, mf_dim_of(b - 1)), mf_dim_of(b));
}

static mf_dim grid_size(const mf_shape_call *call, mf_window_axis *axis, mf_dim image, int auto_pad) {
  mf_sizes *sizes = call->sizes;
  if (auto_pad >= SAME_UPPER) {
    mf_dim grid = divide_up(sizes, image, axis->stride);
    if (mf_dim_is_fixed(grid))
      share_padding(axis, mf_max((grid.constant - 1) * axis->stride - image.constant + extent_of(axis), 0),
                    auto_pad);
    return grid;
  }
  mf_dim starts = mf_dim_add(sizes, image, mf_dim_of(axis->before + axis->after - extent_of(axis) + 1));
  if (auto_pad == VALID || !mf_node_int(call->node, "ceil_mode"))
    return divide_up(sizes, starts, axis->stride);
  /* A last window may hang over the end, but must start before the padding there. */
  starts = mf_dim_add(sizes, starts, mf_dim_of(axis->stride - 1));
  mf_dim inside = mf_dim_min(sizes, starts, mf_dim_add(sizes, image, mf_dim_of(axis->before)));
  mf_dim grid = divide_up(sizes, inside, axis->stride);
  /* Older opsets count a window that starts too late. onnxruntime does not, but ONNX's checker does. */
  bool is_disputed = !call->tensors && mf_graph_opset(call->node->graph, "") < DROPS_LATE_WINDOW_SINCE &&
                     mf_dim_is_fixed(grid) && !mf_dim_equal(grid, divide_up(sizes, starts, axis->stride));
  return is_disputed ? mf_dim_unknown() : grid;
}

static mf_dim image_size(const mf_shape_call *call, mf_window_axis *axis, int index, mf_dim grid,
                         int auto_pad) {
  mf_sizes *sizes = call->sizes;
  mf_dim strided = mf_dim_mul(sizes, grid, mf_dim_of(axis->stride));
  int64_t overhang = extent_of(axis) - axis->stride + list_item(call->node, "output_padding", index, 0);
  int64_t stated = list_item(call->node, "output_shape", index, -1);
  if (stated < 0 && auto_pad < SAME_UPPER)
    return mf_dim_add(sizes, strided, mf_dim_of(overhang - axis->before - axis->after));
  mf_dim image = stated < 0 ? strided : mf_dim_of(stated);
  mf_dim total = mf_dim_add(sizes, mf_dim_sub(sizes, strided, image), mf_dim_of(overhang));
  if (mf_dim_is_fixed(total)) share_padding(axis, mf_max(total.constant, 0), auto_pad);
  return image;
}

/* Whether onnxruntime sizes or places the windows along an axis otherwise than the specification. */
static bool is_disputed(const mf_node *node, const mf_window_axis *axis, mf_dim image, int auto_pad,
                        bool is_pool, bool transposed) {
  bool leaves_gaps = extent_of(axis) < axis->stride;
  if (transposed) return auto_pad >= SAME_UPPER && leaves_gaps;
  if (!is_pool) return false;
  if (auto_pad >= SAME_UPPER) return axis->dilation > 1 || leaves_gaps;
  if (auto_pad == VALID && axis->stride > 1 && mf_node_int(node, "ceil_mode")) return true;
  return mf_dim_is_fixed(image) && image.constant + axis->before + axis->after < extent_of(axis);
}

static mf_status check_attributes(const mf_shape_call *call, int rank) {
  MF_TRY(mf_require_choice(call, "auto_pad", auto_pads));
  MF_TRY(check_list(call, "kernel_shape", rank, 1));
  MF_TRY(check_list(call, "strides", rank, 1));
  MF_TRY(check_list(call, "dilations", rank, 1));
  MF_TRY(check_list(call, "output_padding", rank, 0));
  MF_TRY(check_list(call, "output_shape", rank, 0));
  return check_list(call, "pads", 2 * rank, 0);
}

mf_status mf_window_read(const mf_shape_call *call, const mf_dim *kernel, bool transposed, mf_window *window,
                         mf_dim *sizes) {
  const mf_node *node = call->node;
  int rank = call->in[0]->rank - 2, auto_pad = mf_node_choice(node, "auto_pad", auto_pads);
  MF_TRY(check_attributes(call, rank));
  *window = (mf_window){.rank = rank, .taps = 1};
  for (int i = 0; i < rank; i++) {
    mf_window_axis *axis = &window->axes[i];
    *axis = (mf_window_axis){list_item(node, "kernel_shape", i, kernel ? kernel[i].constant : 0),
                             list_item(node, "strides", i, 1), list_item(node, "dilations", i, 1),
                             auto_pad == NOT_SET ? list_item(node, "pads", i, 0) : 0,
                             auto_pad == NOT_SET ? list_item(node, "pads", rank + i, 0) : 0};
    if (axis->size < 1 || axis->size > LARGEST / window->taps)
      return mf_refuse(call, "the window is empty or huge");
    window->taps *= axis->size;
    if (kernel)
      MF_TRY(mf_require_equal(call, kernel[i], mf_dim_of(axis->size), "the weights and kernel_shape"));
    mf_dim given = call->in[0]->dims[2 + i];
    sizes[i] =
        transposed ? image_size(call, axis, i, given, auto_pad) : grid_size(call, axis, given, auto_pad);
    if (!call->tensors && is_disputed(node, axis, given, auto_pad, !kernel, transposed))
      sizes[i] = mf_dim_unknown();
    if (mf_dim_is_fixed(sizes[i]) && sizes[i].constant < 0)
      return mf_refuse(call, "the window does not fit spatial axis %d", i);
    /* onnxruntime refuses a Conv that no window fits, though not a pool. */
    if (kernel && !transposed && call->assume) mf_sizes_learn_at_most(call->sizes, mf_dim_of(1), sizes[i]);
  }
  return MF_OK;
}

bool mf_window_tap(const mf_window *window, int64_t tap, mf_tensor *image, mf_tensor *grid) {
  for (int back = 1; back <= window->rank; back++) {
    const mf_window_axis *axis = &window->axes[window->rank - back];
    int in_image = image->rank - back, in_grid = grid->rank - back;
    int64_t offset = tap % axis->size * axis->dilation - axis->before;
    int64_t first = mf_ceil_div(mf_max(-offset, 0), axis->stride);
    int64_t end =
        mf_min(mf_ceil_div(mf_max(image->shape[in_image] - offset, 0), axis->stride), grid->shape[in_grid]);
    if (first >= end) return false;
    *grid = mf_tensor_slice(grid, in_grid, first, end - first);
    *image = mf_tensor_slice(image, in_image, first * axis->stride + offset, end - first);
    if (end - first > 1) image->strides[in_image] *= axis->stride;
    tap /= axis->size;
  }
  return true;
}
