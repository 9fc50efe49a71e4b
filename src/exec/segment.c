/* The segmenter: cuts a graph into the steps that run it.
 *
 * It walks from the outputs back, so it meets all readers of a value before its maker. A node that has a
 * formula joins the first of its readers' segments, if that is a region. It then still runs before all its
 * other readers, and its result becomes one more output of the region. Any other node is a segment of its
 * own.
 *
 * The cost model is bytes moved. Joining saves reading the node's result back, and writing it too unless
 * others read it. So a node joins unless it moves no bytes by itself and would have to in the region: see
 * why_apart. What is stored inside a region is decided later, on real sizes, by kernels/program/lower.c. */
#include "exec/plan.h"

#include "ops/fast/trace.h"

/* This bounds the time that one program takes to compile. */
enum { LARGEST_REGION = 256 };

/* A segment in the making. */
struct mf_part {
  int number;                    /* parts that run earlier have higher ones */
  MF_VEC(const mf_node *) nodes; /* last to first */
  bool is_open;                  /* more nodes may join it */
  bool has_work;                 /* some node of it does more than give a view or sizes */
  const char *cut;               /* why its last node did not join its reader, or NULL */
};

typedef struct {
  mf_plan *plan;
  mf_value_marks *marks;
  const mf_graph *graph;
  mf_arena scratch;
  MF_VEC(mf_part *) parts; /* last to first */
  mf_map part_of_node;
  mf_part *part; /* that the node in hand belongs to */
} segmenter;

/* ---- Joining nodes ---- */

static void mark_read(void *context, mf_value *value) {
  segmenter *s = context;
  if (value->graph != s->graph) return; /* the node that owns this graph reads it */
  mf_value_marks *marks = &s->marks[value->id];
  marks->shared |= marks->needed && marks->first_reader != s->part;
  marks->needed = true;
  if (!marks->first_reader || marks->first_reader->number < s->part->number) marks->first_reader = s->part;
}

/* The marks of all its outputs together. */
static mf_value_marks readers_of(const segmenter *s, const mf_node *node) {
  mf_value_marks all = {0};
  for (int i = 0; i < node->output_count; i++) {
    if (!node->outputs[i] || node->outputs[i]->facts.constant) continue;
    const mf_value_marks *one = &s->marks[node->outputs[i]->id];
    if (!one->needed) continue;
    all.shared |= one->shared || (all.needed && all.first_reader != one->first_reader);
    all.gives_sizes |= one->gives_sizes;
    all.needed = true;
    if (!all.first_reader || (one->first_reader && one->first_reader->number > all.first_reader->number))
      all.first_reader = one->first_reader;
  }
  return all;
}

static bool takes(const mf_scheduler *scheduler, const mf_node *node) {
  return !scheduler->declines(&(mf_segment){.nodes = &node, .node_count = 1});
}

/* Whether the node moves no bytes when it runs by itself. */
static bool is_free(const mf_node *node) {
  return mf_computes_sizes(node) || takes(&mf_view_scheduler, node);
}

static bool can_be_in_region(const segmenter *s, const mf_node *node) {
  return !(s->plan->flags & (MF_PLAN_EVERY_VALUE | MF_PLAN_REFERENCE)) && !mf_trace_declines(node) &&
         !takes(&mf_expression_scheduler, node);
}

/* Why a node stays out of its first reader's region, or NULL. */
static const char *why_apart(const mf_node *node, mf_value_marks readers) {
  if (readers.shared && is_free(node)) return "others read it too, and by itself it copies nothing";
  if (readers.gives_sizes && !mf_computes_sizes(node)) return "its sizes depend on this result";
  return readers.first_reader->nodes.count < LARGEST_REGION ? NULL : "it is as large as a region may be";
}

/* A region stores its results, so one that ended in a view would copy what others could have read in place.
 * An output of the graph is stored anyway, and a Reshape changes nothing about how it is stored. */
static bool may_end_region(const mf_node *node, mf_value_marks readers) {
  if (!is_free(node)) return true;
  if (mf_computes_sizes(node)) return false;
  return !readers.first_reader || mf_node_only_reshapes(node);
}

static bool place_node(segmenter *s, const mf_node *node, mf_value_marks readers) {
  const bool fits = can_be_in_region(s, node),
             meets_region = fits && readers.first_reader && readers.first_reader->is_open;
  const char *reason = meets_region ? why_apart(node, readers) : NULL;
  s->part = readers.first_reader;
  if (!meets_region || reason) {
    if (!(s->part = MF_NEW(&s->scratch, mf_part, 1))) return false;
    *s->part =
        (mf_part){.number = s->parts.count, .is_open = fits && may_end_region(node, readers), .cut = reason};
    if (!MF_PUSH(&s->scratch, &s->parts, s->part)) return false;
  }
  s->part->has_work |= !is_free(node);
  mf_node_each_read(node, mark_read, s);
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i].value && mf_op_takes_sizes(node->op, i))
      s->marks[node->inputs[i].value->id].gives_sizes = true;
  return MF_PUSH(&s->scratch, &s->part->nodes, node);
}

