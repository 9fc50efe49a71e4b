#include "check/relations.h"

#include "check/mentions.h"
#include "ops/core/axes.h"

#include <string.h>

enum { NONE = -1, MOST_FACTORS = 48 };

typedef struct {
  int count;
  int items[MOST_FACTORS];
} factors;

/* Products and sums wait until all equal axes are merged. */
typedef struct {
  mf_extent_list left, right;
  bool assumed; /* the original needs it, so it holds */
} equation;

typedef struct {
  mf_extents *x;
  MF_VEC(equation) products, sums; /* a sum has the whole alone on its left */
  bool assumed;                    /* the step at hand is the original's */
} finder;

static mf_dim dim_of(const mf_extents *x, int index) { return mf_extent_of(x, index)->dim; }
static int rank_of(const mf_extents *x, int slot) {
  return slot == MF_NO_SLOT ? -1 : mf_slot_facts(x->region, slot)->rank;
}

static mf_extent_list list_of(mf_extents *x, const int *items, int count) {
  int *copy = mf_arena_copy(x->arena, items, (size_t)count, sizeof *items);
  return copy ? (mf_extent_list){copy, count, count} : (mf_extent_list){0};
}

static void merge(mf_extents *x, int a, int b) {
  mf_extent *kept = mf_extent_of(x, a < b ? a : b), *merged = mf_extent_of(x, a < b ? b : a);
  if (mf_dim_is_unknown(kept->dim)) kept->dim = merged->dim;
  if (kept->hold < merged->hold) kept->hold = merged->hold;
  kept->can_be_empty |= merged->can_be_empty;
  merged->same_as = kept->same_as;
}

/* An op needs the two to be equal or, where it broadcasts, one to be 1. */
static void tie(finder *f, int a, int b, bool or_one) {
  mf_dim left = dim_of(f->x, a), right = dim_of(f->x, b);
  bool unknown = mf_dim_is_unknown(left) || mf_dim_is_unknown(right);
  if (or_one && (mf_dim_is(left, 1) || mf_dim_is(right, 1))) return;
  if (mf_dim_equal(left, right) || unknown)
    merge(f->x, a, b);
  else if (f->assumed)
    (void)MF_PUSH(f->x->arena, &f->x->agreements, (mf_agreement){a, b, or_one});
}

/* ---- Products ---- */

static bool divide(const mf_extents *x, int whole, int part, mf_dim *quotient) {
  mf_dim a = dim_of(x, whole), b = dim_of(x, part);
  return !mf_dim_is(a, 0) && !mf_dim_is(b, 0) && mf_dim_divide(x->region->sizes, a, b, quotient);
}

static void add_product(finder *f, const int *left, int left_count, const int *right, int right_count) {
  (void)MF_PUSH(f->x->arena, &f->products,
                (equation){list_of(f->x, left, left_count), list_of(f->x, right, right_count), f->assumed});
}

/* `whole` is `part` and one more factor, which comes first or last. */
static bool add_multiple(finder *f, int whole, int part, bool part_first) {
  mf_dim rest;
  if (!divide(f->x, whole, part, &rest)) return false;
  int other = mf_extent_add(f->x, rest);
  add_product(f, &whole, 1, part_first ? (int[]){part, other} : (int[]){other, part}, 2);
  return true;
}

static void flatten(const mf_extents *x, const mf_extent_list *list, factors *out) {
  MF_EACH (index, list) {
    const mf_extent *e = mf_extent_of(x, *index);
    if (e->terms.count)
      flatten(x, &e->terms, out);
    else if (!mf_dim_is(e->dim, 1) && out->count < MOST_FACTORS)
      out->items[out->count++] = e->same_as;
  }
}

static void drop(factors *list, int at) {
  memmove(&list->items[at], &list->items[at + 1], (size_t)(--list->count - at) * sizeof *list->items);
}

static void cancel_common(factors *left, factors *right) {
  for (int i = left->count - 1; i >= 0; i--)
    for (int j = right->count - 1; j >= 0; j--)
      if (left->items[i] == right->items[j]) {
        drop(left, i);
        drop(right, j);
        break;
      }
}

