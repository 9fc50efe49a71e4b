#include "rewrite/driver/guard_hints.h"

#include "ir/dim_learn.h"
#include "ops/infer/infer.h"
#include "ops/infer/size_guard.h"
#include "rewrite/build/build.h"
#include "rewrite/driver/doubled_work.h"
#include "rewrite/match/twin.h"

/* Some hints, tested together. Both sides of each are gathered from one list: the inputs' shapes and the
 * hints' numbers, end to end. The list is kept so short that inference follows its elements. */
typedef struct {
  mf_values parts;
  int length; /* of the list */
  int count;
  int64_t left[MF_MAX_ELEMENTS], right[MF_MAX_ELEMENTS];
} batch;

typedef struct {
  mf_builder builder;
  batch untested;
  mf_value *zeros; /* what the last test gives; or NULL */
} guard;

/* The model's own constant with these numbers, or else a new one. */
static mf_status build_integers(guard *g, int64_t *numbers, int64_t count, mf_value **out) {
  mf_tensor values = mf_tensor_over(numbers, MF_INT64, 1, &count);
  MF_TRY(mf_build_constant(&g->builder, &values, out));
  MF_EACH (own, &g->builder.edit.graph->initializers)
    if (!(*own)->removed && mf_values_agree(*own, *out)) *out = *own;
  return MF_OK;
}

/* The guard has its own Shape nodes, which rules leave alone. They serve the rest of the graph too. */
static mf_status build_shape(guard *g, mf_value *input, mf_value **out) {
  mf_edit *edit = &g->builder.edit;
  MF_EACH (node, &edit->nodes)
    if (mf_node_input(*node, 0) == input) return *out = (*node)->outputs[0], MF_OK;
  MF_TRY(mf_build_simple(&g->builder, "Shape", input, NULL, NULL, out));
  const mf_node *twin = mf_node_twin((*out)->producer, NULL, INT64_MAX);
  if (!twin || mf_value_is_output(twin->outputs[0])) return MF_OK;
  return mf_edit_replace(edit, twin->outputs[0], *out) ? MF_OK : mf_fail_memory(g->builder.err);
}

/* The input that has the size, or NULL for a number. */
static mf_value *source_of(const guard *g, mf_dim size) {
  const mf_symbol *symbol = mf_dim_symbol(size);
  return symbol ? g->builder.edit.graph->model->values.items[symbol->source.value] : NULL;
}

static int part_length(const guard *g, mf_dim size) {
  const mf_value *input = source_of(g, size);
  return input ? input->facts.rank : 1;
}

/* Makes sure that the list holds the size, and gives its place there. */
static mf_status list_size(guard *g, mf_dim size, int64_t *place) {
  mf_value *input = source_of(g, size), *part;
  MF_TRY(input ? build_shape(g, input, &part) : build_integers(g, &size.constant, 1, &part));
  *place = input ? mf_dim_symbol(size)->source.axis : 0;
  MF_EACH (listed, &g->untested.parts) {
    if (*listed == part) return MF_OK;
    *place += mf_facts_count(&(*listed)->facts);
  }
  g->untested.length += part_length(g, size);
  return MF_PUSH(g->builder.edit.scratch, &g->untested.parts, part) ? MF_OK : mf_fail_memory(g->builder.err);
}

static mf_status build_gather(guard *g, mf_value *list, int64_t *places, int count, mf_value **out) {
  MF_TRY(build_integers(g, places, count, out));
  return mf_build_simple(&g->builder, "Gather", list, *out, NULL, out);
}

/* That many zeros, which wait for the tests so far. */
static mf_status build_zeros(guard *g, int count, mf_value **out) {
  int64_t zeros[MF_MAX_RANK] = {0};
  return g->zeros ? build_gather(g, g->zeros, zeros, count, out) : build_integers(g, zeros, count, out);
}

/* The last Gather fails where two sizes differ. There is no reduction, since a GPU's provider would count
 * that as work left to the CPU. */
static mf_status test_batch(guard *g) {
  mf_builder *b = &g->builder;
  batch *hints = &g->untested;
  mf_value *list = hints->parts.items[0], *left, *right, *squares, *zero;
  if (hints->parts.count > 1) MF_TRY(mf_build_concat(b, hints->parts, 0, &list));
  MF_TRY(build_gather(g, list, hints->left, hints->count, &left));
  MF_TRY(build_gather(g, list, hints->right, hints->count, &right));
  MF_TRY(mf_build_simple(b, "Sub", left, right, NULL, &squares));
  MF_TRY(mf_build_simple(b, "Mul", squares, squares, NULL, &squares));
  MF_TRY(build_zeros(g, 1, &zero));
  MF_TRY(mf_build_simple(b, "Gather", zero, squares, NULL, &g->zeros));
  *hints = (batch){0};
  /* A runtime's message names the node. */
  const char *name =
      mf_model_fresh_name(b->edit.graph->model, MF_SIZE_GUARD "_input_sizes_that_must_be_equal_differ");
  return mf_node_set_name(g->zeros->producer, name) ? MF_OK : mf_fail_memory(b->err);
}

