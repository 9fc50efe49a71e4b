/* From terms to values. */
#include "rewrite/build/build.h"

#include "ops/infer/infer.h"
#include "rewrite/match/literal.h"

#include <string.h>

mf_value **mf_build_remembered(mf_builder *b, mf_shared_kind kind, const void *key, size_t size) {
  /* A newer opset may have a shorter way to compute a size. */
  int opset = kind == MF_SHARED_CONSTANT ? 0 : mf_graph_opset(b->edit.graph, "");
  const uintptr_t prefix[] = {kind, (uintptr_t)b->edit.graph, (uintptr_t)opset};
  char *full = MF_NEW(b->edit.scratch, char, sizeof prefix + size);
  if (!full) return NULL;
  memcpy(full, prefix, sizeof prefix);
  memcpy(full + sizeof prefix, key, size);
  mf_value **slot = (mf_value **)mf_map_slot(&b->cache->values, b->cache->arena, full, sizeof prefix + size);
  const mf_value *known = slot ? *slot : NULL;
  /* A value of an earlier build that was never committed has no readers. */
  if (known && known->id < b->first_value && (known->removed || !known->use_count)) *slot = NULL;
  return slot;
}

mf_status mf_build_constant(mf_builder *b, const mf_tensor *values, mf_value **out) {
  enum { SHARED_BYTES = 128 };
  struct {
    int64_t type, rank, count;
    char bytes[SHARED_BYTES];
  } key = {values->type, values->rank, mf_tensor_count(values), {0}};
  size_t size = mf_tensor_bytes(values);
  mf_value *unshared = NULL, **slot = &unshared;
  if (size <= SHARED_BYTES && values->rank <= 1 && mf_tensor_is_contiguous(values)) {
    if (size) memcpy(key.bytes, values->data, size);
    slot = mf_build_remembered(b, MF_SHARED_CONSTANT, &key, sizeof key - SHARED_BYTES + size);
    if (!slot) return mf_fail_memory(b->err);
  }
  if (!*slot) {
    mf_value *value =
        mf_edit_add_constant(&b->edit, mf_constant_new(&b->edit.graph->model->arena, values->type, values));
    if (!value) return mf_fail_memory(b->err);
    MF_TRY(mf_infer_constant(value, b->err));
    *slot = value;
  }
  *out = *slot;
  return MF_OK;
}

static mf_status build_symbolic(mf_builder *b, const mf_quantity *numbers, int count, int rank, mf_type type,
                                mf_value **out) {
  mf_dim *sizes = MF_NEW(b->edit.scratch, mf_dim, count);
  if (!sizes) return mf_fail_memory(b->err);
  for (int i = 0; i < count; i++) {
    if (numbers[i].is_real) return mf_fail(b->err, MF_EUNSUPPORTED, "%g is no size", numbers[i].real);
    sizes[i] = numbers[i].size;
  }
  MF_TRY(mf_build_sizes(b, sizes, count, rank, out));
  if (type == MF_INT64) return MF_OK;
  return mf_build_simple(b, "Cast", *out, NULL, (mf_attr[]){{"to", MF_ATTR_INT, .i = type}, {0}}, out);
}

static mf_status build_numbers(mf_builder *b, const mf_term *term, mf_literal_form form, mf_value **out) {
  mf_quantity *numbers;
  int count;
  MF_TRY(mf_term_to_quantities(b->match, term, b->edit.scratch, &numbers, &count, b->err));
  const mf_binding *bound = mf_match_binding(b->match, term);
  bool is_list = term->kind == MF_TERM_LIST || term->kind == MF_TERM_SHAPE ||
                 (bound && bound->attrs && bound->attrs->kind >= MF_ATTR_FLOATS);
  bool is_fixed = true, has_real = false;
  for (int i = 0; i < count; i++) {
    is_fixed &= numbers[i].is_real || mf_dim_is_fixed(numbers[i].size);
    has_real |= numbers[i].is_real;
  }
  int rank = is_list || form.is_vector || count != 1;
  mf_type type = form.type ? form.type : has_real ? MF_FLOAT32 : MF_INT64;
  if (!is_fixed) return build_symbolic(b, numbers, count, rank, type, out);
  mf_constant *constant;
  mf_tensor values;
  MF_TRY(mf_quantities_to_constant(numbers, count, rank, type, b->edit.scratch, &constant, b->err));
  MF_TRY(mf_constant_read(constant, &values, b->err));
  return mf_build_constant(b, &values, out);
}

/* The builder of the graph that a term belongs to. */
static mf_builder *home_of(mf_builder *b, const mf_term *term) {
  while (b->outer && term->depth < b->depth) b = b->outer;
  return b;
}

/* What one subgraph has built is of no use in another. */
static mf_built *built_in_scope(mf_builder *b, const mf_term *term) {
  mf_built *built = &b->built[term->id];
  if (built->value && !mf_graph_sees(b->edit.graph, built->value)) built->value = NULL;
  if (built->node && !mf_node_within(b->edit.graph->owner, built->node->graph) &&
      built->node->graph != b->edit.graph)
    built->node = NULL;
  return built;
}

static mf_status build_output(mf_builder *b, const mf_term *op, int index, mf_value **out) {
  const mf_binding *bound = mf_match_binding(b->match, op);
  mf_node **node = &built_in_scope(b, op)->node;
  if (bound) *node = bound->node;
  if (!*node) MF_TRY(mf_build_op(home_of(b, op), op, node));
  *out = mf_node_output(*node, index);
  return MF_OK;
}