/* Makes `whole` the product of `part` and a new extent, if that divides it. */
static bool split(mf_extents *x, int whole, int part, bool part_first) {
  mf_dim rest;
  if (!divide(x, whole, part, &rest)) return false;
  int other = mf_extent_add(x, rest);
  if (x->arena->failed) return false;
  mf_extent_of(x, whole)->terms = list_of(x, part_first ? (int[]){part, other} : (int[]){other, part}, 2);
  return true;
}

static bool merge_if_equal(mf_extents *x, int a, int b) {
  if (!mf_dim_equal(dim_of(x, a), dim_of(x, b))) return false;
  merge(x, a, b);
  return true;
}

static bool pair_off(mf_extents *x, int a, int b, bool outermost) {
  return merge_if_equal(x, a, b) || split(x, a, b, outermost) || split(x, b, a, outermost);
}

/* Merges or splits one factor so that the two sides come closer, from either end if it can. */
static bool refine(mf_extents *x, const factors *left, const factors *right) {
  if (!left->count || !right->count) return false;
  if (pair_off(x, left->items[0], right->items[0], true) ||
      pair_off(x, left->items[left->count - 1], right->items[right->count - 1], false))
    return true;
  for (int i = 0; i < left->count; i++)
    for (int j = 0; j < right->count; j++)
      if (merge_if_equal(x, left->items[i], right->items[j])) return true;
  return false;
}

static int held_product(mf_extents *x, const factors *list) {
  mf_dim dim = mf_dim_of(1);
  for (int i = 0; i < list->count; i++) {
    mf_extent_hold(x, list->items[i], MF_HOLD_RIGID);
    dim = mf_dim_mul(x->region->sizes, dim, dim_of(x, list->items[i]));
  }
  int product = mf_extent_add(x, dim);
  if (!x->arena->failed) mf_extent_of(x, product)->terms = list_of(x, list->items, list->count);
  return product;
}

/* Splits and merges factors until both sides have the same ones. What does not pair off keeps its size. */
static void solve_product(mf_extents *x, const equation *e) {
  factors left, right;
  int rounds = 0;
  do {
    left.count = right.count = 0;
    flatten(x, &e->left, &left);
    flatten(x, &e->right, &right);
    cancel_common(&left, &right);
  } while (rounds++ < MOST_FACTORS && refine(x, &left, &right));
  if (!left.count && !right.count) return;
  mf_agreement rest = {.a = held_product(x, &left), .b = held_product(x, &right)};
  if (e->assumed) (void)MF_PUSH(x->arena, &x->agreements, rest);
}

/* ---- Sums ---- */

static bool contains(const mf_extents *x, int outer, int inner) {
  if (mf_extent_of(x, outer) == mf_extent_of(x, inner)) return true;
  MF_EACH (term, &mf_extent_of(x, outer)->terms)
    if (contains(x, *term, inner)) return true;
  return false;
}

static void solve_sum(mf_extents *x, const equation *e) {
  int whole = e->left.items[0];
  mf_dim total = mf_dim_of(0);
  bool circular = false;
  MF_EACH (part, &e->right) {
    total = mf_dim_add(x->region->sizes, total, dim_of(x, *part));
    circular |= contains(x, *part, whole);
    mf_extent_of(x, *part)->can_be_empty |= e->right.count > 1;
  }
  bool proved = mf_dim_equal(total, dim_of(x, whole)) || mf_dim_is_unknown(dim_of(x, whole));
  int sum = proved && !circular && !mf_extent_of(x, whole)->terms.count ? whole : mf_extent_add(x, total);
  if (x->arena->failed) return;
  mf_extent_of(x, sum)->dim = total;
  mf_extent_of(x, sum)->terms = e->right;
  mf_extent_of(x, sum)->is_sum = true;
  if (sum != whole && proved) (void)MF_PUSH(x->arena, &x->identities, (mf_agreement){.a = whole, .b = sum});
  if (!proved && e->assumed) (void)MF_PUSH(x->arena, &x->agreements, (mf_agreement){.a = whole, .b = sum});
}

/* ---- Steps ---- */

