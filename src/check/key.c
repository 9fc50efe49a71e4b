/* Writes a region's structure as bytes. Values and symbols are numbered as they appear, and neither names
 * nor the contents of weights are written, so equal layers have equal keys, in any model. */
#include "check/region.h"

#include <string.h>

typedef struct {
  mf_arena *arena;
  mf_region_key *key;
  MF_VEC(const mf_symbol *) symbols;
  mf_map inner_values; /* of subgraphs and function bodies, to their numbers */
  int inner_count;
  MF_VEC(const mf_graph *) graphs; /* met so far; each is written once, at the end */
} writer;

static void put_bytes(writer *w, const void *bytes, size_t size) {
  mf_region_key *key = w->key;
  while ((size_t)(key->capacity - key->count) < size)
    if (!mf_vec_grow(w->arena, &key->items, &key->capacity, 1)) return;
  if (size) memcpy(key->items + key->count, bytes, size);
  key->count += (int)size;
}

/* Most numbers are small, and a short key is quick to hash. */
static void put(writer *w, int64_t number) {
  bool small = number > INT8_MIN && number <= INT8_MAX;
  (void)MF_PUSH(w->arena, w->key, (char)(small ? number : INT8_MIN));
  if (!small) put_bytes(w, &number, sizeof number);
}

