/* The one sampler: it fills a tensor with elements that suit its role, for the checker, `verify` and `bench`.
 */
#pragma once

#include "sample/roles.h"

typedef enum {
  MF_DRAW_SIGNED,
  MF_DRAW_POSITIVE, /* within the domain of logarithms and roots */
  MF_DRAW_MIXED,    /* each tensor has a magnitude of its own */
  MF_DRAW_TIES,     /* a few round numbers and the given thresholds, so that comparisons tie */
  MF_DRAW_ZEROS,
  /* What users feed a model: padded masks, positions that count on from the cache, valid indices. */
  MF_DRAW_TYPICAL
} mf_draw_kind;

/* What a floating-point mask holds where it hides a key. */
typedef enum { MF_MASK_BIAS, MF_MASK_INFINITY, MF_MASK_LOWEST } mf_mask_fill;

/* What a mask of a single row is to do with it. One of several rows always hides some row whole. */
typedef enum { MF_ROW_MIXED, MF_ROW_HIDDEN, MF_ROW_KEPT } mf_lone_row;

typedef struct {
  mf_draw_kind kind;
  double magnitude,
      offset; /* floats lie within twice the magnitude of the offset, or are normal if typical */
  mf_mask_fill mask;
  mf_lone_row lone_row;
  bool any_integer;      /* integers cover their types' whole range */
  int64_t integer_limit; /* integers are below this in size; 0 for no limit */
} mf_draw_style;

typedef struct {
  mf_draw_style style;
  uint64_t random;
  /* The size of a lookup's axis in this sample; negative if that is not known. */
  int64_t (*rows_of)(const void *context, const mf_lookup *lookup);
  const void *context;
  MF_VEC(double) thresholds; /* for MF_DRAW_TIES */
  /* For MF_DRAW_TYPICAL: the length of the model's cache before and after the run, and a number that varies
   * the padding. */
  int64_t past, total, turn;
} mf_sampler;

/* Whether MF_DRAW_TYPICAL fills the value with 0 and 1. */
bool mf_is_typically_mask(const mf_value *value, mf_role role);
/* Fills a row-major tensor, which has the value's type or its wide form. */
void mf_draw(mf_sampler *sampler, const mf_value *value, mf_role role, const mf_tensor *tensor);
