/* Ordering the nodes of a graph that was built out of order. */
#include "ir/links.h"

typedef enum { UNSEEN, OPEN, PLACED } progress;

typedef struct {
  mf_graph *graph;
  mf_arena arena;
  mf_nodes stack, sorted;
  unsigned char *progress; /* by node id */
  const mf_node *reader;
  const mf_node *on_cycle;
  bool in_order;
} sorter;

static void note_disorder(void *context, mf_value *value) {
  sorter *s = context;
  if (value->graph == s->graph && value->producer && value->producer->order >= s->reader->order)
    s->in_order = false;
}

static void push_producer(void *context, mf_value *value) {
  sorter *s = context;
  mf_node *producer = value->graph == s->graph ? value->producer : NULL;
  if (!producer || s->progress[producer->id] == PLACED) return;
  if (s->progress[producer->id] == OPEN)
    s->on_cycle = producer;
  else
    (void)MF_PUSH(&s->arena, &s->stack, producer);
}

/* Adds `node` to the new order, after all that it needs. */
static void place(sorter *s, mf_node *node) {
  (void)MF_PUSH(&s->arena, &s->stack, node);
  while (s->stack.count && !s->on_cycle && !s->arena.failed) {
    mf_node *top = s->stack.items[s->stack.count - 1];
    if (s->progress[top->id] == UNSEEN) {
      s->progress[top->id] = OPEN;
      mf_node_each_read(top, push_producer, s);
      continue;
    }
    s->stack.count--;
    if (s->progress[top->id] == PLACED) continue;
    s->progress[top->id] = PLACED;
    (void)MF_PUSH(&s->arena, &s->sorted, top);
  }
}

mf_status mf_graph_sort(mf_graph *graph, mf_error *err) {
  sorter s = {.graph = graph, .in_order = true};
  MF_EACH_NODE (node, graph) {
    s.reader = node;
    mf_node_each_read(node, note_disorder, &s);
  }
  if (s.in_order) return MF_OK;
  s.progress = MF_NEW(&s.arena, unsigned char, graph->model->nodes.count);
  MF_EACH_NODE (node, graph) place(&s, node);
  mf_status status = s.arena.failed ? mf_fail_memory(err) : MF_OK;
  if (s.on_cycle)
    status = mf_fail(err, MF_EMODEL, "the graph has a cycle: %s \"%s\" depends on its own result",
                     s.on_cycle->op_type, mf_node_label(s.on_cycle));
  if (status == MF_OK)
    MF_EACH (node, &s.sorted) {
      mf_node_list_remove(*node);
      mf_node_list_insert(*node, NULL);
    }
  mf_arena_free(&s.arena);
  return status;
}
