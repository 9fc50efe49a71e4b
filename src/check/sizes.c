#include "check/sizes.h"

#include "check/relations.h"

#include <math.h>
#include <stdlib.h>

enum {
  SMALLEST_SHRUNK = 3, /* at 2, too much is symmetric: a normalized pair is always 1 and -1 */
  DISTINCT_SIZES = 4,
  ALIGNMENT = 8,
  LOOSE_SIZE = 16,                 /* what an opaque axis shrinks to: room for a window to slide */
  MULTIPLICATIONS_PER_ELEMENT = 8, /* in cost */
  LONGEST_STRIDED = 1 << 24,
  INVALID = -1
};

static const mf_extent *extent_at(const mf_sizing *s, int index) { return mf_extent_of(&s->extents, index); }

/* ---- Variables ---- */

static mf_size_variable *variable_of(const mf_sizing *s, mf_size_variable like) {
  MF_EACH (variable, &s->variables)
    if (variable->symbol == like.symbol && variable->extent == like.extent && variable->fixed == like.fixed)
      return variable;
  return NULL;
}

static void add_variable(mf_sizing *s, mf_size_variable variable) {
  if (!variable_of(s, variable)) (void)MF_PUSH(s->extents.arena, &s->variables, variable);
}

static void add_symbols(mf_sizing *s, mf_dim dim);

static void add_symbol(mf_sizing *s, const mf_symbol *symbol) {
  if (symbol->kind == MF_SYMBOL_FREE) {
    add_variable(s, (mf_size_variable){.symbol = symbol});
    return;
  }
  MF_EACH (known, &s->derived)
    if (*known == symbol) return;
  add_symbols(s, symbol->left);
  add_symbols(s, symbol->right);
  (void)MF_PUSH(s->extents.arena, &s->derived, symbol);
}

static void add_symbols(mf_sizing *s, mf_dim dim) {
  MF_EACH_SYMBOL (symbol, dim) add_symbol(s, symbol);
}

/* The fixed number in a leaf that can shrink: all of 4096, and as much of `seq + 4095` or `32*batch`. */
static int64_t fixed_part(mf_dim dim) {
  bool multiple = dim.poly && dim.poly->count == 1 && !dim.constant;
  int64_t part = multiple ? dim.poly->terms[0].coefficient : dim.constant;
  return part > SMALLEST_SHRUNK ? part : 0;
}

/* The free variable that is the whole of an extent, or NULL. */
static mf_size_variable *lone_variable(const mf_sizing *s, int index) {
  const mf_extent *e = extent_at(s, index);
  if (e->terms.count) return NULL;
  if (mf_dim_is_unknown(e->dim)) return variable_of(s, (mf_size_variable){.extent = e->same_as});
  const mf_symbol *symbol = mf_dim_symbol(e->dim);
  return symbol ? variable_of(s, (mf_size_variable){.symbol = symbol}) : NULL;
}

static int by_fixed_size(const void *a, const void *b) {
  int64_t left = ((const mf_size_variable *)a)->fixed, right = ((const mf_size_variable *)b)->fixed;
  return (left > right) - (left < right);
}

/* The operands of a broadcast that lies outside the region must fit each other all the same. */
static void add_broadcasts(mf_sizing *s) {
  mf_extents *x = &s->extents;
  MF_EACH (symbol, &s->derived) {
    if ((*symbol)->kind != MF_SYMBOL_BROADCAST) continue;
    int left = mf_extent_add(x, (*symbol)->left), right = mf_extent_add(x, (*symbol)->right);
    (void)MF_PUSH(x->arena, &x->agreements, (mf_agreement){left, right, true});
  }
}

static void add_if_strided(mf_sizing *s, mf_dim dim) {
  MF_EACH (known, &s->strided)
    if (mf_dim_equal(*known, dim)) return;
  bool has_quotient = false;
  MF_EACH_SYMBOL (symbol, dim) has_quotient |= symbol->kind == MF_SYMBOL_QUOTIENT;
  if (has_quotient) (void)MF_PUSH(s->extents.arena, &s->strided, dim);
}

