/* The notation of shapes, "b (h g) s? ...", and of views, "b s (h d) -> b h s d". */
#pragma once

#include "ir/graph.h"

enum { MF_NOTATION_NAMES = 24, MF_NAME_BYTES = 32 };

/* One axis: the product of `count` names, or their sum. `1` has none. */
typedef struct {
  int count;
  unsigned char names[MF_MAX_RANK];
  bool optional; /* `s?` */
  bool is_sum;   /* `(front + rest)`; a view keeps one of these, and is a slice */
} mf_group;

typedef struct {
  int count;
  mf_group groups[MF_MAX_RANK];
  int ellipsis; /* `...` stands before this group; -1 if there is none */
} mf_side;

typedef struct {
  int name_count;
  char names[MF_NOTATION_NAMES][MF_NAME_BYTES]; /* "_" is anonymous, and a number names its own size */
  int64_t numbers[MF_NOTATION_NAMES];           /* that number, or -1 */
  bool is_view;
  bool slices;      /* its left side has a sum */
  unsigned repeats; /* the names that are only on the right, as bits */
  mf_side from, to; /* a shape has only `from` */
} mf_notation;

mf_status mf_notation_parse(const char *text, mf_notation *out, mf_error *err);

/* For a view that only repeats along one name, such as "b h t -> b (h g) t": that name. Otherwise -1. */
int mf_notation_lone_repeat(const mf_notation *notation);

/* The number that a side starts with, as in "2 ... n"; 0 if it starts with none. */
int64_t mf_notation_parts(const mf_notation *notation, const mf_side *side);
bool mf_side_has_name(const mf_side *side, int name);
/* The shape of `count` such tensors, stacked along a new first axis. `dims` has room for one more axis. */
mf_facts mf_facts_stacked(const mf_facts *part, int64_t count, mf_dim *dims);

/* The sizes that a match has named so far. To forget the latest, lower `count`. */
typedef struct {
  const char *name;
  mf_dim size;
} mf_named_size;
typedef MF_VEC(mf_named_size) mf_named_sizes;
const mf_dim *mf_named_size_find(const mf_named_sizes *named, const char *name);

/* A notation applied to tensors: `...` is spelt out as further names, and names get their sizes. */
typedef struct {
  const mf_notation *notation;
  mf_sizes *sizes;
  int ellipsis_rank;
  mf_dim size[MF_NOTATION_NAMES + MF_MAX_RANK];
  bool known[MF_NOTATION_NAMES + MF_MAX_RANK];
} mf_fit;

/* Starts from the sizes named so far. False if the notation's left side cannot have this rank. */
bool mf_fit_start(mf_fit *fit, const mf_notation *notation, mf_sizes *sizes, const mf_named_sizes *named,
                  int rank);
/* The rank of a side, and the names of one of its axes, with `...` spelt out. */
int mf_fit_rank(const mf_fit *fit, const mf_side *side);
mf_group mf_fit_axis(const mf_fit *fit, const mf_side *side, int axis);
/* A factor of an axis: the axis is (outer, count, inner). */
typedef struct {
  int axis;
  mf_dim count, inner;
} mf_axis_factor;
/* Where a name stands on a side that has it, once the names have their sizes. */
mf_axis_factor mf_fit_factor(const mf_fit *fit, const mf_side *side, int name);
/* Works out what it can from the shapes on each side; either may be NULL. MF_UNKNOWN: nothing is amiss, but
 * some axis has names that are still open. With `settle`, an open `s?` takes the size that it meets. */
mf_answer mf_fit_solve(mf_fit *fit, const mf_facts *from, const mf_facts *to, bool settle);
/* Adds the names that the fit has worked out. False without memory. */
bool mf_fit_export(const mf_fit *fit, mf_arena *arena, mf_named_sizes *named);
