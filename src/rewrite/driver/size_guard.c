#include "rewrite/driver/size_guard.h"

#include "ir/dim_learn.h"
#include "ops/infer/infer.h"
#include "rewrite/build/build.h"

#include <string.h>

typedef MF_VEC(int64_t) integers;

/* Both sides of each hint are gathered from one list: the inputs' shapes and the hints' numbers, end to end.
 */
typedef struct {
  mf_builder builder;
  mf_values parts;
  int64_t length; /* of the list */
  mf_map starts;  /* by an input's id, where its shape starts in the list */
  integers left, right;
} guard;

bool mf_is_size_guard(const mf_node *node) {
  return strncmp(node->name, MF_SIZE_GUARD "_", strlen(MF_SIZE_GUARD "_")) == 0;
}

static mf_status build_integers(guard *g, int64_t *numbers, int64_t count, mf_value **out) {
  mf_tensor values = mf_tensor_over(numbers, MF_INT64, 1, &count);
  return mf_build_constant(&g->builder, &values, out);
}

static mf_status append_part(guard *g, mf_value *part, int length) {
  g->length += length;
  return MF_PUSH(g->builder.edit.scratch, &g->parts, part) ? MF_OK : mf_fail_memory(g->builder.err);
}

/* Makes sure that the list holds the size, and adds its place to `places`. */
static mf_status list_size(guard *g, mf_dim size, integers *places) {
  mf_builder *b = &g->builder;
  mf_arena *scratch = b->edit.scratch;
  const mf_symbol *symbol = mf_dim_symbol(size);
  int64_t place = g->length;
  mf_value *part;
  if (symbol) {
    mf_value *input = b->edit.graph->model->values.items[symbol->source.value];
    void **start = mf_map_slot(&g->starts, scratch, &input->id, sizeof input->id);
    if (start && !*start) {
      *start = mf_arena_copy(scratch, &g->length, 1, sizeof g->length);
      MF_TRY(mf_build_simple(b, "Shape", input, NULL, NULL, &part));
      MF_TRY(append_part(g, part, input->facts.rank));
    }
    if (!start || !*start) return mf_fail_memory(b->err);
    place = *(int64_t *)*start + symbol->source.axis;
  } else {
    MF_TRY(build_integers(g, &size.constant, 1, &part));
    MF_TRY(append_part(g, part, 1));
  }
  return MF_PUSH(scratch, places, place) ? MF_OK : mf_fail_memory(b->err);
}

/* A hint that follows from the ops and from the hints before it needs no test. */
static mf_status list_unproved(guard *g, const mf_hint *hints, int count) {
  mf_sizes *sizes = g->builder.edit.graph->model->sizes;
  for (const mf_hint *hint = hints; hint < hints + count; hint++) {
    if (mf_dim_equal(mf_dim_resolve(sizes, hint->size), mf_dim_resolve(sizes, hint->equals))) continue;
    mf_sizes_learn_equal(sizes, hint->size, hint->equals);
    MF_TRY(list_size(g, hint->size, &g->left));
    MF_TRY(list_size(g, hint->equals, &g->right));
  }
  return MF_OK;
}

static mf_status build_gather(guard *g, mf_value *list, const integers *places, mf_value **out) {
  MF_TRY(build_integers(g, places->items, places->count, out));
  return mf_build_simple(&g->builder, "Gather", list, *out, NULL, out);
}

/* Zeros, one for each hint. The Gather that gives them fails where two sizes differ. It takes no reduction,
 * since a GPU's provider would count that as work left to the CPU. */
