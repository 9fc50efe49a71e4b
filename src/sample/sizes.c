/* Chooses the sizes of a model's inputs. Inference has made one symbol of the sizes that must be equal; here
 * the sizes that are only meant to be equal are tied too, such as a mask's length and that of the keys. */
#include "sample/sizes.h"

#include "ir/dim_learn.h"
#include "moonfuse/support.h"
#include "ops/core/op.h"
#include "sample/operand.h"

#include <string.h>

/* The first is usually the batch, and three rows hold each kind of padding. */
static const int64_t distinct_sizes[] = {3, 5, 7, 4, 6, 2, 8, 9};
enum { LARGEST_MULTIPLE = 64, LONGER = 3 };

typedef struct {
  const mf_symbol *symbol;  /* NULL: no value mentions it */
  const mf_symbol *same_as; /* an older symbol that stands for this one too, or NULL */
  bool on_input, on_data;   /* on any input; on one that is no mask */
  bool leads;               /* an input's first axis */
  bool is_cache, is_appended;
  bool tied, given, visiting;
  mf_dim tie;       /* if `tied`, the size that it follows */
  int64_t multiple; /* of what it must be, for the divisions in the graph to be exact */
  int64_t value;
} symbol_info;

struct mf_input_sizes {
  mf_arena *arena;
  MF_VEC(symbol_info) symbols; /* by id */
  mf_dim past, total;
  bool unsettled; /* the last evaluation met a symbol that has no value */
};

static symbol_info *info_of(mf_input_sizes *sizing, const mf_symbol *symbol) {
  symbol_info *info = &sizing->symbols.items[symbol->id];
  return info->same_as ? info_of(sizing, info->same_as) : info;
}

/* The free symbol that is the whole size, or NULL. */
static symbol_info *lone_symbol(mf_input_sizes *sizing, mf_dim dim) {
  const mf_symbol *symbol = mf_dim_symbol(dim);
  return symbol && symbol->kind == MF_SYMBOL_FREE ? info_of(sizing, symbol) : NULL;
}

static bool mentions(mf_input_sizes *sizing, mf_dim dim, const symbol_info *info) {
  MF_EACH_SYMBOL (symbol, dim)
    if (info_of(sizing, symbol) == info) return true;
  return false;
}

/* ---- Learning from the graph ---- */

static void need_multiple(symbol_info *info, int64_t multiple) {
  int64_t common = info->multiple / mf_gcd(info->multiple, multiple) * multiple;
  if (common <= LARGEST_MULTIPLE) info->multiple = common;
}

static void note_symbols(mf_input_sizes *sizing, mf_dim dim, int64_t multiple) {
  MF_EACH_SYMBOL (symbol, dim) {
    while (sizing->symbols.count <= symbol->id)
      if (!MF_PUSH(sizing->arena, &sizing->symbols, (symbol_info){.multiple = 1})) return;
    symbol_info *info = info_of(sizing, symbol);
    info->symbol = symbol;
    need_multiple(info, multiple);
  }
}

/* A symbol's operands are older than it is, so one pass from the newest reaches all. */
static void note_operands(mf_input_sizes *sizing) {
  for (int id = sizing->symbols.count - 1; id >= 0; id--) {
    symbol_info info = sizing->symbols.items[id];
    if (!info.symbol || info.symbol->kind == MF_SYMBOL_FREE) continue;
    mf_dim right = info.symbol->right;
    bool divides = info.symbol->kind == MF_SYMBOL_QUOTIENT && mf_dim_is_fixed(right) && right.constant > 0 &&
                   right.constant <= LARGEST_MULTIPLE;
    note_symbols(sizing, info.symbol->left, info.multiple * (divides ? right.constant : 1));
    note_symbols(sizing, right, info.multiple);
  }
}

static bool is_mask(const mf_roles *roles, const mf_value *input) {
  return !input->initializer && mf_is_typically_mask(input, mf_role_of(roles, input));
}