static bool relate_view(finder *f, const mf_region_step *step) {
  mf_extents *x = f->x;
  const mf_node *node = step->node;
  if (!mf_node_has_flag(node, MF_OP_VIEW) || mf_node_kind(node) == MF_KIND_TRANSPOSE) return false;
  int in_rank = rank_of(x, step->reads[0]), out_rank = rank_of(x, step->writes[0]);
  if (in_rank < 0 || out_rank < 0) return false;
  int in[MF_MAX_RANK], out[MF_MAX_RANK];
  for (int axis = 0; axis < in_rank; axis++) in[axis] = mf_extent_at(x, step->reads[0], axis);
  for (int axis = 0; axis < out_rank; axis++) out[axis] = mf_extent_at(x, step->writes[0], axis);
  if (mf_node_kind(node) == MF_KIND_EXPAND)
    for (int back = 1; back <= in_rank && back <= out_rank; back++)
      tie(f, in[in_rank - back], out[out_rank - back], true);
  else if (mf_node_kind(node) == MF_KIND_TILE)
    for (int axis = 0; axis < in_rank && axis < out_rank; axis++) add_multiple(f, out[axis], in[axis], false);
  else
    add_product(f, in, in_rank, out, out_rank);
  return true;
}

/* How firmly a step holds the axes that its map leaves out. */
static mf_hold hold_of_step(const mf_region *region, const mf_region_step *step) {
  const mf_node *node = step->node;
  if (mf_node_kind(node) == MF_KIND_FILL) return MF_HOLD_NONE;
  if (!node->op) return MF_HOLD_OPAQUE;
  if (mf_op_spells_positions(node->op)) return MF_HOLD_RIGID;
  for (int i = 1; i < node->input_count; i++)
    if (step->reads[i] != MF_NO_SLOT && mf_type_is_integer(mf_slot_facts(region, step->reads[i])->type) &&
        region->slots.items[step->reads[i]].source != MF_SLOT_INPUT)
      return MF_HOLD_RIGID;
  return MF_HOLD_OPAQUE;
}

typedef struct {
  int extent;
  mf_axis axis;
} mapped_axis;
typedef MF_VEC(mapped_axis) mapped_axes;

/* What to make of the axes that a step's map leaves out. */
typedef struct {
  mf_hold hold;
  int head_size; /* the extent, where an attribute splits the last axis into heads; or NONE */
} unmapped_axes;

static int64_t head_count(const mf_node *node) {
  MF_EACH (attr, &node->attrs)
    if (attr->kind == MF_ATTR_INT &&
        (strcmp(attr->name, "num_heads") == 0 || strcmp(attr->name, "q_num_heads") == 0 ||
         strcmp(attr->name, "head_count") == 0))
      return attr->i;
  return 0;
}

/* The attribute fixes the number of heads, but their size can shrink. */
static int add_head_size(mf_extents *x, const mf_region_step *step) {
  int64_t heads = head_count(step->node);
  if (heads <= 0 || rank_of(x, step->writes[0]) != 3) return NONE;
  mf_dim hidden = dim_of(x, mf_extent_at(x, step->writes[0], 2));
  return mf_dim_is_fixed(hidden) && hidden.constant > heads
             ? mf_extent_add(x, mf_dim_of(hidden.constant / heads))
             : NONE;
}

static bool add_heads(finder *f, int hidden, int head_size) {
  if (head_size == NONE || !add_multiple(f, hidden, head_size, false)) return false;
  mf_extent_hold(f->x, f->x->all.count - 1, MF_HOLD_RIGID);
  return true;
}

static void list_axes(finder *f, int slot, const mf_axis *map, unmapped_axes unmapped, mapped_axes *out) {
  mf_extents *x = f->x;
  for (int axis = 0, rank = rank_of(x, slot); axis < rank; axis++) {
    int index = mf_extent_at(x, slot, axis);
    if (map && map[axis].label != MF_AXIS_NONE)
      (void)MF_PUSH(x->arena, out, (mapped_axis){index, map[axis]});
    else if (axis < rank - 1 || !add_heads(f, index, unmapped.head_size))
      mf_extent_hold(x, index, unmapped.hold);
  }
}

/* Attention's keys and values are parts of one length twice over, and come side by side. */
static void pair_up(finder *f, mf_extent_list *parts) {
  parts->count /= 2;
  for (int i = 0; i < parts->count; i++) {
    const int *pair = &parts->items[(size_t)2 * i];
    tie(f, pair[0], pair[1], false);
    parts->items[i] = pair[0];
  }
}

