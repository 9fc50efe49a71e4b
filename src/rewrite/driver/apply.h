/* What becomes of a match: conditions, replacement, check and commit. */
#pragma once

#include "rewrite/build/build.h"
#include "rewrite/driver/driver.h"
#include "rewrite/driver/reliance.h"

typedef enum { MF_DECLINED, MF_APPLIED, MF_WAS_REJECTED, MF_WAS_UNCHECKED } mf_fate;

typedef struct {
  mf_build_cache *cache;
  mf_reliance *reliance;
  const mf_driver_options *options;
  const char *author; /* the rule's name, in memory that lasts as long as the model */
  bool is_dry;        /* stop after the conditions, as if applied */

  /* These are in the match's scratch arena. */
  const char *why; /* of a rejected or unchecked rewrite; of an applied one, what its check could not reach */
  const char *not_granted; /* the assumption for want of which it was declined, or NULL */
  const char *unbuilt;     /* why the replacement of a user's rule could not be built, or NULL */
  int unbuilt_line;
  bool is_misfit; /* it was rejected for its validity, type or shape, and not for its numbers */
  bool was_checked;
  mf_nodes touched; /* of an applied one: the new nodes, and those whose inputs changed */
} mf_application;

/* A match that is declined is reported as a miss, and the search may go on. A failure is in match->status. */
mf_fate mf_match_apply(mf_match *match, mf_application *application);