/* A variable that is not bound to a value: of `repeated`, or else absent. */
static mf_status build_variable(mf_builder *b, const mf_term *term, mf_value **out) {
  const mf_binding *bound = mf_match_binding(b->match, term);
  if (!bound || bound->kind != MF_BOUND_REPEATED) return MF_OK;
  return mf_build_unrepeated(b, bound->repeated->value, bound->repeated->repeat, out);
}

static mf_status build_kind(mf_builder *b, const mf_term *term, mf_literal_form form, mf_value **out) {
  switch (term->kind) {
  case MF_TERM_OP: return build_output(b, term, 0, out);
  case MF_TERM_OUTPUT: return build_output(b, term->args[0], term->index, out);
  case MF_TERM_VIEW: return mf_build_view(b, term, out);
  case MF_TERM_SHORTEST: return mf_build_shortest(b, term, out);
  case MF_TERM_RESHAPE: return mf_build_reshape(b, term, out);
  case MF_TERM_JOIN: return mf_build_join(b, term, out);
  case MF_TERM_ALIGNED: return mf_build_aligned(b, term, out);
  case MF_TERM_REPLAY: return mf_build_replay(b, term, out);
  case MF_TERM_AGAIN: return mf_build_again(b, term, out);
  case MF_TERM_FOLDED: return mf_build_folded(b, term, out);
  case MF_TERM_CALL: return mf_build_call(b, term, out);
  case MF_TERM_PARAMETER:
    return mf_fail(b->err, MF_EUNSUPPORTED, "%s is used outside its function", term->name);
  case MF_TERM_SHAPE:
    return build_numbers(b, term, (mf_literal_form){.type = MF_INT64, .is_vector = true}, out);
  case MF_TERM_TYPED: return build_numbers(b, term->args[0], (mf_literal_form){.type = term->type}, out);
  case MF_TERM_TENSOR: return mf_build_constant(b, term->tensor, out);
  case MF_TERM_VALUE: *out = term->value; return MF_OK;
  case MF_TERM_ABSENT:
  case MF_TERM_ELEMENTWISE:
  case MF_TERM_REPEATED: return MF_OK; /* of a branch that was not taken */
  case MF_TERM_VARIABLE: return build_variable(b, term, out);
  case MF_TERM_EITHER:
    if (term->by_opset && !mf_build_find_op(b->edit.graph, "", term->args[0]->name))
      return mf_build_term(b, term->args[1], form, out);
    MF_TRY(mf_build_term(b, term->args[0], form, out));
    return *out ? MF_OK : mf_build_term(b, term->args[1], form, out);
  case MF_TERM_GUARD:
  case MF_TERM_SHAPED:
    if (b->match && term->id < b->match->rule->pattern.id_limit) return MF_OK; /* likewise */
    return mf_build_term(b, term->args[0], form, out);
  case MF_TERM_OPTIONAL:
  case MF_TERM_SCALAR: return mf_build_term(b, term->args[0], form, out);
  default:
    return mf_fail(b->err, MF_EINVAL, "a string, a graph or a list of inputs cannot stand for one tensor");
  }
}

mf_status mf_build_term(mf_builder *b, const mf_term *term, mf_literal_form form, mf_value **out) {
  const mf_binding *bound = mf_match_binding(b->match, term);
  bool is_matched = bound && bound->kind == MF_BOUND_VALUE;
  *out = is_matched ? bound->value : built_in_scope(b, term)->value;
  if (*out || is_matched) return MF_OK;
  bool is_numbers = mf_term_is_quantity(b->match, term);
  mf_builder *home = home_of(b, term);
  mf_status status = is_numbers ? build_numbers(b, term, form, out) : build_kind(home, term, form, out);
  if (status != MF_OK && !home->blamed && term->line) home->blamed = term;
  if (term->kind != MF_TERM_EITHER && !is_numbers) b->built[term->id].value = *out;
  return status;
}

/* An op gets only the outputs that the replacement reads, and has to know them before it is built. */
static void note_outputs(mf_builder *b, const mf_term *term) {
  const mf_term *op = term->kind == MF_TERM_OUTPUT ? term->args[0] : term;
  mf_built *built = &b->built[op->id];
  built->outputs |= (uint64_t)1 << (op == term ? 0 : term->index);
  if (built->is_seen) return;
  built->is_seen = true;
  for (int i = 0; i < op->count; i++) note_outputs(b, op->args[i]);
  for (int i = 0; i < op->attr_count; i++) note_outputs(b, op->attrs[i].value);
}

mf_status mf_build(mf_builder *b, const mf_terms *terms, mf_value *const *olds, mf_value **out) {
  b->first_value = b->edit.graph->model->values.count;
  b->built = MF_NEW(b->edit.scratch, mf_built, terms->id_limit);
  if (!b->built) return mf_fail_memory(b->err);
  for (int i = 0; i < terms->count; i++)
    if (!olds || olds[i]) note_outputs(b, terms->items[i]);
  for (int i = 0; i < terms->count; i++) {
    if (olds && !olds[i]) continue;
    if (olds) b->result_type = olds[i]->facts.type;
    MF_TRY(mf_build_term(b, terms->items[i], (mf_literal_form){.type = b->result_type}, &out[i]));
    if (!out[i]) return mf_fail(b->err, MF_EUNSUPPORTED, "result %d of the replacement is absent", i + 1);
  }
  return MF_OK;
}