static void relate_label(finder *f, const mf_node *node, const mapped_axes *axes, int label) {
  mf_extents *x = f->x;
  int whole = NONE;
  mf_extent_list parts = {0};
  MF_EACH (a, axes) {
    if (a->axis.label != label) continue;
    if (a->axis.role == MF_AXIS_SAME && whole == NONE) whole = a->extent;
    if (a->axis.role == MF_AXIS_PART) (void)MF_PUSH(x->arena, &parts, a->extent);
  }
  if (node->op->kind == MF_KIND_ATTENTION) pair_up(f, &parts);
  if (parts.count == 1 && whole == NONE) whole = parts.items[0];
  if (parts.count == 1) tie(f, whole, parts.items[0], false);
  if (parts.count > 1) {
    mf_dim total = mf_dim_of(0);
    MF_EACH (part, &parts) total = mf_dim_add(x->region->sizes, total, dim_of(x, *part));
    if (whole == NONE) whole = mf_extent_add(x, total);
    (void)MF_PUSH(x->arena, &f->sums, (equation){list_of(x, &whole, 1), parts, f->assumed});
  }
  MF_EACH (a, axes) {
    if (a->axis.label != label || a->axis.role == MF_AXIS_PART) continue;
    if (whole == NONE && !mf_dim_is(dim_of(x, a->extent), 1)) whole = a->extent;
    if (whole == NONE) continue;
    if (a->axis.role != MF_AXIS_GROUPED || !add_multiple(f, whole, a->extent, true))
      tie(f, whole, a->extent, a->axis.role != MF_AXIS_SAME);
  }
}

/* Grouped axes of one size, such as the heads of keys and values, stay of one size. */
static void merge_groups(mf_extents *x, const mapped_axes *axes) {
  MF_EACH (a, axes)
    for (const mapped_axis *b = axes->items; a->axis.role == MF_AXIS_GROUPED && b < a; b++)
      if (b->axis.role == MF_AXIS_GROUPED && b->axis.label == a->axis.label)
        merge_if_equal(x, a->extent, b->extent);
}

/* Where an input lists the sizes of a Split's parts, they can be rewritten, so the axis is a sum. */
static void label_split(const mf_extents *x, const mf_region_step *step, mf_axis_map *map) {
  const mf_node *node = step->node;
  if (mf_sizing_input(node) < 0 || !mf_slot_facts(x->region, step->reads[1])->elements) return;
  for (int i = 0; i < node->output_count; i++)
    if (step->writes[i] == MF_NO_SLOT) return;
  int axis = mf_node_axis(node, rank_of(x, step->reads[0]));
  int label = map->label_count++;
  map->inputs[0][axis] = (mf_axis){label, MF_AXIS_SAME};
  for (int i = 0; i < node->output_count; i++) map->outputs[i][axis] = (mf_axis){label, MF_AXIS_PART};
}

static void list_port(mf_extents *x, const mf_graph *body, const mf_value *port, int slot,
                      mf_extent_list *out) {
  for (int axis = 0; axis < rank_of(x, slot); axis++) {
    int index = mf_extent_at(x, slot, axis);
    bool alike = port->facts.rank == rank_of(x, slot);
    mf_extent_hold(x, index, alike ? mf_hold_in_body(body, port, axis) : MF_HOLD_OPAQUE);
    (void)MF_PUSH(x->arena, out, index);
  }
}

/* A function has no axis map, so axes of one size are taken for one axis. */
static bool relate_call(mf_extents *x, const mf_region_step *step) {
  const mf_node *node = step->node;
  if (!node->function) return false;
  const mf_graph *body = node->function->body;
  mf_extent_list axes = {0};
  for (int i = 0; i < node->input_count && i < body->inputs.count; i++)
    list_port(x, body, body->inputs.items[i], step->reads[i], &axes);
  for (int i = 0; i < node->output_count && i < body->outputs.count; i++)
    list_port(x, body, body->outputs.items[i]->value, step->writes[i], &axes);
  MF_EACH (a, &axes)
    for (const int *b = axes.items; b < a; b++) merge_if_equal(x, *a, *b);
  return true;
}

