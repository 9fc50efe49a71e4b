/* Conditions on a value's elements that a rule assumes and the user grants. Samples are drawn within them,
 * and a model records in its metadata those that it was rewritten under. */
#pragma once

#include "ir/graph.h"

/* Rows run along the last axis. */
typedef enum {
  MF_ASSUMED_ONES,            /* all are 1, or true */
  MF_ASSUMED_ONES_THEN_ZEROS, /* in each row, with at least one 1 */
  MF_ASSUMED_CONSECUTIVE,     /* each row counts up by 1, from 0 or more */
  MF_ASSUMED_RANGE            /* all lie from `least` to `most` */
} mf_assumed_form;
/* How rules and metadata spell the forms before MF_ASSUMED_RANGE. The list ends with NULL. */
extern const char *const mf_assumed_form_names[];

typedef struct {
  const char *name; /* by which the user grants it */
  const mf_value *value;
  mf_assumed_form form;
  double least, most; /* infinite where there is no bound */
} mf_assumption;
typedef MF_VEC(mf_assumption) mf_assumptions;

/* The names that may be granted whichever rules run. The list ends with NULL. */
extern const char *const mf_standard_assumptions[];
/* Whether granting `granted` grants `wanted`: they are equal, or the first is a special case of the second.
 */
bool mf_assumption_implies(const char *granted, const char *wanted);
/* Notes it in the metadata of the value's model, under "moonfuse.assume.NAME". False without memory. */
bool mf_assumption_record(const mf_assumption *assumption);
/* Adds the assumptions that `recorded` makes about values named like the inputs of `model`. */
void mf_assumptions_read(mf_arena *arena, const mf_model *recorded, const mf_model *model,
                         mf_assumptions *out);
/* Changes a row-major tensor of samples so that it meets the assumption. */
void mf_assumption_impose(const mf_assumption *assumption, const mf_tensor *tensor, uint64_t *random);