static void note_input(mf_input_sizes *sizing, const mf_facts *facts, bool of_mask) {
  for (int axis = 0; axis < facts->rank; axis++)
    MF_EACH_SYMBOL (symbol, facts->dims[axis]) {
      symbol_info *info = info_of(sizing, symbol);
      info->on_input = true;
      info->on_data |= !of_mask;
      info->leads |= axis == 0 && facts->rank > 1;
    }
}

/* A cache is an input's size that a node extends to `total`. */
static void note_cache(mf_input_sizes *sizing, mf_dim past, mf_dim total) {
  symbol_info *cache = lone_symbol(sizing, past);
  if (!cache || !cache->on_input || cache->is_appended || lone_symbol(sizing, total) ||
      !mentions(sizing, total, cache))
    return;
  cache->is_cache = true;
  MF_EACH_SYMBOL (symbol, total) info_of(sizing, symbol)->is_appended = !info_of(sizing, symbol)->is_cache;
  if (sizing->total.poly) return;
  sizing->past = past;
  sizing->total = total;
}

/* The past is Concat's first input. Attention ops take it after the new keys, and have it again as an output.
 */
static void find_caches(mf_input_sizes *sizing, const mf_node *node) {
  bool concat = mf_node_kind(node) == MF_KIND_CONCAT;
  const mf_value *present = node->output_count ? node->outputs[node->output_count - 1] : NULL;
  if (!present || (!concat && node->output_count < 2)) return;
  for (int i = concat ? 0 : node->input_count - 1; i >= 0; i--) {
    const mf_value *past = node->inputs[i].value;
    for (int axis = 0; past && past->facts.rank == present->facts.rank && axis < past->facts.rank; axis++)
      note_cache(sizing, past->facts.dims[axis], present->facts.dims[axis]);
  }
  /* An op that is told where the keys end may have a present as long as its past, so its shape does not tell.
   */
  if (mf_op_input_with(node->op, MF_INPUT_LAST_KEY) < 0) return;
  const mf_value *query = mf_node_input(node, 0),
                 *past = mf_node_input(node, mf_op_input_with(node->op, MF_INPUT_PAST));
  if (past && past->facts.rank == 4 && query->facts.rank == 3)
    note_cache(sizing, past->facts.dims[2],
               mf_dim_add(node->graph->model->sizes, past->facts.dims[2], query->facts.dims[1]));
}

static void merge(symbol_info *a, symbol_info *b) {
  if (!a || !b || a == b) return;
  symbol_info *kept = a < b ? a : b, *merged = a < b ? b : a;
  kept->on_data |= merged->on_data;
  kept->leads |= merged->leads;
  kept->is_cache |= merged->is_cache;
  kept->is_appended |= merged->is_appended;
  need_multiple(kept, merged->multiple);
  *merged = (symbol_info){merged->symbol, .same_as = kept->symbol};
}

static void merge_hints(mf_input_sizes *sizing, const mf_model *model) {
  MF_EACH (hint, &model->hints) {
    symbol_info *info = lone_symbol(sizing, mf_dim_resolve(model->sizes, hint->size));
    merge(info, lone_symbol(sizing, mf_dim_resolve(model->sizes, hint->equals)));
    if (!info || !mf_dim_is_fixed(hint->equals)) continue;
    info->tie = hint->equals;
    info->tied = true;
  }
}

/* Exporters give the new tokens' name to a cache, and to the length of a mask that covers both. */
static bool is_likely_misnamed(const symbol_info *info, const symbol_info *namesake, bool is_last_axis) {
  return (info->is_cache && namesake->is_appended) || (info->is_appended && namesake->is_cache) ||
         (is_last_axis && !info->on_data && (namesake->is_appended || namesake->is_cache));
}

static void merge_namesakes(mf_input_sizes *sizing, const mf_values *inputs) {
  MF_EACH (input, inputs) {
    const mf_facts *facts = &(*input)->facts;
    for (int axis = 0; axis < facts->rank; axis++) {
      symbol_info *info = lone_symbol(sizing, facts->dims[axis]);
      const mf_symbol *name = info ? mf_dim_symbol(facts->dims[axis])->namesake : NULL;
      MF_EACH (other, &sizing->symbols) {
        if (!name || !other->symbol || other->symbol->namesake != name) continue;
        symbol_info *first = info_of(sizing, other->symbol);
        if (first->on_input && !is_likely_misnamed(info, first, axis == facts->rank - 1)) merge(info, first);
        break;
      }
    }
  }
}

