/* Collecting hints: the equalities between the inputs' sizes that a model suggests but does not prove.
 *
 * An op points out two sizes that are most likely equal, such as `past + seq` and `past@values + seq`. If
 * they differ only in having one size of a name in the place of another, each such pair is a hint. */
#include "ops/infer/inference.h"

enum { MAX_SYMBOLS = 16 };

static bool share_name(const mf_symbol *a, const mf_symbol *b) {
  return a && b && a != b && a->namesake && a->namesake == b->namesake;
}

/* A size that meets a sum which holds another size of its name is misnamed: it is a mask's length that is
 * called `seq`, say, and meets `past + seq`. */
static void drop_wrong_name(mf_dim size, mf_dim sum) {
  const mf_symbol *symbol = mf_dim_symbol(size);
  bool holds_namesake = false;
  for (int i = 0; i < sum.poly->count; i++) {
    const mf_monomial *term = &sum.poly->terms[i];
    if (term->coefficient < 0) return;
    holds_namesake |= term->degree == 1 && share_name(symbol, term->symbols[0]);
  }
  if (holds_namesake && sum.poly->count > 1) mf_symbol_drop_name(symbol);
}

static void add_hint(mf_inference *run, mf_hint added) {
  mf_model *model = run->model;
  bool is_known = false;
  MF_EACH (hint, &model->hints)
    is_known |= mf_dim_equal(hint->size, added.size) && mf_dim_equal(hint->equals, added.equals) &&
                hint->is_by_name == added.is_by_name;
  if (!is_known && !MF_PUSH(&model->arena, &model->hints, added)) return;
  if (model->assumes_hints) mf_sizes_learn_equal(run->sizes, added.size, added.equals);
}

/* ---- Pairing sizes by their names ---- */

typedef struct {
  int count;
  const mf_symbol *items[MAX_SYMBOLS];
} symbol_set;

static bool has_symbol(const symbol_set *set, const mf_symbol *symbol) {
  for (int i = 0; i < set->count; i++)
    if (set->items[i] == symbol) return true;
  return false;
}

static void collect_named(symbol_set *set, mf_dim size) {
  for (int i = 0; size.poly && i < size.poly->count; i++)
    for (int k = 0; k < size.poly->terms[i].degree; k++) {
      const mf_symbol *symbol = size.poly->terms[i].symbols[k];
      collect_named(set, symbol->left);
      collect_named(set, symbol->right);
      if (symbol->namesake && set->count < MAX_SYMBOLS && !has_symbol(set, symbol))
        set->items[set->count++] = symbol;
    }
}

/* The one size of the symbol's name that `set` has and `other` lacks; NULL if there are more, or none. */
static const mf_symbol *only_namesake(const mf_symbol *symbol, const symbol_set *set,
                                      const symbol_set *other) {
  const mf_symbol *found = NULL;
  for (int i = 0; i < set->count; i++) {
    if (!share_name(symbol, set->items[i]) || has_symbol(other, set->items[i])) continue;
    if (found) return NULL;
    found = set->items[i];
  }
  return found;
}

/* An arbitrary value, which is the same for the sizes of one name. */
static int64_t value_by_name(void *context, const mf_symbol *symbol) {
  (void)context;
  int64_t id = symbol->namesake ? symbol->namesake->id : symbol->id;
  return 2 + id * id % 1009;
}

static void pair_by_name(mf_inference *run, mf_dim a, mf_dim b) {
  int64_t x, y;
  if (!mf_dim_evaluate(a, value_by_name, NULL, &x) || !mf_dim_evaluate(b, value_by_name, NULL, &y) || x != y)
    return;
  symbol_set left = {0}, right = {0};
  collect_named(&left, a);
  collect_named(&right, b);
  for (int i = 0; i < left.count; i++) {
    const mf_symbol *symbol = left.items[i];
    const mf_symbol *partner = has_symbol(&right, symbol) ? NULL : only_namesake(symbol, &right, &left);
    if (partner && only_namesake(partner, &left, &right))
      add_hint(run, (mf_hint){mf_dim_of_symbol(run->sizes, symbol), mf_dim_of_symbol(run->sizes, partner),
                              .is_by_name = true});
  }
}

