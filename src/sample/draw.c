#include "sample/draw.h"

#include "base/random.h"
#include "sample/operand.h"

enum { LARGEST_SIZE = 3, SMALL_INTEGERS = 4, ROUND_NUMBERS = 10 };

/* Beyond it, arithmetic on a float near a threshold would overflow more often than tie. */
static const double LARGEST_TIE = 1e4;

static int64_t below(mf_sampler *sampler, int64_t count) { return mf_random_below(&sampler->random, count); }
static int64_t row_length(const mf_tensor *tensor) {
  return tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
}

static void set_float(const mf_tensor *tensor, mf_type type, int64_t at, double number) {
  if (tensor->type == MF_FLOAT64)
    ((double *)tensor->data)[at] = mf_round_to(type, number);
  else
    mf_tensor_set_float(tensor, at, number);
}

typedef struct {
  int64_t least, count;
} span;

/* The integers from 0 up that pick a row of each table; `otherwise` of them if no table has a known size. */
static span index_span(const mf_sampler *sampler, mf_role role, int64_t otherwise) {
  int64_t least = 0, end = INT64_MAX;
  MF_EACH (lookup, &role.lookups) {
    int64_t rows = sampler->rows_of(sampler->context, lookup);
    if (rows >= 0 && rows - lookup->offset < end) end = rows - lookup->offset;
    if (-lookup->offset > least) least = -lookup->offset;
  }
  return (span){least, end == INT64_MAX ? otherwise : end > least ? end - least : 1};
}

static double draw_tie(mf_sampler *sampler, bool is_integer) {
  static const double round_numbers[ROUND_NUMBERS] = {0, 0, 1, -1, 2, -2, 0.5, -0.5, 1.5, 2.5};
  int64_t choice = below(sampler, ROUND_NUMBERS + sampler->thresholds.count);
  double tie =
      choice < ROUND_NUMBERS ? round_numbers[choice] : sampler->thresholds.items[choice - ROUND_NUMBERS];
  return !(fabs(tie) <= (is_integer ? INT32_MAX : LARGEST_TIE)) ? 0 : is_integer ? trunc(tie) : tie;
}

/* ---- Masks ---- */

/* Sets 1 where a key is kept. Whole rows are hidden or kept often enough that either sense of a boolean mask
 * meets rows with no key. */
static void draw_flags(mf_sampler *sampler, const mf_tensor *tensor) {
  int64_t count = mf_tensor_count(tensor), row = row_length(tensor);
  int64_t hidden = count > row ? below(sampler, count / row) * row : 0;
  for (int64_t start = 0; start < count; start += row) {
    int64_t kind = count == row      ? sampler->style.lone_row
                   : start == hidden ? MF_ROW_HIDDEN
                                     : below(sampler, 6);
    for (int64_t i = start; i < start + row; i++)
      mf_tensor_set_int(tensor, i, kind == MF_ROW_KEPT || (kind != MF_ROW_HIDDEN && below(sampler, 2)));
  }
}

/* Rows take turns: whole, padded on the left, padded on the right. Each keeps at least one element. A lone
 * boolean is a switch, which is on and off in turn. */
static void draw_padding(const mf_sampler *sampler, mf_type type, const mf_tensor *tensor) {
  int64_t count = mf_tensor_count(tensor), length = row_length(tensor),
          padding = length > 1 ? (length + 2) / 3 : 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t kind = (i / length + sampler->turn) % 3, column = i % length;
    mf_tensor_set_int(tensor, i, kind == 1 ? column >= padding : kind == 0 || column < length - padding);
  }
  if (type == MF_BOOL && tensor->rank < 2 && count == 1) mf_tensor_set_int(tensor, 0, sampler->turn % 2 == 0);
}

bool mf_is_typically_mask(const mf_value *value, mf_role role) {
  const mf_facts *facts = &value->facts;
  if (facts->type == MF_BOOL) return true;
  if (role.feeds & (MF_FEEDS_INDEX | MF_FEEDS_SHAPE)) return false;
  if (!mf_type_is_integer(facts->type)) return role.feeds & MF_FEEDS_FLAGS;
  if (role.feeds & (MF_FEEDS_FLAGS | MF_FEEDS_MASK)) return true;
  /* 0 and 1 are the safest guess for a batch of integers that nothing explains. */
  return !(role.feeds & (MF_FEEDS_POSITION | MF_FEEDS_POSITIVE)) && facts->rank >= 2 &&
         !mf_dim_is_fixed(facts->dims[facts->rank - 1]);
}

/* ---- Floats ---- */

static double draw_number(mf_sampler *sampler, unsigned feeds, double reach) {
  double number;
  switch (sampler->style.kind) {
  case MF_DRAW_TIES: return draw_tie(sampler, false);
  case MF_DRAW_ZEROS: return 0;
  case MF_DRAW_POSITIVE: return fabs(reach * mf_random_signed(&sampler->random));
  case MF_DRAW_TYPICAL:
    number = mf_random_normal(&sampler->random);
    return feeds & MF_FEEDS_POSITIVE ? 1 + fabs(number) : sampler->style.magnitude * number;
  default: return sampler->style.offset + reach * mf_random_signed(&sampler->random);
  }
}

