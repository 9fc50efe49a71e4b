/* Sensible inputs for a model, from what its graph does with each: indices lie within the table that they
 * index, masks hold 0 and 1 with padding on either side, and sizes that meet in an op match. */
#pragma once

#include "exec/run.h"

/* The settings of the sizes, each of which shows faults that the others hide. */
typedef enum {
  MF_SAMPLE_DISTINCT, /* every named size is different, and above 1 */
  MF_SAMPLE_EMPTY,    /* caches are empty, as for a prompt, or else sequences are longer; data is larger */
  MF_SAMPLE_STEP,     /* what is appended to a cache is 1 long, as in decoding; or else the batch is 1 */
  MF_SAMPLE_ONES,     /* every size that can be is 1 */
  MF_SAMPLE_SETTINGS
} mf_sample_setting;

typedef struct {
  const char *name;
  int64_t size;
} mf_given_size;

typedef struct {
  mf_sample_setting setting;
  uint64_t seed;
  const mf_given_size *sizes; /* these are as given; MF_EINVAL names one that no input has */
  int size_count;
  int64_t usual_size;   /* unless 0, in place of `setting`: a batch is 1, and any other size is this */
  int64_t long_size;    /* likewise: a cache, or else one sequence, is at least this long, and a batch is 1 */
  int64_t unnamed_size; /* unless 0, about what the sizes that have no name are */
  const mf_model *rewritten; /* or NULL: a form of the model whose recorded assumptions the inputs meet too */
} mf_sample_options;

typedef struct {
  mf_named_tensors inputs; /* one for each input that has no default */
  const char *sizes;       /* "batch=2 seq=5", for messages */
  bool has_cache, has_unnamed_size;
} mf_sample;

/* For a model that has been inferred, and that no other thread is reading. All of *out is in the arena. */
mf_status mf_sample_inputs(mf_arena *arena, const mf_model *model, const mf_sample_options *options,
                           mf_sample *out, mf_error *err);