static mf_status build_test(guard *g, mf_value **out) {
  mf_builder *b = &g->builder;
  mf_value *list = g->parts.items[0], *left, *right;
  if (g->parts.count > 1) {
    mf_node_draft draft = {.domain = "", .name = "Concat", .inputs = g->parts};
    mf_node *concat;
    if (!MF_PUSH(b->edit.scratch, &draft.attrs, (mf_attr){"axis", MF_ATTR_INT, .i = 0}))
      return mf_fail_memory(b->err);
    MF_TRY(mf_build_node(b, &draft, &concat));
    list = concat->outputs[0];
  }
  MF_TRY(build_gather(g, list, &g->left, &left));
  MF_TRY(build_gather(g, list, &g->right, &right));
  MF_TRY(mf_build_simple(b, "Sub", left, right, NULL, out));
  MF_TRY(mf_build_simple(b, "Mul", *out, *out, NULL, out));
  MF_TRY(build_integers(g, (int64_t[]){0}, 1, &list));
  MF_TRY(mf_build_simple(b, "Gather", list, *out, NULL, out));
  /* A runtime's message names the node. */
  const char *name =
      mf_model_fresh_name(b->edit.graph->model, MF_SIZE_GUARD "_input_sizes_that_must_be_equal_differ");
  return mf_node_set_name((*out)->producer, name) ? MF_OK : mf_fail_memory(b->err);
}

/* The input that passes through the guard, so that no tool takes the guard for dead code. Of those that nodes
 * read it has the fewest axes, and so is not a cache that a runtime may update in place. */
static mf_value *choose_carrier(const mf_graph *graph, mf_value *otherwise) {
  mf_value *best = NULL;
  MF_EACH (it, &graph->inputs) {
    mf_value *input = *it;
    bool fits = input->facts.rank > 0 && mf_type_bits(input->facts.type) >= CHAR_BIT && !input->initializer &&
                input->use_count && !mf_value_is_output(input);
    if (fits && (!best || input->facts.rank < best->facts.rank)) best = input;
  }
  return best ? best : otherwise;
}

static mf_status build_guard(guard *g) {
  mf_builder *b = &g->builder;
  mf_graph *graph = b->edit.graph;
  mf_value *zeros, *target, *checked;
  MF_TRY(build_test(g, &zeros));
  mf_value *carrier = choose_carrier(graph, zeros);
  MF_TRY(build_integers(g, (int64_t[MF_MAX_RANK]){0}, carrier->facts.rank, &target));
  MF_TRY(mf_build_simple(b, "Gather", zeros, target, NULL, &target));
  MF_TRY(mf_build_simple(b, "Reshape", carrier, target, NULL, &checked));
  if (carrier != zeros && !mf_edit_replace(&b->edit, carrier, checked)) return mf_fail_memory(b->err);
  return mf_edit_commit(&b->edit, b->err);
}

/* A guard from an earlier run enforces that the two lists which it subtracts are equal. */
static void learn_from_guards(mf_model *model) {
  MF_EACH_NODE (node, model->graph) {
    if (mf_node_kind(node) != MF_KIND_SUB || !mf_is_size_guard(node)) continue;
    const mf_facts *left = &node->inputs[0].value->facts, *right = &node->inputs[1].value->facts;
    if (!left->elements || !right->elements || mf_facts_count(left) != mf_facts_count(right)) continue;
    for (int64_t i = mf_facts_count(left); i--;)
      mf_sizes_learn_equal(model->sizes, left->elements[i], right->elements[i]);
  }
}

static mf_status guard_hints(guard *g, mf_model *model, mf_error *err) {
  int count = model->hints.count;
  const mf_hint *hints =
      mf_arena_copy(g->builder.edit.scratch, model->hints.items, (size_t)count, sizeof *hints);
  if (!hints) return mf_fail_memory(err);
  MF_TRY(mf_forget_hints(model, err));
  mf_sizes_mark proved = mf_sizes_now(model->sizes);
  learn_from_guards(model);
  mf_status status = list_unproved(g, hints, count);
  mf_sizes_forget(model->sizes, proved);
  return status == MF_OK && g->left.count ? build_guard(g) : status;
}

mf_status mf_guard_hints(mf_model *model, int *count, mf_error *err) {
  mf_arena scratch = {0};
  mf_edit edit = {.graph = model->graph, .scratch = &scratch, .author = MF_SIZE_GUARD};
  guard g = {.builder = {.edit = edit, .cache = &(mf_build_cache){.arena = &scratch}, .err = err}};
  mf_status status = guard_hints(&g, model, err);
  *count = g.left.count;
  mf_arena_free(&scratch);
  return status;
}
