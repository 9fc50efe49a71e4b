/* Making up a graph that a rule's pattern should match. */
#pragma once

#include "rewrite/rule.h"

typedef struct {
  uint64_t seed;
  mf_type type;        /* of the values whose role does not decide it */
  bool is_large;       /* sizes up to 128, where they are otherwise up to 8 */
  bool has_open_sizes; /* the inputs name some sizes, and do not fix them */
} mf_instance_options;

/* Whether the pattern has only ops and numbers that integers can have too. */
bool mf_pattern_suits_integers(const mf_rule *rule);
/* Builds the pattern in an empty model, with a random choice of its alternatives, shapes, numbers and
 * attributes. Many choices give no valid graph: that is a failure, and the caller tries another seed. */
mf_status mf_make_instance(const mf_rule *rule, mf_instance_options options, mf_model *model, mf_error *err);