static void draw_floats(mf_sampler *sampler, mf_type type, unsigned feeds, const mf_tensor *tensor) {
  const mf_draw_style *style = &sampler->style;
  bool hides = style->mask != MF_MASK_BIAS, is_mask = hides && feeds & MF_FEEDS_MASK;
  double fill = style->mask == MF_MASK_LOWEST ? -mf_type_max(type) : -INFINITY;
  double reach = 2 * style->magnitude *
                 (style->kind == MF_DRAW_MIXED ? pow(100, mf_random_signed(&sampler->random)) : 1);
  reach = fmin(reach, mf_type_max(type));
  if (is_mask) draw_flags(sampler, tensor);
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--) {
    double number = !is_mask                          ? draw_number(sampler, feeds, reach)
                    : mf_tensor_float(tensor, i) != 0 ? 0
                                                      : fill;
    set_float(tensor, type, i, number);
  }
  const double specials[] = {NAN, INFINITY, -INFINITY};
  for (int64_t i = mf_tensor_count(tensor) - 1; hides && feeds & MF_FEEDS_NAN_TEST && i >= 0; i--)
    if (below(sampler, 2)) set_float(tensor, type, i, specials[below(sampler, MF_COUNT(specials))]);
}

/* ---- Integers ---- */

/* The largest size of a sampled integer. Sums and products of a few stay within its type. */
static int64_t integer_reach(const mf_sampler *sampler, mf_type type, mf_role role) {
  const mf_draw_style *style = &sampler->style;
  if (style->kind == MF_DRAW_ZEROS) return 0;
  double reach = style->kind == MF_DRAW_TIES ? 2 : fmax(8 * style->magnitude, 3);
  reach = fmin(reach, ldexp(1, (mf_type_bits(type) - 1) / 2));
  if (role.feeds & (MF_FEEDS_SHAPE | MF_FEEDS_DIVISOR)) reach = fmin(reach, LARGEST_SIZE);
  if (style->integer_limit) reach = fmin(reach, (double)style->integer_limit - 1);
  return (int64_t)fmin(reach, (double)index_span(sampler, role, INT64_MAX).count - 1);
}

static void draw_integers(mf_sampler *sampler, mf_type type, mf_role role, const mf_tensor *tensor) {
  const mf_draw_style *style = &sampler->style;
  bool is_natural = role.feeds & (MF_FEEDS_NATURAL | MF_FEEDS_SHAPE) || style->kind == MF_DRAW_POSITIVE ||
                    mf_wrap_to(type, -1) > 0 || type == MF_UINT64;
  bool is_free = !style->integer_limit &&
                 !(role.feeds & (MF_FEEDS_NATURAL | MF_FEEDS_SHAPE | MF_FEEDS_DIVISOR | MF_FEEDS_INDEX));
  bool ties = is_free && style->kind == MF_DRAW_TIES && role.feeds & MF_FEEDS_THRESHOLD;
  int64_t reach = integer_reach(sampler, type, role);
  for (int64_t i = mf_tensor_count(tensor) - 1; i >= 0; i--) {
    int64_t number = ties         ? (int64_t)draw_tie(sampler, true)
                     : is_natural ? below(sampler, reach + 1)
                                  : below(sampler, 2 * reach + 1) - reach;
    if (is_free && style->any_integer)
      number = (int64_t)mf_random_bits(&sampler->random) >> (below(sampler, 2) ? 0 : below(sampler, 64));
    mf_tensor_set_int(tensor, i, mf_wrap_to(type, !number && role.feeds & MF_FEEDS_DIVISOR ? 1 : number));
  }
}

/* Where roles conflict, the more demanding one wins. */
static int64_t typical_integer(mf_sampler *sampler, unsigned feeds, span rows, int64_t at,
                               const mf_tensor *tensor) {
  if (feeds & MF_FEEDS_KEY_COUNT) return sampler->total;
  if (feeds & MF_FEEDS_LAST_KEY) return sampler->total - 1;
  if (feeds & MF_FEEDS_SHAPE) return mf_tensor_count(tensor) == 1 ? 1 + sampler->turn % LARGEST_SIZE : 1;
  if (feeds & MF_FEEDS_INDEX) return rows.least + below(sampler, rows.count);
  if (feeds & MF_FEEDS_POSITION) return rows.least + (sampler->past + at % row_length(tensor)) % rows.count;
  return 1 + below(sampler, SMALL_INTEGERS);
}

static void draw_typical(mf_sampler *sampler, const mf_value *value, mf_role role, const mf_tensor *tensor) {
  mf_type type = value->facts.type;
  span rows = index_span(sampler, role, role.feeds & MF_FEEDS_INDEX ? 1 : INT64_MAX);
  if (mf_is_typically_mask(value, role))
    draw_padding(sampler, type, tensor);
  else if (mf_type_is_float(type) && !(role.feeds & (MF_FEEDS_INDEX | MF_FEEDS_SHAPE)))
    draw_floats(sampler, type, role.feeds, tensor);
  else
    for (int64_t i = 0, count = mf_tensor_count(tensor); i < count; i++)
      mf_tensor_set_int(tensor, i, typical_integer(sampler, role.feeds, rows, i, tensor));
}

void mf_draw(mf_sampler *sampler, const mf_value *value, mf_role role, const mf_tensor *tensor) {
  mf_type type = value->facts.type;
  if (mf_draw_operand(sampler, role.operand, tensor)) return;
  if (sampler->style.kind == MF_DRAW_TYPICAL)
    draw_typical(sampler, value, role, tensor);
  else if (mf_type_is_float(type))
    draw_floats(sampler, type, role.feeds, tensor);
  else if (type == MF_BOOL || role.feeds & MF_FEEDS_MASK)
    draw_flags(sampler, tensor);
  else
    draw_integers(sampler, type, role, tensor);
}
