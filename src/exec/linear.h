/* A step of the linear scheduler: the products of one input with packed weights, and the regions around them.
 *
 * Its inputs are that one and each product's addend, and its outputs those of the products. The ports of its
 * regions follow. An input that the step makes itself is NULL, and so is a product that only they read. */
#pragma once

#include "exec/plan.h"

/* A region that runs inside the step. */
typedef struct {
  mf_step *step;
  int first_input, first_output; /* among the ports of the whole */
  int *products;                 /* for each of its inputs, the product that gives it, or -1 */
} mf_member;

enum { MF_MOST_FOLLOWERS = MF_MATMUL_MOST_PARTS };

/* The step's state. */
typedef struct {
  mf_member leader;                       /* makes the left operand, row by row; it may have no step */
  int left;                               /* which of its outputs that is */
  mf_member followers[MF_MOST_FOLLOWERS]; /* take the results, tile by tile */
  int follower_count;
} mf_members;

extern const mf_scheduler mf_linear_scheduler;
