/* The search, for the files that carry it out. What is left to match is a list of goals on the C stack, so
 * undoing a choice is a return. Each function that takes a goal returns true to end the search. */
#pragma once

#include "rewrite/match/match.h"

/* "This term must match this value, and then the next goal must be met." */
typedef struct mf_goal mf_goal;
struct mf_goal {
  const mf_term *term;
  mf_value *value;
  const mf_goal *next;
  const mf_term *choice; /* the alternatives of which `term` is one, for a miss to list; or NULL */
  const mf_facts *as;    /* for a view term: the shape that the value is taken to have; or NULL */
};

typedef struct {
  int trail, sizes, nodes, results, open, steps, passed_chains;
} mf_checkpoint;

static inline mf_checkpoint mf_match_save(const mf_match *m) {
  return (mf_checkpoint){m->trail.count, m->sizes.count, m->nodes.count,  m->results.count,
                         m->open.count,  m->steps,       m->passed_chains};
}

static inline void mf_match_restore(mf_match *m, mf_checkpoint to) {
  while (m->trail.count > to.trail) m->bound[m->trail.items[--m->trail.count]] = (mf_binding){0};
  m->sizes.count = to.sizes;
  m->nodes.count = to.nodes;
  m->results.count = to.results;
  m->open.count = to.open;
  m->steps = to.steps;
  m->passed_chains = to.passed_chains;
}

/* Meets the goals, then finds the further results, then offers the match. A failure undoes its bindings. */
bool mf_match_solve(mf_match *m, const mf_goal *g);

/* Goes on after a goal was met. Misses are ranked by how many were. */
static inline bool mf_match_advance(mf_match *m, const mf_goal *next) {
  m->steps++;
  return mf_match_solve(m, next);
}

/* Records that the value is not what the term asks for, and returns false. */
bool mf_match_mismatch(mf_match *m, const mf_goal *g, int nearness);

bool mf_match_view(mf_match *m, const mf_goal *g);
bool mf_match_join(mf_match *m, const mf_goal *g);
bool mf_match_repeated(mf_match *m, const mf_goal *g);
bool mf_match_elementwise(mf_match *m, const mf_goal *g);