bool mf_sizing_init(mf_arena *arena, const mf_region *region, mf_sizing *out) {
  *out = (mf_sizing){0};
  mf_extents *x = &out->extents;
  if (!mf_extents_build(arena, region, x)) return false;
  for (int i = 0; i < x->all.count; i++) {
    if (mf_extent_is_leaf(x, i) && mf_dim_is_unknown(x->all.items[i].dim))
      add_variable(out, (mf_size_variable){.extent = i});
    add_symbols(out, x->all.items[i].dim);
  }
  MF_EACH (slot, &region->slots)
    for (int64_t i = 0; slot->source == MF_SLOT_SIZES && i < mf_facts_count(&slot->value->facts); i++)
      add_symbols(out, slot->value->facts.elements[i]);
  add_broadcasts(out);
  out->free_count = out->variables.count;
  for (int i = 0; i < x->all.count; i++) {
    if (!mf_extent_is_leaf(x, i)) continue;
    mf_size_variable *lone = lone_variable(out, i);
    if (lone) lone->can_be_empty |= x->all.items[i].can_be_empty;
    if (lone) lone->is_summed |= x->all.items[i].is_summed;
    add_if_strided(out, x->all.items[i].dim);
    if (fixed_part(x->all.items[i].dim))
      add_variable(out, (mf_size_variable){.fixed = fixed_part(x->all.items[i].dim)});
  }
  if (out->variables.count > out->free_count)
    qsort(out->variables.items + out->free_count, (size_t)(out->variables.count - out->free_count),
          sizeof(mf_size_variable), by_fixed_size);
  out->kept = MF_NEW(arena, bool, x->all.count);
  out->sizes = MF_NEW(arena, int64_t, x->all.count);
  return !arena->failed;
}

/* ---- Shrinking ---- */

/* Leaves an extent, and those that it is made of, at the model's size. False if they were so already. */
static bool keep(mf_sizing *s, int index) {
  const mf_extent *e = extent_at(s, index);
  bool changed = !s->kept[e->same_as];
  s->kept[e->same_as] = true;
  MF_EACH (term, &e->terms) changed |= keep(s, *term);
  return changed;
}

/* Scaling takes n = q * unit + r, with a small r of either sign, to q * 8 + r. So sums and differences of
 * sizes and positions stay what they were: 4095 + 1 is 4096 as 7 + 1 is 8. */
static int64_t aligned(int64_t n) { return (n + ALIGNMENT / 2) / ALIGNMENT * ALIGNMENT; }
static bool is_scaled(int64_t n) { return n > 2 * LOOSE_SIZE && n < INT32_MAX; }

static int64_t scaled(const mf_sizing *s, int64_t n) {
  if (n < 0 && n > INT32_MIN) return -scaled(s, -n);
  return s->unit && is_scaled(n) ? aligned(n) / s->unit * ALIGNMENT + n - aligned(n) : n;
}

/* Lowers the unit until it divides the aligned part of n too. */
static void fit_unit(int64_t *unit, int64_t n) {
  if (n < 0 && n > INT32_MIN) n = -n;
  if (is_scaled(n)) *unit = mf_gcd(*unit, aligned(n));
}

/* Whether a number is the size of an axis that stays as it is, and so must stay too. */
static bool is_unscalable(const mf_sizing *s, mf_dim number) {
  MF_EACH (e, &s->extents.all)
    if (e->hold == MF_HOLD_FIXED && mf_dim_equal(e->dim, number)) return true;
  return false;
}

static int64_t common_unit(const mf_sizing *s) {
  const mf_region *region = s->extents.region;
  int64_t unit = 0;
  MF_EACH (e, &s->extents.all)
    if (e->hold == MF_HOLD_RIGID && mf_extent_is_leaf(&s->extents, (int)(e - s->extents.all.items)))
      fit_unit(&unit, e->dim.constant);
  MF_EACH (step, &region->steps)
    for (int i = 0; i < step->read_count; i++) {
      if (step->reads[i] == MF_NO_SLOT || i == mf_sizing_input(step->node)) continue;
      const mf_facts *facts = mf_slot_facts(region, step->reads[i]);
      for (int64_t k = 0; facts->elements && k < mf_facts_count(facts); k++)
        if (!is_unscalable(s, facts->elements[k])) fit_unit(&unit, facts->elements[k].constant);
    }
  return unit;
}

void mf_sizing_shrink(mf_sizing *s, mf_shrinking shrinking) {
  s->shrinking = shrinking;
  s->unit = shrinking.scaled ? common_unit(s) : 0;
  for (int i = 0; i < s->extents.all.count; i++) s->kept[i] = false;
  for (int i = 0; i < s->extents.all.count; i++) {
    const mf_extent *e = &s->extents.all.items[i];
    int64_t size = fixed_part(e->dim);
    if (e->same_as != i) continue;
    bool small =
        size <= (e->hold >= MF_HOLD_OPAQUE ? shrinking.opaque_upto : 0) || size <= shrinking.all_upto;
    bool held = e->hold >= (shrinking.scaled ? MF_HOLD_FIXED : shrinking.held);
    if (held || i == shrinking.extent || (size && (small || size == shrinking.size))) keep(s, i);
    if ((e->weights && e->weights <= shrinking.weights_upto) || (shrinking.summed && e->is_summed))
      keep(s, i);
  }
}