static mf_status add_hint(guard *g, mf_hint hint) {
  batch *hints = &g->untested;
  int longest = hints->length + part_length(g, hint.size) + part_length(g, hint.equals);
  if (longest > MF_MAX_ELEMENTS || hints->count == MF_MAX_ELEMENTS) MF_TRY(test_batch(g));
  MF_TRY(list_size(g, hint.size, &hints->left[hints->count]));
  return list_size(g, hint.equals, &hints->right[hints->count++]);
}

static bool has_contents_read(const mf_value *value) {
  MF_EACH_USE (use, value)
    if (!mf_node_reads_only_sizes(use->node)) return true;
  return false;
}

/* The input that passes through the guard, so that no tool takes the guard for dead code. Of those that nodes
 * read it has the fewest axes, and so is not a cache that a runtime may update in place. NULL if none fits.
 */
static mf_value *choose_carrier(const mf_graph *graph) {
  mf_value *best = NULL;
  MF_EACH (it, &graph->inputs) {
    mf_value *input = *it;
    bool fits = input->facts.rank > 0 && mf_type_bits(input->facts.type) >= CHAR_BIT && !input->initializer &&
                input->use_count && !mf_value_is_output(input);
    int gain = best ? has_contents_read(input) - has_contents_read(best) : 1;
    if (fits && (gain > 0 || (!gain && input->facts.rank < best->facts.rank))) best = input;
  }
  return best;
}

/* Nodes that read only the carrier's sizes need not wait for the guard, as long as another does. */
static mf_status release_size_readers(mf_edit *edit, mf_value *checked, mf_value *carrier, mf_error *err) {
  if (!has_contents_read(checked)) return MF_OK;
  for (mf_use *use = checked->uses, *next; use; use = next) {
    next = use->next;
    if (mf_node_reads_only_sizes(use->node)) MF_TRY(mf_edit_rewire(edit, use, carrier, err));
  }
  return MF_OK;
}

static mf_status finish_guard(guard *g) {
  mf_builder *b = &g->builder;
  MF_TRY(test_batch(g));
  mf_value *carrier = choose_carrier(b->edit.graph), *target, *checked;
  if (!carrier) {
    b->edit.replacements.count = 0; /* or else the commit would drop the guard, which nothing reads */
    return mf_edit_commit(&b->edit, b->err);
  }
  MF_TRY(build_zeros(g, carrier->facts.rank, &target));
  MF_TRY(mf_build_simple(b, "Reshape", carrier, target, NULL, &checked));
  if (!mf_edit_replace(&b->edit, carrier, checked)) return mf_fail_memory(b->err);
  MF_TRY(mf_edit_commit(&b->edit, b->err));
  return release_size_readers(&b->edit, checked, carrier, b->err);
}

/* Keeps the hints that do not follow from the ops and from the hints before them, and returns their count. */
static int keep_unproved(mf_sizes *sizes, mf_hint *hints, int count) {
  mf_sizes_mark proved = mf_sizes_now(sizes);
  int kept = 0;
  for (const mf_hint *hint = hints; hint < hints + count; hint++) {
    if (mf_dim_equal(mf_dim_resolve(sizes, hint->size), mf_dim_resolve(sizes, hint->equals))) continue;
    mf_sizes_learn_equal(sizes, hint->size, hint->equals);
    hints[kept++] = *hint;
  }
  mf_sizes_forget(sizes, proved);
  return kept;
}

static mf_status guard_hints(guard *g, mf_model *model, int *count) {
  int assumed = model->hints.count;
  mf_hint *hints = mf_arena_copy(g->builder.edit.scratch, model->hints.items, (size_t)assumed, sizeof *hints);
  if (!hints) return mf_fail_memory(g->builder.err);
  MF_TRY(mf_forget_hints(model, g->builder.err));
  *count = keep_unproved(model->sizes, hints, assumed);
  for (int i = 0; i < *count; i++) MF_TRY(add_hint(g, hints[i]));
  return *count ? finish_guard(g) : MF_OK;
}

mf_status mf_guard_hints(mf_model *model, int *count, mf_error *err) {
  mf_arena scratch = {0};
  mf_edit edit = {.graph = model->graph, .scratch = &scratch, .author = MF_SIZE_GUARD};
  guard g = {.builder = {.edit = edit, .cache = &(mf_build_cache){.arena = &scratch}, .err = err}};
  mf_status status = guard_hints(&g, model, count);
  mf_arena_free(&scratch);
  return status;
}
