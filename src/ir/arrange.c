/* Where an edit's nodes go, so that the list stays in running order.
 *
 * They go at the front of what they replace. Whatever they need from further on moves up with them, which
 * happens when a match has several results or reuses a later value. The cost follows that span alone. */
#include "ir/links.h"

typedef struct {
  const mf_edit *edit;
  int64_t front;        /* nodes ordered before this are in place already */
  int64_t open, placed; /* marks */
  mf_nodes stack;
  bool follow_replacements;
  bool cycle;
} arranger;

static void push_producer(void *context, mf_value *value) {
  arranger *a = context;
  if (a->follow_replacements)
    MF_EACH (replacement, &a->edit->replacements)
      if (replacement->old == value) {
        value = replacement->with;
        break;
      }
  mf_node *producer = value->graph == a->edit->graph ? value->producer : NULL;
  if (!producer || producer->mark == a->placed || (producer->linked && producer->order < a->front)) return;
  if (producer->mark == a->open)
    a->cycle = true;
  else
    (void)MF_PUSH(a->edit->scratch, &a->stack, producer);
}

static void drain(arranger *a, mf_nodes *moved) {
  while (a->stack.count && !a->cycle) {
    mf_node *top = a->stack.items[a->stack.count - 1];
    if (top->mark != a->open && top->mark != a->placed) {
      top->mark = a->open;
      a->follow_replacements = top->linked;
      mf_node_each_read(top, push_producer, a);
      continue;
    }
    a->stack.count--;
    if (top->mark == a->open) (void)MF_PUSH(a->edit->scratch, moved, top);
    top->mark = a->placed;
  }
}

bool mf_edit_arrange(const mf_edit *edit, mf_nodes *moved, mf_node **next) {
  mf_model *model = edit->graph->model;
  mf_node *front = NULL;
  MF_EACH (replacement, &edit->replacements) {
    mf_node *at = replacement->old->producer ? replacement->old->producer : edit->graph->first;
    if (at && (!front || at->order < front->order)) front = at;
  }
  arranger a = {.edit = edit, .front = front ? front->order : INT64_MAX};
  a.open = mf_model_new_mark(model);
  a.placed = mf_model_new_mark(model);
  MF_EACH (node, &edit->nodes) {
    if ((*node)->mark != a.placed) (void)MF_PUSH(edit->scratch, &a.stack, *node);
    drain(&a, moved);
  }
  MF_EACH (replacement, &edit->replacements) {
    a.follow_replacements = false;
    push_producer(&a, replacement->with);
    drain(&a, moved);
  }
  while (front && front->mark == a.placed) front = front->next;
  *next = front;
  return !a.cycle;
}

bool mf_edit_makes_cycle(const mf_edit *edit) {
  mf_nodes moved = {0};
  mf_node *next;
  return !mf_edit_arrange(edit, &moved, &next);
}