/* What n, the fixed part of an extent that is not kept, becomes. */
static int64_t shrunk(const mf_sizing *s, const mf_extent *e, int64_t n) {
  if (e->hold == MF_HOLD_RIGID || (s->shrinking.scaled && e->hold >= MF_HOLD_MENTIONED)) return scaled(s, n);
  int64_t size = variable_of(s, (mf_size_variable){.fixed = n})->size;
  if (e->hold == MF_HOLD_OPAQUE && size < LOOSE_SIZE)
    size = LOOSE_SIZE + size % 2 * ALIGNMENT + n % ALIGNMENT;
  return size < n ? size : n;
}

/* ---- Sizes ---- */

static int64_t symbol_size(void *context, const mf_symbol *symbol) {
  const mf_size_variable *variable = variable_of(context, (mf_size_variable){.symbol = symbol});
  return variable ? variable->size : INVALID;
}

static bool evaluate(const mf_sizing *s, mf_dim dim, int64_t *out) {
  *out = dim.constant;
  return !dim.poly || mf_dim_evaluate(dim, symbol_size, (void *)s, out);
}

static int64_t size_of(const mf_sizing *s, int index) {
  const mf_extent *e = extent_at(s, index);
  int64_t size = !e->is_sum;
  MF_EACH (term, &e->terms) {
    int64_t other = size_of(s, *term);
    if (other < 0 ||
        (e->is_sum ? __builtin_add_overflow(size, other, &size) : __builtin_mul_overflow(size, other, &size)))
      return INVALID;
  }
  if (e->terms.count) return size;
  if (e->same_as && e->same_as == s->shrinking.tile.extent) return s->shrinking.tile.size;
  if (mf_dim_is_unknown(e->dim)) return lone_variable(s, index)->size;
  if (!evaluate(s, e->dim, &size)) return INVALID;
  int64_t part = s->kept[e->same_as] ? 0 : fixed_part(e->dim);
  if (part) size = e->dim.constant ? size - part + shrunk(s, e, part) : size / part * shrunk(s, e, part);
  return size < 0 ? INVALID : size;
}

/* By how much two extents that must agree differ. */
static int64_t gap(const mf_sizing *s, const mf_agreement *agreement) {
  int64_t a = size_of(s, agreement->a), b = size_of(s, agreement->b);
  return agreement->or_one && (a == 1 || b == 1) ? 0 : a - b;
}

/* Sets one variable so that two extents agree, if they depend on it linearly. */
static bool solve_for(mf_sizing *s, mf_size_variable *variable, const mf_agreement *agreement) {
  if (!variable) return false;
  mf_agreement exact = {.a = agreement->a, .b = agreement->b};
  int64_t before = variable->size, here = gap(s, &exact), slope;
  variable->size++;
  if (!__builtin_sub_overflow(gap(s, &exact), here, &slope) && slope) {
    variable->size = before - here / slope;
    if (variable->size > 0 && !gap(s, &exact)) return true;
  }
  variable->size = before;
  return false;
}

/* Makes two extents agree by changing a variable, or else by giving both the model's sizes. */
static bool reconcile(mf_sizing *s, const mf_agreement *agreement) {
  /* Later variables follow earlier ones, so that two agreements do not undo each other. */
  mf_size_variable *a = lone_variable(s, agreement->a), *b = lone_variable(s, agreement->b);
  if (solve_for(s, !a || (b && b > a) ? b : a, agreement)) return true;
  for (int i = s->free_count - 1; i >= 0; i--)
    if (solve_for(s, &s->variables.items[i], agreement)) return true;
  return keep(s, agreement->a) + keep(s, agreement->b) > 0;
}

/* Whether the strided axes are at least `wanted` long. Only those that grow with `variable` count: a
 * remainder has quotients too, but stays small. */
static bool are_strided_long_enough(mf_sizing *s, mf_size_variable *variable, int64_t wanted) {
  int64_t usual = variable->size, here, far;
  MF_EACH (dim, &s->strided) {
    if (!evaluate(s, *dim, &here) || here >= wanted) continue;
    variable->size = LONGEST_STRIDED;
    bool grows = evaluate(s, *dim, &far) && far > here + LOOSE_SIZE;
    variable->size = usual;
    if (grows) return false;
  }
  return true;
}

