/* Stepping through several strided tensors together, one run of elements at a time. Axes are merged where
 * they can be, so tensors of equal shape, and scalars, make a single run. */
#pragma once

#include "tensor/tensor.h"

enum { MF_WALK_TENSORS = 16 };

typedef struct {
  int64_t length;                /* of each run */
  int64_t at[MF_WALK_TENSORS];   /* where the current run starts in each tensor, in elements */
  int64_t step[MF_WALK_TENSORS]; /* each tensor's stride along a run */
  bool done;
  int tensors, rank;
  int64_t sizes[MF_MAX_RANK], index[MF_MAX_RANK], strides[MF_MAX_RANK][MF_WALK_TENSORS]; /* innermost first */
} mf_walk;

/* Walks the first tensor's shape in row-major order. The others must broadcast to it. */
void mf_walk_start(mf_walk *walk, int count, const mf_tensor *const *tensors);
void mf_walk_next(mf_walk *walk);

/* Loops over the runs of the tensors that the arguments point to. */
#define MF_EACH_RUN(walk, ...)                                                                               \
  for (mf_walk_start(&(walk), MF_COUNT(((const mf_tensor *[]){__VA_ARGS__})),                                \
                     (const mf_tensor *[]){__VA_ARGS__});                                                    \
       !(walk).done; mf_walk_next(&(walk)))

/* Element `i` of the current run in `tensor`, which is number `which` of the walk. */
#define MF_RUN_ITEM(type, tensor, walk, which, i)                                                            \
  (((type *)(tensor)->data)[(walk).at[which] + (i) * (walk).step[which]])

/* Sets each element of `to` to an expression of `a` and `b`, the elements of two tensors that broadcast to
 * it. Either may be `to` itself. */
#define MF_ZIP(to_type, to, from_type, first, second, expression)                                            \
  do {                                                                                                       \
    mf_walk zip;                                                                                             \
    MF_EACH_RUN (zip, to, first, second) {                                                                   \
      for (int64_t in_run = 0; in_run < zip.length; in_run++) {                                              \
        from_type a = MF_RUN_ITEM(from_type, first, zip, 1, in_run);                                         \
        from_type b = MF_RUN_ITEM(from_type, second, zip, 2, in_run);                                        \
        MF_RUN_ITEM(to_type, to, zip, 0, in_run) = (to_type)(expression);                                    \
      }                                                                                                      \
    }                                                                                                        \
  } while (0)

/* For each element `x` of `from`, sets `total`, the element of `to` that broadcasts to its place, to an
 * expression of the two. */
#define MF_FOLD(type, to, from, expression)                                                                  \
  do {                                                                                                       \
    mf_walk fold;                                                                                            \
    MF_EACH_RUN (fold, from, to) {                                                                           \
      /* A total that the whole run goes into stays in a register. */                                        \
      int64_t each = fold.step[1] ? 1 : fold.length;                                                         \
      for (int64_t first = 0; first < fold.length; first += each) {                                          \
        type total = MF_RUN_ITEM(type, to, fold, 1, first);                                                  \
        for (int64_t in_run = first; in_run < first + each; in_run++) {                                      \
          type x = MF_RUN_ITEM(type, from, fold, 0, in_run);                                                 \
          total = (type)(expression);                                                                        \
        }                                                                                                    \
        MF_RUN_ITEM(type, to, fold, 1, first) = total;                                                       \
      }                                                                                                      \
    }                                                                                                        \
  } while (0)
