/* The two things that sample.c must know to make an input: its sizes, and what its elements stand for. */
#pragma once

#include "sample/sample.h"

typedef enum {
  MF_ROLE_DATA,
  MF_ROLE_POSITIVE, /* a root or a logarithm is taken of it */
  MF_ROLE_POSITION, /* counts along the sequence, after the cache */
  MF_ROLE_MASK,     /* 0 or 1 */
  MF_ROLE_INDEX,    /* picks rows of tables */
  MF_ROLE_SIZE,     /* a shape, a bound or a number of turns */
  MF_ROLE_LAST_KEY, /* the index of the last key */
  MF_ROLE_KEY_COUNT
} mf_role_kind;

/* The input plus `offset` indexes `rows` rows. */
typedef struct {
  mf_dim rows;
  int64_t offset;
} mf_table;

typedef struct {
  mf_role_kind kind;
  MF_VEC(mf_table) tables;
} mf_role;

/* One role for each input of the main graph, in the arena; NULL without memory. */
mf_role *mf_find_roles(mf_arena *arena, const mf_model *model);

typedef struct mf_input_sizes mf_input_sizes; /* a value for each symbol */

mf_status mf_choose_sizes(mf_arena *arena, const mf_model *model, const mf_role *roles,
                          const mf_sample_options *options, mf_input_sizes **out, mf_error *err);
/* -1 for a size that the inputs' sizes do not settle. */
int64_t mf_input_sizes_value(mf_input_sizes *sizing, mf_dim dim);
/* The length of the model's cache before and after a run; 0 where it has none. */
int64_t mf_input_sizes_past(mf_input_sizes *sizing);
int64_t mf_input_sizes_total(mf_input_sizes *sizing);