static void relate_step(finder *f, const mf_region_step *step) {
  mf_extents *x = f->x;
  const mf_node *node = step->node;
  if (relate_view(f, step) || relate_call(x, step)) return;
  mf_axis_map map;
  bool mapped = node->op && mf_node_axes(node, &map);
  if (mapped && mf_node_kind(node) == MF_KIND_SPLIT) label_split(x, step, &map);
  unmapped_axes unmapped = {hold_of_step(x->region, step), add_head_size(x, step)};
  mapped_axes axes = {0};
  for (int i = 0; i < node->output_count; i++) {
    bool covered = mapped && map.output_ranks[i] == rank_of(x, step->writes[i]);
    list_axes(f, step->writes[i], covered ? map.outputs[i] : NULL, unmapped, &axes);
  }
  for (int i = 0; i < step->read_count; i++)
    list_axes(f, step->reads[i], mapped && i < node->input_count ? map.inputs[i] : NULL, unmapped, &axes);
  merge_groups(x, &axes);
  for (int label = 0; mapped && label < map.label_count; label++) relate_label(f, node, &axes, label);
}

/* A rigid sum scales with all its parts, and a rigid product with its largest factor alone. */
static void pass_rigidity_down(mf_extents *x, int index) {
  const mf_extent *whole = mf_extent_of(x, index);
  const int *largest = whole->terms.items;
  MF_EACH (term, &whole->terms)
    if (dim_of(x, *term).constant > dim_of(x, *largest).constant) largest = term;
  MF_EACH (term, &whole->terms) {
    mf_extent_hold(x, *term, whole->is_sum || term == largest ? whole->hold : MF_HOLD_FIXED);
    pass_rigidity_down(x, *term);
  }
}

static void mark_summed(mf_extents *x, int index, bool in_weights) {
  mf_extent *summed = mf_extent_of(x, index);
  summed->is_summed = true;
  summed->is_summed_in_weights |= in_weights;
  MF_EACH (term, &summed->terms) mark_summed(x, *term, in_weights);
}

/* An axis that a step reads and does not write is reduced, unless the step only rearranges elements. */
static void find_summed(mf_extents *x, const mf_region_step *step) {
  if (mf_node_has_flag(step->node, MF_OP_MOVES | MF_OP_POINTWISE | MF_OP_READS_SHAPE)) return;
  for (int i = 0; i < step->read_count; i++)
    for (int axis = 0; axis < rank_of(x, step->reads[i]); axis++) {
      int read = mf_extent_at(x, step->reads[i], axis);
      bool is_written = false;
      for (int other = 0; other < rank_of(x, step->writes[0]); other++)
        is_written |= contains(x, read, mf_extent_at(x, step->writes[0], other));
      if (!is_written) mark_summed(x, read, mf_step_computes_weights(x->region, step));
    }
}

bool mf_extents_build(mf_arena *arena, const mf_region *region, mf_extents *out) {
  *out =
      (mf_extents){.arena = arena, .region = region, .first_axis = MF_NEW(arena, int, region->slots.count)};
  mf_extent_add(out, mf_dim_of(1));
  for (int slot = 0; slot < region->slots.count && !arena->failed; slot++) {
    const mf_facts *facts = mf_slot_facts(region, slot);
    out->first_axis[slot] = out->all.count;
    for (int axis = 0; axis < facts->rank; axis++) mf_extent_add(out, facts->dims[axis]);
  }
  if (arena->failed) return false;

  finder f = {.x = out};
  for (int i = 0; i < region->steps.count; i++) {
    f.assumed = i < region->original_steps;
    relate_step(&f, &region->steps.items[i]);
  }
  MF_EACH (pair, &region->pairs)
    for (int axis = 0; axis < rank_of(out, pair->old) && axis < rank_of(out, pair->with); axis++)
      merge_if_equal(out, mf_extent_at(out, pair->old, axis), mf_extent_at(out, pair->with, axis));
  for (int i = 0; i < f.products.count && !arena->failed; i++) solve_product(out, &f.products.items[i]);
  for (int i = 0; i < f.sums.count && !arena->failed; i++) solve_sum(out, &f.sums.items[i]);
  if (arena->failed) return false;
  MF_EACH (step, &region->steps) find_summed(out, step);
  mf_extents_hold_mentioned(out);
  for (int i = 0; i < out->all.count; i++)
    if (out->all.items[i].same_as == i && out->all.items[i].hold >= MF_HOLD_RIGID) pass_rigidity_down(out, i);
  return !arena->failed;
}