/* ---- Joining regions ---- */

static bool is_region(const mf_part *part) { return part->is_open && part->has_work; }

static bool touches(const mf_part *part, const mf_value *value) {
  MF_EACH (node, &part->nodes)
    for (int i = 0; i < (*node)->input_count; i++)
      if ((*node)->inputs[i].value == value) return true;
  return false;
}

/* Whether two regions that run one after the other read the same tensor, which one pass could then serve. */
static bool should_merge(const segmenter *s, const mf_part *earlier, const mf_part *later) {
  if (!is_region(earlier) || !is_region(later) || earlier->nodes.count + later->nodes.count > LARGEST_REGION)
    return false;
  bool shares = false;
  MF_EACH (node, &earlier->nodes) {
    if (readers_of(s, *node).gives_sizes && !mf_computes_sizes(*node)) return false;
    for (int i = 0; i < (*node)->input_count && !shares; i++) {
      const mf_value *value = (*node)->inputs[i].value;
      shares = value && !value->facts.constant && !value->facts.elements && touches(later, value);
    }
  }
  return shares;
}

static bool merge_neighbours(segmenter *s) {
  for (int i = 1, later = 0; i < s->parts.count; i++) {
    mf_part *earlier = s->parts.items[i];
    if (!should_merge(s, earlier, s->parts.items[later])) {
      later = i;
      continue;
    }
    MF_EACH (node, &earlier->nodes) (void)MF_PUSH(&s->scratch, &s->parts.items[later]->nodes, *node);
    earlier->nodes.count = 0;
  }
  MF_EACH (part, &s->parts)
    MF_EACH (node, &(*part)->nodes) {
      void **slot = mf_map_slot(&s->part_of_node, &s->scratch, node, sizeof(mf_node *));
      if (slot) *slot = *part;
    }
  return !s->scratch.failed;
}

/* ---- Steps ---- */

static mf_part *part_of(const segmenter *s, const mf_node *node) {
  return mf_map_get(&s->part_of_node, &node, sizeof(mf_node *));
}

static bool is_read_outside(const segmenter *s, const mf_part *part, const mf_value *value) {
  MF_EACH_USE (use, value) {
    const mf_node *reader = mf_use_reader(use);
    if (!reader || (part_of(s, reader) && part_of(s, reader) != part)) return true;
  }
  return false;
}

static void list_ports(segmenter *s, const mf_part *part, mf_step *step) {
  mf_arena *arena = &s->plan->arena;
  const bool is_lone = step->segment.node_count == 1;
  for (int n = 0; n < step->segment.node_count; n++) {
    const mf_node *node = step->segment.nodes[n];
    for (int i = 0; i < node->input_count; i++) {
      mf_value *value = node->inputs[i].value;
      if (is_lone ||
          (value && part_of(s, value->producer) != part && mf_values_find(&step->inputs, value) < 0))
        (void)MF_PUSH(arena, &step->inputs, value);
    }
    for (int i = 0; i < node->output_count; i++)
      if (is_lone || (node->outputs[i] && is_read_outside(s, part, node->outputs[i])))
        (void)MF_PUSH(arena, &step->outputs, node->outputs[i]);
  }
}

/* Views and sizes with no work to join run one by one after all. */
static bool add_steps(segmenter *s, mf_schedule *schedule, const mf_part *part) {
  mf_arena *arena = &s->plan->arena;
  const int count = part->nodes.count, each = part->has_work ? count : 1;
  const mf_node **nodes = MF_NEW(arena, const mf_node *, count);
  for (int i = 0; nodes && i < count; i++) nodes[i] = part->nodes.items[count - 1 - i];
  for (int first = 0; nodes && first < count; first += each) {
    mf_step *step = MF_NEW(arena, mf_step, 1);
    if (!step || !MF_PUSH(arena, &schedule->steps, step)) return false;
    step->segment = (mf_segment){.nodes = nodes + first, .node_count = each};
    step->cut = first + each == count ? part->cut : NULL;
    list_ports(s, part, step);
  }
  return nodes;
}

bool mf_segment_graph(mf_plan *plan, mf_schedule *schedule, mf_value_marks *marks) {
  segmenter s = {.plan = plan, .marks = marks, .graph = schedule->graph};
  MF_EACH (output, &s.graph->outputs)
    if ((*output)->value->graph == s.graph)
      marks[(*output)->value->id] = (mf_value_marks){.needed = true, .shared = true};
  bool fine = true;
  for (const mf_node *node = s.graph->last; fine && node; node = node->prev) {
    const mf_value_marks readers = readers_of(&s, node);
    fine = !readers.needed || place_node(&s, node, readers);
  }
  fine = fine && merge_neighbours(&s);
  for (int i = s.parts.count - 1; fine && i >= 0; i--) fine = add_steps(&s, schedule, s.parts.items[i]);
  mf_arena_free(&s.scratch);
  return fine && !plan->arena.failed;
}
