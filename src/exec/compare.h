/* Comparing results: two tensors, and two models that are run on the same inputs. */
#pragma once

#include "exec/run.h"

/* Floats may differ by `absolute` + `relative` * (the largest finite magnitude in the expected tensor): sums
 * cancel, so a small element carries the error of the large ones. All else must be equal. */
typedef struct {
  double absolute, relative;
} mf_tolerance;

/* What two right ways to compute a deep model in this type may differ by. */
mf_tolerance mf_tolerance_for(mf_type type);
/* That of the coarsest floating-point type that an inferred model computes in. */
mf_tolerance mf_model_tolerance(const mf_model *model);

typedef struct {
  bool shapes_differ;         /* then all else is 0 */
  int64_t count;              /* of elements that differ */
  int64_t first[MF_MAX_RANK]; /* the index of the first of them, in row-major order */
  double expected, found;     /* its two values */
  double largest_error;       /* over all elements; infinite where a NaN or an infinity is not matched */
  double magnitude;           /* the largest finite magnitude in the expected tensor */
  double bound;               /* the error that was allowed */
} mf_difference;

/* Whether the tensors agree, NaN for NaN. They may have any strides, and any types with a wide form. */
bool mf_compare(const mf_tensor *expected, const mf_tensor *found, mf_tolerance tolerance,
                mf_difference *out);
/* "3 of 48 elements differ, first at [0,2,1]: 0.25 became 0.5 (largest error 0.3, allowed 1e-05)". In the
 * arena; NULL without memory. */
const char *mf_difference_text(mf_arena *arena, const mf_tensor *expected, const mf_tensor *found,
                               const mf_difference *difference);

/* Where two models begin to differ. */
typedef struct {
  const char *output; /* the first output that differs; NULL if the models agree */
  const char *value;  /* the first value of one name in both models that differs on the way to it */
  const char *output_text, *value_text; /* how each differs */
  double largest_error;                 /* over all outputs, relative to each one's magnitude */
  double rounding_error; /* the same in their own types, if they agree only in float64; otherwise 0 */
} mf_parting;

typedef struct mf_comparison mf_comparison; /* the plans of two models */

/* Both models have been inferred, and outlive *out, which the caller frees. A NULL `tolerance` stands for the
 * first one's, and then models that differ within reason agree if they do so in float64. */
mf_status mf_comparison_new(const mf_model *expected, const mf_model *found, const mf_tolerance *tolerance,
                            mf_comparison **out, mf_error *err);
/* Runs one of the two models, 0 or 1, somewhere other than on the executor. */
typedef mf_status mf_model_runner(void *context, int which, mf_named_tensors inputs,
                                  mf_named_tensors *outputs, mf_error *err);
/* As mf_comparison_new, for models that `run` runs. Only their outputs are compared, and only in their own
 * types. */
mf_status mf_comparison_new_elsewhere(const mf_model *expected, const mf_model *found, mf_tolerance tolerance,
                                      mf_model_runner *run, void *context, mf_comparison **out,
                                      mf_error *err);
void mf_comparison_free(mf_comparison *comparison); /* accepts NULL */
/* Runs both models. Outputs are paired by name; one that a model lacks, or has in another type, differs. If
 * only the second model refuses the inputs, that is a difference too. Of `options`, which may be NULL, the
 * threads and the cancel flag count. The texts of *out last until the next call. */
mf_status mf_comparison_run(mf_comparison *comparison, mf_named_tensors inputs, const mf_run_options *options,
                            mf_parting *out, mf_error *err);
