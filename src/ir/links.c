#include "ir/links.h"

/* The first use's `prev` is the last, so that uses stay in the order in which they were made. */
void mf_use_link(mf_use *use) {
  mf_value *value = use->value;
  if (!value) return;
  use->next = NULL;
  use->prev = value->uses ? value->uses->prev : NULL;
  *(use->prev ? &use->prev->next : &value->uses) = use;
  value->uses->prev = use;
  value->use_count++;
  value->output_use_count += !use->node;
}

void mf_use_unlink(mf_use *use) {
  mf_value *value = use->value;
  if (!value) return;
  (use->next ? use->next : value->uses)->prev = use->prev;
  *(use == value->uses ? &value->uses : &use->prev->next) = use->next;
  use->prev = use->next = NULL;
  value->use_count--;
  value->output_use_count -= !use->node;
}

/* Orders are spaced out, so that most insertions renumber nothing. */
static const int64_t ORDER_STEP = (int64_t)1 << 32;

/* Numbers `node` by spreading out as few of its successors as leaves room: n nodes need a span of n * n,
 * which keeps the amortized cost logarithmic (Dietz and Sleator). */
static void number(mf_node *node) {
  int64_t low = node->prev ? node->prev->order : 0, count = 1;
  mf_node *end = node->next;
  for (; end && end->order - low <= (count + 1) * (count + 1); end = end->next) count++;
  int64_t step = end ? (end->order - low) / (count + 1) : ORDER_STEP;
  for (; node != end; node = node->next) node->order = low += step;
}

void mf_node_list_insert(mf_node *node, mf_node *next) {
  mf_graph *graph = node->graph;
  node->next = next;
  node->prev = next ? next->prev : graph->last;
  *(node->prev ? &node->prev->next : &graph->first) = node;
  *(next ? &next->prev : &graph->last) = node;
  graph->node_count++;
  number(node);
}

void mf_node_list_remove(mf_node *node) {
  mf_graph *graph = node->graph;
  *(node->prev ? &node->prev->next : &graph->first) = node->next;
  *(node->next ? &node->next->prev : &graph->last) = node->prev;
  node->prev = node->next = NULL;
  graph->node_count--;
}