static void put_text(writer *w, const char *text) {
  put_bytes(w, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void put_dim(writer *w, mf_dim dim);

static void put_symbol(writer *w, const mf_symbol *symbol) {
  int number = 0;
  while (number < w->symbols.count && w->symbols.items[number] != symbol) number++;
  put(w, number);
  if (number < w->symbols.count || !MF_PUSH(w->arena, &w->symbols, symbol)) return;
  put(w, symbol->kind);
  if (symbol->kind == MF_SYMBOL_FREE) return;
  put_dim(w, symbol->left);
  put_dim(w, symbol->right);
}

static void put_dim(writer *w, mf_dim dim) {
  put(w, dim.constant);
  put(w, dim.poly ? dim.poly->count : -1);
  for (int t = 0; dim.poly && t < dim.poly->count; t++) {
    const mf_monomial *term = &dim.poly->terms[t];
    put(w, term->coefficient);
    put(w, term->degree);
    for (int i = 0; i < term->degree; i++) put_symbol(w, term->symbols[i]);
  }
}

static void put_constant(writer *w, mf_constant *constant) {
  mf_tensor tensor;
  mf_error unreadable; /* the check itself will say so */
  put(w, constant->type);
  put(w, constant->rank);
  for (int axis = 0; axis < constant->rank; axis++) put(w, constant->shape[axis]);
  bool readable = mf_constant_read(constant, &tensor, &unreadable) == MF_OK;
  put(w, readable);
  if (readable) put_bytes(w, tensor.data, mf_tensor_bytes(&tensor));
}

static void put_graph_number(writer *w, const mf_graph *graph) {
  int number = 0;
  while (number < w->graphs.count && w->graphs.items[number] != graph) number++;
  put(w, number);
  if (number == w->graphs.count) (void)MF_PUSH(w->arena, &w->graphs, graph);
}

static void put_attr(writer *w, const mf_attr *attr) {
  put_text(w, attr->name);
  put_text(w, attr->ref);
  put(w, attr->kind);
  if (attr->ref) return;
  put(w, attr->count);
  switch (attr->kind) {
  case MF_ATTR_FLOAT: put_bytes(w, &attr->f, sizeof attr->f); break;
  case MF_ATTR_INT: put(w, attr->i); break;
  case MF_ATTR_STRING: put_text(w, attr->s); break;
  case MF_ATTR_TENSOR: put_constant(w, attr->tensor); break;
  case MF_ATTR_GRAPH: put_graph_number(w, attr->graph); break;
  case MF_ATTR_FLOATS: put_bytes(w, attr->floats, (size_t)attr->count * sizeof *attr->floats); break;
  default:
    for (int i = 0; i < attr->count; i++) {
      if (attr->kind == MF_ATTR_INTS) put(w, attr->ints[i]);
      if (attr->kind == MF_ATTR_STRINGS) put_text(w, attr->strings[i]);
      if (attr->kind == MF_ATTR_TENSORS) put_constant(w, attr->tensors[i]);
      if (attr->kind == MF_ATTR_GRAPHS) put_graph_number(w, attr->graphs[i]);
    }
  }
}

/* All of a node but its connections. */
static void put_operation(writer *w, const mf_node *node) {
  put_text(w, node->domain);
  put_text(w, node->op_type);
  put(w, node->op ? node->op->since : node->function ? -1 : -2);
  put(w, node->input_count);
  put(w, node->output_count);
  put(w, node->attrs.count);
  MF_EACH (attr, &node->attrs) put_attr(w, attr);
  if (node->op || !node->function) return;
  put_graph_number(w, node->function->body);
  put(w, node->function->attrs.count);
  MF_EACH (attr, &node->function->attrs) put_attr(w, attr);
}

static void put_inner_value(writer *w, const mf_value *value) {
  void **place = value ? mf_map_slot(&w->inner_values, w->arena, &value->id, sizeof value->id) : NULL;
  if (place && !*place) {
    *place = mf_arena_copy(w->arena, &w->inner_count, 1, sizeof w->inner_count);
    w->inner_count++;
  }
  put(w, place && *place ? *(const int *)*place : -1);
}

static void put_graph(writer *w, const mf_graph *graph) {
  put(w, graph->inputs.count);
  MF_EACH (input, &graph->inputs) put_inner_value(w, *input);
  MF_EACH (initializer, &graph->initializers) {
    if ((*initializer)->removed) continue;
    put_inner_value(w, *initializer);
    put_constant(w, (*initializer)->initializer);
  }
  put_inner_value(w, NULL);
  put(w, graph->node_count);
  MF_EACH_NODE (node, graph) {
    put_operation(w, node);
    for (int i = 0; i < node->input_count; i++) put_inner_value(w, node->inputs[i].value);
    for (int i = 0; i < node->output_count; i++) put_inner_value(w, node->outputs[i]);
  }
  put(w, graph->outputs.count);
  MF_EACH (output, &graph->outputs) put_inner_value(w, (*output)->value);
}

static void put_slot(writer *w, const mf_slot *slot) {
  const mf_facts *facts = &slot->value->facts;
  put(w, 2 * slot->source +
             ((slot->source == MF_SLOT_WEIGHTS && slot->relied_on) || mf_slot_stands_for_product(slot)));
  if (slot->source == MF_SLOT_LITERAL) {
    put_constant(w, facts->constant);
    return;
  }
  put(w, facts->type);
  put(w, facts->rank);
  for (int axis = 0; axis < facts->rank; axis++) put_dim(w, facts->dims[axis]);
  if (slot->source != MF_SLOT_SIZES) return;
  for (int64_t i = 0, count = mf_facts_count(facts); i < count; i++) put_dim(w, facts->elements[i]);
}

bool mf_region_write_key(mf_arena *arena, const mf_region *region, mf_region_key *key) {
  enum { USUAL_SIZE = 1024 };
  *key = (mf_region_key){.items = MF_NEW(arena, char, USUAL_SIZE), .capacity = USUAL_SIZE};
  if (!key->items) return false;
  writer w = {.arena = arena, .key = key};
  put_bytes(&w, &region->tolerance, sizeof region->tolerance);
  put(&w, region->runtime != NULL);
  put(&w, region->slots.count);
  MF_EACH (slot, &region->slots) put_slot(&w, slot);
  put(&w, region->assumed.count);
  MF_EACH (assumption, &region->assumed) {
    put(&w, mf_region_slot_of(region, assumption->value));
    put(&w, assumption->form);
    put_bytes(&w, (double[]){assumption->least, assumption->most}, 2 * sizeof(double));
  }
  put(&w, region->original_steps);
  put(&w, region->steps.count);
  MF_EACH (step, &region->steps) {
    put_operation(&w, step->node);
    put(&w, step->read_count);
    for (int i = 0; i < step->read_count; i++) put(&w, step->reads[i]);
    for (int i = 0; i < step->node->output_count; i++) put(&w, step->writes[i]);
    for (int i = step->node->input_count; i < step->read_count; i++)
      if (step->reads[i] != MF_NO_SLOT) put_inner_value(&w, region->slots.items[step->reads[i]].value);
  }
  put(&w, region->pairs.count);
  MF_EACH (pair, &region->pairs) {
    put(&w, pair->old);
    put(&w, pair->with);
  }
  for (int i = 0; i < w.graphs.count; i++) put_graph(&w, w.graphs.items[i]);
  return !arena->failed;
}
