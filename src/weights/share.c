/* Constants are hashed by their shape and a few bytes from their middle. Only where two agree in that, and
 * then differ, is all of a constant hashed. Equal hashes are always confirmed by comparing the bytes. */
#include "weights/share.h"

#include "base/random.h"
#include "ops/infer/infer.h"
#include "weights/recipe.h"

#include <string.h>
#include <sys/param.h>

enum { SAMPLE_BYTES = 64, SMALL_BYTES = 1024, BLOCK_BYTES = 1 << 18 };

typedef struct {
  mf_model *model;
  const char *author;
  mf_arena arena, scratch;
  /* Each of these leads to the first constant of its kind, which stands for all that equal it. */
  mf_map by_constant, by_sample, by_digest, by_recipe;
  mf_map holders; /* from such a constant to the value that the readers get */
  int *count;
  mf_error *err;
} sharer;

/* ---- Finding equal constants ---- */

static uint64_t mix(uint64_t hash, uint64_t word) {
  hash ^= word;
  return mf_random_bits(&hash);
}

/* The pieces of a stored constant are whole words, but for the last. */
static mf_status digest_piece(void *context, const void *bytes, size_t size, mf_error *err) {
  (void)err;
  uint64_t hash = *(uint64_t *)context, word = 0;
  const char *at = bytes;
  for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
    memcpy(&word, at, sizeof word);
    hash = mix(hash, word);
  }
  if (size) memcpy(&word, at, size);
  *(uint64_t *)context = size ? mix(hash, word) : hash;
  return MF_OK;
}

static uint64_t digest_of_form(const mf_constant *constant) {
  uint64_t hash = mix(0, constant->type);
  for (int axis = 0; axis < constant->rank; axis++) hash = mix(hash, (uint64_t)constant->shape[axis]);
  return hash;
}

static bool has_same_form(const mf_constant *a, const mf_constant *b) {
  return a->type == b->type && a->rank == b->rank &&
         (!a->rank || memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0);
}

/* Compares their bytes, a block at a time. `a` must be seekable. */
static mf_status compare(sharer *s, const mf_constant *a, const mf_constant *other, bool *equal) {
  const mf_constant *b;
  MF_TRY(mf_constant_make_seekable(other, &s->scratch, &b, s->err));
  size_t size = mf_constant_bytes(a), block = MIN(size, BLOCK_BYTES);
  char *left = mf_arena_take(&s->scratch, 2, block);
  if (!left) return mf_fail_memory(s->err);
  *equal = has_same_form(a, b);
  for (size_t done = 0; *equal && done < size; done += block) {
    size_t length = MIN(block, size - done);
    MF_TRY(mf_constant_gather(a, done, length, 0, 1, left, s->err));
    MF_TRY(mf_constant_gather(b, done, length, 0, 1, left + block, s->err));
    *equal = memcmp(left, left + block, length) == 0;
  }
  return MF_OK;
}

/* Sets *first to the constant that is listed under the hash, if that is equal. With none, lists this one. */
static mf_status look_up(sharer *s, mf_map *map, uint64_t hash, const mf_constant *copy,
                         mf_constant *constant, mf_constant **first) {
  void **slot = mf_map_slot(map, &s->arena, &hash, sizeof hash);
  if (!slot) return mf_fail_memory(s->err);
  bool equal = !*slot;
  if (equal)
    *slot = constant;
  else
    MF_TRY(compare(s, copy, *slot, &equal));
  *first = equal ? *slot : NULL;
  return MF_OK;
}

static mf_status first_of_stored(sharer *s, mf_constant *constant, mf_constant **first) {
  mf_arena_reset(&s->scratch);
  const mf_constant *copy;
  MF_TRY(mf_constant_make_seekable(constant, &s->scratch, &copy, s->err));
  char sample[SAMPLE_BYTES];
  size_t size = mf_constant_bytes(constant), length = MIN(size, SAMPLE_BYTES);
  uint64_t hash = digest_of_form(constant);
  if (length) MF_TRY(mf_constant_gather(copy, (size - length) / 2, length, 0, 1, sample, s->err));
  MF_TRY(digest_piece(&hash, sample, length, s->err));
  MF_TRY(look_up(s, &s->by_sample, hash, copy, constant, first));
  if (*first) return MF_OK;
  MF_TRY(mf_constant_stream(copy, (mf_sink){digest_piece, &hash}, s->err));
  MF_TRY(look_up(s, &s->by_digest, hash, copy, constant, first));
  if (!*first) *first = constant;
  return MF_OK;
}

static mf_status first_equal(sharer *s, mf_constant *constant, mf_constant **first);

static bool has_same_attrs(const mf_node *a, const mf_node *b) {
  MF_EACH (attr, &a->attrs) {
    const mf_attr *other = mf_node_find_attr(b, attr->name);
    if (!other || !mf_attr_equal(attr, other)) return false;
  }
  return a->attrs.count == b->attrs.count;
}