/* Whether the symbol occurs inside a quotient. `is_operand`: the size itself lies inside one. */
static bool is_in_quotient(mf_dim dim, const mf_symbol *symbol, bool is_operand) {
  MF_EACH_SYMBOL (own, dim) {
    bool is_inside = is_operand || own->kind == MF_SYMBOL_QUOTIENT;
    if (own == symbol
            ? is_operand
            : is_in_quotient(own->left, symbol, is_inside) || is_in_quotient(own->right, symbol, is_inside))
      return true;
  }
  return false;
}

/* A remainder of a sum has quotients of two variables too, but stays small. */
static bool grows_with_both(mf_sizing *s, mf_dim dim, mf_size_variable *sides[2]) {
  int64_t usual[] = {sides[0]->size, sides[1]->size}, far;
  sides[0]->size = sides[1]->size = LONGEST_STRIDED;
  bool grows = evaluate(s, dim, &far) && far > LOOSE_SIZE;
  for (int i = 0; i < 2; i++) sides[i]->size = usual[i];
  return grows;
}

/* An image's height times its width stays 0 while only one of them grows, so they first grow together. */
static void fill_strided_areas(mf_sizing *s) {
  enum { MOST_DOUBLINGS = 12, MOST_TERMS = 3 /* of (h - 1) * (w - 1) */ };
  MF_EACH (strided, &s->strided) {
    mf_dim dim = *strided;
    if (dim.poly->count > MOST_TERMS) continue;
    mf_size_variable *sides[2];
    int count = 0;
    MF_EACH (variable, &s->variables)
      if (variable->symbol && is_in_quotient(dim, variable->symbol, false) && count++ < 2)
        sides[count - 1] = variable;
    int64_t area;
    if (count != 2 || !grows_with_both(s, dim, sides)) continue;
    for (int n = 0; n < MOST_DOUBLINGS && evaluate(s, dim, &area) && area < 1; n++) {
      sides[0]->size *= 2;
      sides[1]->size *= 2;
    }
  }
}

/* Lengthens each free variable until the axes behind its strides are as long as it was meant to be itself.
 * One that is an axis too grows only as far as it must. */
static void outgrow_strides(mf_sizing *s) {
  for (mf_size_variable *variable = s->variables.items; variable < s->variables.items + s->free_count;
       variable++) {
    int64_t wanted = variable->size, low = variable->size, high = LONGEST_STRIDED;
    for (int i = 0; i < s->extents.all.count; i++)
      if (mf_extent_is_leaf(&s->extents, i) && lone_variable(s, i) == variable) wanted = mf_min(wanted, 1);
    if (!wanted || are_strided_long_enough(s, variable, wanted)) continue;
    while (high - low > 1) {
      variable->size = mf_min(2 * low, low + (high - low) / 2);
      *(are_strided_long_enough(s, variable, wanted) ? &high : &low) = variable->size;
    }
    variable->size = high;
  }
}

static void set_variables(mf_sizing *s, mf_size_pattern pattern) {
  int64_t next = SMALLEST_SHRUNK;
  for (int i = 0; i < s->variables.count; i++) {
    mf_size_variable *variable = &s->variables.items[i];
    if (i < s->free_count) {
      int last = s->free_count > 2 ? s->free_count - 1 : 2;
      variable->size = pattern.first + pattern.step * ((pattern.other ? last - i : i) % (DISTINCT_SIZES + 1));
    } else {
      bool keeps_alignment = s->shrinking.aligned && variable->fixed % ALIGNMENT == 0;
      variable->size = keeps_alignment ? ALIGNMENT << pattern.other : next + pattern.other;
      next += next + 1 < SMALLEST_SHRUNK + DISTINCT_SIZES;
    }
  }
  for (int i = 0; i < s->variables.count && i < MF_MOST_CHOSEN; i++)
    if (pattern.chosen >> i & 1)
      s->variables.items[i].size =
          s->variables.items[i].fixed ? mf_min(pattern.size, s->variables.items[i].fixed) : pattern.size;
  if (!s->strided.count) return;
  fill_strided_areas(s);
  outgrow_strides(s);
}