static bool tie(mf_input_sizes *sizing, symbol_info *info, mf_dim to) {
  if (!info || !info->on_input || info->tied || info->is_cache || mf_dim_is(to, 1) ||
      mentions(sizing, to, info))
    return false;
  info->tie = to;
  return info->tied = true;
}

/* Sizes that are broadcast together are equal, or one is 1, which would show less. */
static void tie_broadcasts(mf_input_sizes *sizing) {
  MF_EACH (info, &sizing->symbols) {
    const mf_symbol *symbol = info->symbol;
    if (!symbol || symbol->kind != MF_SYMBOL_BROADCAST) continue;
    symbol_info *left = lone_symbol(sizing, symbol->left), *right = lone_symbol(sizing, symbol->right);
    if (left && left == right) continue;
    if (left && !left->on_data && tie(sizing, left, symbol->right)) continue;
    if (!tie(sizing, right, symbol->left)) tie(sizing, left, symbol->right);
  }
}

/* A length that only masks have covers all keys: the cache and what is appended, or else the sequence. */
static void tie_masks(mf_input_sizes *sizing, const mf_values *inputs, const mf_roles *roles) {
  mf_dim keys = sizing->total;
  for (int i = 0; i < inputs->count && !keys.poly; i++)
    if (!is_mask(roles, inputs->items[i]) && inputs->items[i]->facts.rank >= 2)
      keys = inputs->items[i]->facts.dims[1];
  for (int i = 0; i < inputs->count && keys.poly; i++) {
    const mf_facts *facts = &inputs->items[i]->facts;
    symbol_info *length = facts->rank >= 2 ? lone_symbol(sizing, facts->dims[facts->rank - 1]) : NULL;
    if (length && !length->on_data) tie(sizing, length, keys);
  }
}

/* A list of axes, bounds or sizes is as long as its op needs. */
static void tie_operands(mf_input_sizes *sizing, const mf_values *inputs, const mf_roles *roles) {
  MF_EACH (input, inputs) {
    symbol_info *info = (*input)->facts.rank == 1 ? lone_symbol(sizing, (*input)->facts.dims[0]) : NULL;
    int64_t length = mf_operand_length(mf_role_of(roles, *input).operand);
    if (!info || info->tied || !length) continue;
    info->tie = mf_dim_of(length);
    info->tied = true;
  }
}

static bool study_graph(mf_input_sizes *sizing, const mf_model *model, const mf_roles *roles) {
  const mf_values *inputs = &model->graph->inputs;
  MF_EACH (value, &model->values)
    for (int axis = 0; !(*value)->removed && axis < (*value)->facts.rank; axis++)
      note_symbols(sizing, (*value)->facts.dims[axis], 1);
  note_operands(sizing);
  if (sizing->arena->failed) return false;

  for (int i = 0; i < inputs->count; i++)
    note_input(sizing, &inputs->items[i]->facts, is_mask(roles, inputs->items[i]));
  merge_hints(sizing, model);
  MF_EACH (node, &model->nodes)
    if ((*node)->linked) find_caches(sizing, *node);
  merge_namesakes(sizing, inputs);
  tie_operands(sizing, inputs, roles);
  tie_broadcasts(sizing);
  tie_masks(sizing, inputs, roles);
  return true;
}

/* ---- Choosing ---- */

static mf_status give_size(mf_input_sizes *sizing, const mf_graph *graph, mf_given_size given,
                           mf_error *err) {
  mf_suggestion nearest = {.typed = given.name};
  MF_EACH (input, &graph->inputs) {
    const mf_facts *facts = &(*input)->facts, *declared = (*input)->declared ? (*input)->declared : facts;
    for (int axis = 0; axis < declared->rank && axis < facts->rank; axis++) {
      const mf_symbol *symbol = mf_dim_symbol_at(declared->dims[axis], 0);
      if (!symbol || !symbol->name) continue;
      mf_suggestion_offer(&nearest, symbol->name);
      if (strcmp(symbol->name, given.name) != 0) continue;
      symbol_info *info = lone_symbol(sizing, facts->dims[axis]);
      if (!info)
        return mf_fail(err, MF_EINVAL, "size \"%s\" cannot be set, since the model needs it to be %s",
                       given.name, mf_dim_text(sizing->arena, facts->dims[axis]));
      info->given = true;
      info->value = given.size;
      return MF_OK;
    }
  }
  return mf_fail(err, MF_EINVAL, "no input has a size named \"%s\"%s", given.name,
                 mf_suggestion_text(&nearest).text);
}