/* ---- What shape rules call ---- */

static const mf_symbol *as_broadcast(mf_dim size) {
  const mf_symbol *symbol = mf_dim_symbol(size);
  return symbol && symbol->kind == MF_SYMBOL_BROADCAST ? symbol : NULL;
}

/* To meet a broadcast is to meet each of its operands. */
static void meet(mf_inference *run, mf_dim a, mf_dim b) {
  if (!a.poly || !b.poly || mf_dim_equal(a, b)) return;
  const mf_symbol *broadcast = as_broadcast(a) ? as_broadcast(a) : as_broadcast(b);
  if (broadcast) {
    mf_dim other = as_broadcast(a) ? b : a;
    meet(run, broadcast->left, other);
    meet(run, broadcast->right, other);
    return;
  }
  drop_wrong_name(a, b);
  drop_wrong_name(b, a);
  pair_by_name(run, a, b);
}

void mf_hint_if_named_alike(const mf_shape_call *call, mf_dim a, mf_dim b) {
  if (call->assume) meet(call->inference, mf_dim_resolve(call->sizes, a), mf_dim_resolve(call->sizes, b));
}

static bool is_input_size(mf_dim size) { return mf_dim_symbol(size) && mf_dim_symbol(size)->is_input; }

void mf_hint_equal(const mf_shape_call *call, mf_dim a, mf_dim b) {
  if (!call->assume) return;
  a = mf_dim_resolve(call->sizes, a);
  b = mf_dim_resolve(call->sizes, b);
  mf_hint hint = {.size = mf_dim_is_fixed(a) ? b : a, .equals = mf_dim_is_fixed(a) ? a : b};
  bool can_be_guarded =
      is_input_size(hint.size) &&
      (is_input_size(hint.equals) || (mf_dim_is_fixed(hint.equals) && hint.equals.constant > 0));
  /* A branch may not be taken when the sizes differ, so there it takes the names' word too. */
  bool is_sure_to_run = !mf_sizes_now(call->sizes).frozen;
  if (can_be_guarded && is_sure_to_run && !mf_dim_equal(a, b))
    add_hint(call->inference, hint);
  else
    mf_hint_if_named_alike(call, a, b);
}

/* ---- The list ---- */

/* Later ops may have proved a hint, or shown that one of its sizes is something else, such as a sum. */
static bool is_open(mf_sizes *sizes, mf_hint hint) {
  mf_dim a = mf_dim_resolve(sizes, hint.size), b = mf_dim_resolve(sizes, hint.equals);
  return mf_dim_symbol(a) && (mf_dim_symbol(b) || mf_dim_is_fixed(hint.equals)) &&
         mf_dim_same(sizes, a, b) == MF_UNKNOWN &&
         (!hint.is_by_name || share_name(mf_dim_symbol(hint.size), mf_dim_symbol(hint.equals)));
}

void mf_keep_open_hints(mf_model *model) {
  int kept = 0;
  MF_EACH (hint, &model->hints)
    if (is_open(model->sizes, *hint)) model->hints.items[kept++] = *hint;
  model->hints.count = kept;
}

bool mf_hints_hold(const mf_model *model) {
  MF_EACH (hint, &model->hints)
    if (!mf_dim_equal(mf_dim_resolve(model->sizes, hint->size), mf_dim_resolve(model->sizes, hint->equals)))
      return false;
  return true;
}

bool mf_learn_hints(mf_model *model) {
  mf_sizes_mark before = mf_sizes_now(model->sizes);
  MF_EACH (hint, &model->hints) mf_sizes_learn_equal(model->sizes, hint->size, hint->equals);
  return mf_sizes_now(model->sizes).lessons > before.lessons;
}
