#include "workbench/test/shapes.h"

#include "base/random.h"

#include <string.h>

int64_t mf_make_size(mf_shape_maker *maker) {
  static const int64_t small[] = {1, 2, 2, 3, 4, 4, 5, 6, 8}, large[] = {1, 2, 4, 8, 16, 32, 64, 128, 24};
  int pick = (int)mf_random_below(&maker->random, MF_COUNT(small));
  return maker->only_size ? maker->only_size : (maker->is_large ? large : small)[pick];
}

mf_made_shape mf_make_shape(mf_shape_maker *maker, int rank) {
  mf_made_shape shape = {.rank = rank};
  for (int axis = 0; axis < rank; axis++) shape.sizes[axis] = mf_make_size(maker);
  return shape;
}

int64_t mf_size_of_name(mf_shape_maker *maker, const char *name, int64_t otherwise) {
  const mf_dim *known = mf_named_size_find(&maker->named, name);
  if (known) return known->constant;
  (void)MF_PUSH(maker->arena, &maker->named, (mf_named_size){name, mf_dim_of(otherwise)});
  return otherwise;
}

/* The sizes of one notation's names, 0 where there is none yet. */
typedef struct {
  mf_shape_maker *maker;
  const mf_notation *notation;
  int64_t sizes[MF_NOTATION_NAMES];
} naming;

static int64_t name_size(naming *n, int name, int64_t otherwise) {
  const char *text = n->notation->names[name];
  if (!n->sizes[name])
    n->sizes[name] = strcmp(text, "_") == 0 ? otherwise : mf_size_of_name(n->maker, text, otherwise);
  return n->sizes[name];
}

/* The size of an axis. Its last open name makes up the difference to `wanted`, unless that is 0. */
static int64_t axis_size(naming *n, const mf_group *group, int64_t wanted) {
  int64_t size = !group->is_sum;
  int last_open = -1;
  for (int i = 0; i < group->count; i++)
    if (!n->sizes[group->names[i]]) last_open = i;
  for (int i = 0; i < group->count; i++) {
    if (i == last_open) continue;
    int64_t part = name_size(n, group->names[i], 2 + mf_random_below(&n->maker->random, 2));
    size = group->is_sum ? size + part : size * part;
  }
  if (last_open < 0) return size;
  int64_t rest = group->is_sum ? wanted - size : wanted % size ? 0 : wanted / size;
  int64_t part = name_size(n, group->names[last_open], rest > 0 ? rest : mf_make_size(n->maker));
  return group->is_sum ? size + part : size * part;
}

mf_made_shape mf_make_shape_for(mf_shape_maker *maker, const mf_notation *notation, const mf_side *aim,
                                mf_made_shape wanted) {
  naming n = {.maker = maker, .notation = notation};
  for (int name = 0; name < notation->name_count; name++) {
    const mf_dim *known = mf_named_size_find(&maker->named, notation->names[name]);
    n.sizes[name] = notation->numbers[name] > 0 ? notation->numbers[name] : known ? known->constant : 0;
  }
  /* The axes before a `...` line up with the front of the wanted shape, and all others with its end. */
  for (int i = 0; i < aim->count; i++) {
    int axis = i < aim->ellipsis && wanted.rank >= aim->count ? i : wanted.rank - aim->count + i;
    axis_size(&n, &aim->groups[i], wanted.is_firm && axis >= 0 ? wanted.sizes[axis] : 0);
  }
  const mf_side *side = &notation->from;
  mf_made_shape shape = {.is_firm = true};
  for (int i = 0; i <= side->count; i++) {
    for (int k = 0; i == side->ellipsis && k < wanted.rank - aim->count; k++)
      if (shape.rank + side->count - i < MF_MAX_RANK)
        shape.sizes[shape.rank++] = wanted.sizes[(aim->ellipsis > 0 ? aim->ellipsis : 0) + k];
    if (i == side->count) break;
    bool is_one = side->groups[i].optional && mf_random_below(&maker->random, 2);
    shape.sizes[shape.rank++] = is_one ? 1 : axis_size(&n, &side->groups[i], 0);
  }
  return shape;
}