static int64_t multiples_for(const symbol_info *info, int64_t size) {
  return (size + info->multiple - 1) / info->multiple;
}

/* Lengthens the caches, or else the first size that is no batch, or else the first of all. */
static void lengthen(mf_input_sizes *sizing, int64_t size) {
  symbol_info *best = NULL;
  MF_EACH (info, &sizing->symbols) {
    if (!info->on_input || info->tied) continue;
    if (info->is_cache) info->value = multiples_for(info, size) * info->multiple;
    if (!best || (best->leads && !info->leads)) best = info;
  }
  if (best && !sizing->total.poly) best->value = multiples_for(best, size) * best->multiple;
}

static int64_t choose_value(const symbol_info *info, const mf_sample_options *options, bool has_cache,
                            int *chosen) {
  if (options->unnamed_size && !info->symbol->name && !info->leads)
    return multiples_for(info, options->unnamed_size);
  if (options->usual_size) return info->leads ? 1 : multiples_for(info, options->usual_size);
  if (options->long_size) return info->leads ? 1 : 2;
  int64_t distinct = distinct_sizes[(info->tied ? *chosen : (*chosen)++) % MF_COUNT(distinct_sizes)];
  switch (options->setting) {
  case MF_SAMPLE_EMPTY: return info->is_cache ? 0 : has_cache || info->leads ? distinct : LONGER * distinct;
  case MF_SAMPLE_STEP: return (has_cache ? info->is_appended : info->leads) ? 1 : distinct;
  case MF_SAMPLE_ONES: return 1;
  default: return distinct;
  }
}

mf_status mf_choose_sizes(mf_arena *arena, const mf_model *model, const mf_roles *roles,
                          const mf_sample_options *options, mf_input_sizes **out, mf_error *err) {
  mf_input_sizes *sizing = *out = MF_NEW(arena, mf_input_sizes, 1);
  if (sizing) sizing->arena = arena;
  if (!sizing || !study_graph(sizing, model, roles)) return mf_fail_memory(err);
  int chosen = 0;
  MF_EACH (info, &sizing->symbols)
    if (info->on_input)
      info->value = choose_value(info, options, sizing->total.poly, &chosen) * info->multiple;
  if (options->long_size) lengthen(sizing, options->long_size);
  for (int i = 0; i < options->size_count; i++)
    MF_TRY(give_size(sizing, model->graph, options->sizes[i], err));
  return MF_OK;
}

/* ---- Evaluating ---- */

static int64_t value_of(void *context, const mf_symbol *symbol) {
  mf_input_sizes *sizing = context;
  symbol_info *info = info_of(sizing, symbol);
  sizing->unsettled |= !info->on_input;
  if (!info->tied || info->given || info->visiting) return info->value;
  bool unsettled = sizing->unsettled;
  info->visiting = true; /* ties may form a ring */
  int64_t followed = mf_input_sizes_value(sizing, info->tie);
  info->visiting = false;
  sizing->unsettled = unsettled;
  info->given = true;
  return info->value = followed < 0 ? info->value : followed;
}

int64_t mf_input_sizes_value(mf_input_sizes *sizing, mf_dim dim) {
  int64_t value;
  sizing->unsettled = false;
  return mf_dim_evaluate(dim, value_of, sizing, &value) && !sizing->unsettled ? value : -1;
}

int64_t mf_input_sizes_past(mf_input_sizes *sizing) { return mf_input_sizes_value(sizing, sizing->past); }
int64_t mf_input_sizes_total(mf_input_sizes *sizing) { return mf_input_sizes_value(sizing, sizing->total); }