bool mf_sizing_choose(mf_sizing *s, mf_size_pattern pattern) {
  const mf_extents *x = &s->extents;
  set_variables(s, pattern);
  bool settled = false;
  for (int round = 0; !settled; round++) {
    if (round > x->agreements.count + x->identities.count) return false;
    settled = true;
    MF_EACH (identity, &x->identities)
      if (gap(s, identity) && keep(s, identity->a) + keep(s, identity->b) > 0) settled = false;
    MF_EACH (agreement, &x->agreements) {
      if (!gap(s, agreement)) continue;
      if (!reconcile(s, agreement)) return false;
      settled = false;
    }
  }
  for (int i = 0; i < x->all.count; i++) s->sizes[i] = x->all.items[i].same_as == i ? size_of(s, i) : 0;
  for (int slot = 0; slot < x->region->slots.count; slot++) {
    if (x->region->slots.items[slot].source == MF_SLOT_COMPUTED) continue;
    for (int axis = 0; axis < mf_slot_facts(x->region, slot)->rank; axis++)
      if (mf_sizing_axis(s, slot, axis) == INVALID) return false;
  }
  return true;
}

/* ---- Asking ---- */

bool mf_sizing_element(const mf_sizing *s, mf_dim element, int64_t *out) {
  if (!evaluate(s, element, out)) return false;
  if (s->unit && !is_unscalable(s, element)) *out += scaled(s, element.constant) - element.constant;
  return true;
}

bool mf_sizing_is_whole(const mf_sizing *s, int index) {
  const mf_extent *e = extent_at(s, index);
  return mf_dim_is(e->dim, s->sizes[e->same_as]);
}

int64_t mf_sizing_origin(const mf_sizing *s, int index, int64_t position) {
  const mf_extent *e = extent_at(s, index);
  int64_t origin = 0, inner = s->sizes[e->same_as];
  if (e->same_as && e->same_as == s->shrinking.tile.extent) return s->shrinking.tile.start + position;
  if (!e->terms.count || mf_sizing_is_whole(s, index)) return position;
  MF_EACH (term, &e->terms) {
    const mf_extent *part = extent_at(s, *term);
    int64_t size = s->sizes[part->same_as];
    if (!mf_dim_is_fixed(part->dim)) return position;
    if (e->is_sum) {
      if (position < size) return origin + mf_sizing_origin(s, *term, position);
      origin += part->dim.constant;
      position -= size;
    } else {
      inner /= size;
      origin = origin * part->dim.constant + mf_sizing_origin(s, *term, position / inner % size);
    }
  }
  return origin;
}

static double count_of(const mf_sizing *s, int slot) {
  double count = 1;
  for (int axis = 0; slot != MF_NO_SLOT && axis < mf_slot_facts(s->extents.region, slot)->rank; axis++)
    count *= fabs((double)mf_sizing_axis(s, slot, axis));
  return count;
}

/* Exact for a matrix product, and near enough for its kin. */
static double multiplications(const mf_sizing *s, const mf_region_step *step) {
  if (step->read_count < 2 || step->reads[1] == MF_NO_SLOT || !mf_node_is_heavy(step->node)) return 0;
  double results = count_of(s, step->writes[0]);
  int rank = mf_slot_facts(s->extents.region, step->reads[1])->rank;
  if (mf_node_kind(step->node) == MF_KIND_ATTENTION && rank > 1)
    return 2 * results * (double)mf_sizing_axis(s, step->reads[1], rank - 2);
  return sqrt(count_of(s, step->reads[0]) * count_of(s, step->reads[1]) * results);
}

double mf_sizing_work(const mf_sizing *s) {
  const mf_region *region = s->extents.region;
  double work = 0;
  for (int slot = 0; slot < region->slots.count; slot++) work += count_of(s, slot);
  MF_EACH (step, &region->steps) work += multiplications(s, step) / MULTIPLICATIONS_PER_ELEMENT;
  return work;
}

bool mf_sizing_is_possible(const mf_sizing *s) {
  return mf_sizes_allow(s->extents.region->sizes, symbol_size, (void *)s);
}

bool mf_sizing_has_empty(const mf_sizing *s) {
  for (int i = 0; i < s->extents.all.count; i++)
    if (mf_extent_is_leaf(&s->extents, i) && !s->sizes[i] && !mf_dim_is_fixed(s->extents.all.items[i].dim))
      return true;
  return false;
}

bool mf_sizing_is_shrunk(const mf_sizing *s) {
  for (int i = 0; i < s->extents.all.count; i++) {
    const mf_extent *e = &s->extents.all.items[i];
    int64_t part = fixed_part(e->dim);
    if (i && i == s->shrinking.tile.extent) return true;
    if (mf_extent_is_leaf(&s->extents, i) && part && !s->kept[i] && shrunk(s, e, part) < part) return true;
  }
  return false;
}