/* Computed constants are equal if they are made alike, which needs no computing. */
static mf_status first_of_computed(sharer *s, const mf_recipe *recipe, mf_constant **first) {
  enum { OP, FORM, OUTPUT, TRIES, INPUTS };
  int length = INPUTS + recipe->node.input_count;
  uint64_t *key = MF_NEW(&s->arena, uint64_t, length);
  if (!key) return mf_fail_memory(s->err);
  key[OP] = (uintptr_t)recipe->node.op;
  key[FORM] = digest_of_form(&recipe->constant);
  key[OUTPUT] = (uint64_t)recipe->output;
  for (int i = 0; i < recipe->node.input_count; i++) {
    mf_constant *input = NULL;
    if (recipe->inputs[i].constant) MF_TRY(first_equal(s, recipe->inputs[i].constant, &input));
    key[INPUTS + i] = (uintptr_t)input;
  }
  /* The key leaves out the attributes, so recipes that differ only in those take the next free TRIES. */
  for (;; key[TRIES]++) {
    void **slot = mf_map_slot(&s->by_recipe, &s->arena, key, (size_t)length * sizeof *key);
    if (!slot) return mf_fail_memory(s->err);
    if (!*slot) *slot = (void *)recipe;
    mf_recipe *known = *slot;
    *first = &known->constant;
    if (known == recipe ||
        (has_same_form(*first, &recipe->constant) && has_same_attrs(&known->node, &recipe->node)))
      return MF_OK;
  }
}

static mf_status first_equal(sharer *s, mf_constant *constant, mf_constant **first) {
  void **known = mf_map_slot(&s->by_constant, &s->arena, (void *)&constant, sizeof(mf_constant *));
  if (!known) return mf_fail_memory(s->err);
  if ((*first = *known)) return MF_OK;
  const mf_recipe *recipe = mf_recipe_of(constant);
  MF_TRY(recipe ? first_of_computed(s, recipe, first) : first_of_stored(s, constant, first));
  *known = *first;
  return MF_OK;
}

/* ---- Editing ---- */

static mf_status replace(sharer *s, mf_value *old, mf_value *with) {
  mf_edit edit = {.graph = old->graph, .scratch = &s->scratch, .author = s->author};
  return mf_edit_replace(&edit, old, with) ? mf_edit_commit(&edit, s->err) : mf_fail_memory(s->err);
}

/* Makes the constant an initializer of the main graph, which all nodes can read. */
static mf_status hoist(sharer *s, mf_value **value) {
  mf_edit edit = {.graph = s->model->graph, .scratch = &s->scratch, .author = s->author};
  mf_value *inner = *value;
  if (!(*value = mf_edit_add_constant(&edit, inner->facts.constant))) return mf_fail_memory(s->err);
  MF_TRY(mf_infer_constant(*value, s->err));
  MF_TRY(mf_edit_commit(&edit, s->err));
  return replace(s, inner, *value);
}

static mf_status share(sharer *s, mf_value *value) {
  mf_constant *first, *constant = value->facts.constant;
  if (!constant || !mf_constant_is_readable(constant) || !value->use_count || mf_value_is_output(value))
    return MF_OK;
  /* onnxruntime's shape inference reads small constants, but not from another file or an outer graph. */
  bool is_small = mf_constant_bytes(constant) < SMALL_BYTES;
  if (is_small && constant->source && constant->source->gather) return MF_OK;
  MF_TRY(first_equal(s, constant, &first));
  mf_value **holder = (mf_value **)mf_map_slot(&s->holders, &s->arena, (void *)&first, sizeof(mf_constant *));
  if (!holder) return mf_fail_memory(s->err);
  if (!*holder || (is_small && (*holder)->graph != value->graph)) {
    *holder = value;
    return MF_OK;
  }
  /* The holder may be in another branch, or a Constant node that comes after this subgraph. */
  if (mf_graph_check_readable(value->graph, *holder, &(mf_error){0}) != MF_OK) MF_TRY(hoist(s, holder));
  ++*s->count;
  return replace(s, value, *holder);
}

static mf_status share_graph(sharer *s, mf_graph *graph) {
  enum { IR_PLAIN_INITIALIZERS = 4 };
  for (int i = 0, count = graph->initializers.count; i < count; i++) {
    mf_value *value = graph->initializers.items[i];
    if (value->removed || value->is_input) continue;
    if (value->use_count) {
      MF_TRY(share(s, value));
    } else {
      value->removed = true;
      ++*s->count;
    }
  }
  for (mf_node *node = graph->first, *next; node; node = next) {
    next = node->next;
    if (!mf_node_is_constant(node)) continue;
    mf_value *value = node->outputs[0];
    bool can_move =
        s->model->ir_version >= IR_PLAIN_INITIALIZERS && mf_constant_is_readable(value->facts.constant);
    if (can_move && value->use_count && !mf_value_is_output(value)) {
      MF_TRY(mf_node_to_initializer(node, s->err));
      ++*s->count;
    }
    MF_TRY(share(s, value));
  }
  return MF_OK;
}

static mf_status share_all(sharer *s) {
  MF_VEC(mf_graph *) graphs = {0};
  if (!MF_PUSH(&s->arena, &graphs, s->model->graph)) return mf_fail_memory(s->err);
  for (int at = 0; at < graphs.count; at++) {
    MF_TRY(share_graph(s, graphs.items[at]));
    mf_graph *inner;
    MF_EACH_NODE (node, graphs.items[at])
      for (int i = 0; (inner = mf_node_subgraph(node, i)); i++)
        if (!MF_PUSH(&s->arena, &graphs, inner)) return mf_fail_memory(s->err);
  }
  return MF_OK;
}

mf_status mf_share_constants(mf_model *model, const char *author, int *count, mf_error *err) {
  sharer s = {.model = model, .author = author, .count = count, .err = err};
  mf_status status = share_all(&s);
  mf_arena_free(&s.arena);
  mf_arena_free(&s.scratch);
  return status;
}
