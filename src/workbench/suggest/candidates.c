/* Finding the regions that a fusion could speed up. It goes by what ops cost and by sizes, and knows no
 * fusion. */
#include "workbench/suggest/suggest.h"

#include <math.h>
#include <stdlib.h>

/* A region must fit in a draft. The others are the least ratios of sizes at which a waste is reported. */
enum { LARGEST_REGION = 48, EXPANDED_BY = 2, DROPPED_BY = 2, LARGER_BY = 4 };

typedef struct {
  const mf_costs *costs;
  mf_arena *arena;
  mf_candidates found;
} finder;

/* ---- Nodes ---- */

static bool is_product(const mf_node *node) {
  return mf_node_is_heavy(node) && mf_node_kind(node) != MF_KIND_SOFTMAX;
}

/* Its time goes into moving bytes, and not into arithmetic. */
static bool is_light(const mf_node *node) {
  const mf_value *result = mf_node_output(node, 0);
  return node->op && result && !result->facts.elements && !result->facts.constant && !is_product(node) &&
         !mf_node_has_flag(node, MF_OP_CONTROL | MF_OP_RANDOM | MF_OP_READS_SHAPE);
}

static bool repeats_elements(const mf_node *node) {
  return mf_node_kind(node) == MF_KIND_EXPAND || mf_node_kind(node) == MF_KIND_TILE;
}

/* It only gives its input another shape, which costs nothing. */
static bool is_free(const mf_node *node) {
  return mf_node_has_flag(node, MF_OP_VIEW) && !repeats_elements(node) &&
         mf_node_kind(node) != MF_KIND_TRANSPOSE;
}

static bool reads_elements(const mf_use *use) { return !mf_node_has_flag(use->node, MF_OP_READS_SHAPE); }

/* The one node that reads the elements of a node's results, or NULL. */
static mf_node *sole_reader(const mf_node *node) {
  mf_node *reader = NULL;
  for (int i = 0; i < node->output_count; i++)
    for (const mf_use *use = node->outputs[i] ? node->outputs[i]->uses : NULL; use; use = use->next) {
      if (!reads_elements(use)) continue;
      if (!use->node || use->graph != node->graph || (reader && reader != use->node)) return NULL;
      reader = use->node;
    }
  return reader;
}

static double bytes_of(const finder *f, const mf_value *value) {
  return value ? f->costs->bytes[value->id] : 0;
}

static double bytes_read(const finder *f, const mf_node *node) {
  double bytes = 0;
  for (int i = 0; i < node->input_count; i++) bytes += bytes_of(f, node->inputs[i].value);
  return bytes;
}

/* ---- Regions ---- */

static bool holds(const mf_nodes *nodes, const mf_node *node) {
  MF_EACH (member, nodes)
    if (*member == node) return true;
  return false;
}

static void list_once(finder *f, mf_values *values, mf_value *value) {
  if (mf_values_find(values, value) < 0) (void)MF_PUSH(f->arena, values, value);
}

/* Whether two nodes hand a value over through memory, and not within one pass. */
static bool are_apart(const finder *f, const mf_node *a, const mf_node *b) {
  return !a || !b || f->costs->pass[a->id] != f->costs->pass[b->id];
}

/* Adds a node's time, traffic and ends to its region's. */
static void count_node(finder *f, mf_candidate *region, const mf_node *node) {
  bool moves = f->costs->pass[node->id] && !is_free(node);
  region->seconds += f->costs->seconds[node->id];
  for (int i = 0; i < node->input_count; i++) {
    mf_value *input = node->inputs[i].value;
    if (!input || mf_op_takes_sizes(node->op, i)) continue;
    bool is_outside = !holds(&region->nodes, input->producer);
    if (is_outside) list_once(f, &region->inputs, input);
    if (moves && (is_outside || are_apart(f, input->producer, node))) region->bytes += bytes_of(f, input);
  }
  for (int i = 0; i < node->output_count; i++) {
    mf_value *output = node->outputs[i];
    bool is_stored = false;
    for (const mf_use *use = output ? output->uses : NULL; use; use = use->next) {
      bool leaves = reads_elements(use) && !holds(&region->nodes, use->node);
      if (leaves) list_once(f, &region->results, output);
      is_stored |= leaves || (reads_elements(use) && are_apart(f, node, use->node));
    }
    if (moves && is_stored) region->bytes += bytes_of(f, output);
  }
}

static int in_running_order(const void *first, const void *second) {
  const mf_node *a = *(mf_node *const *)first, *b = *(mf_node *const *)second;
  return (a->order > b->order) - (a->order < b->order);
}

static mf_candidate measure(finder *f, const char *kind, mf_nodes nodes) {
  mf_candidate region = {kind, .nodes = nodes};
  if (nodes.count) qsort((void *)nodes.items, (size_t)nodes.count, sizeof(mf_node *), in_running_order);
  MF_EACH (node, &nodes) count_node(f, &region, *node);
  return region;
}

static void keep(finder *f, mf_candidate region) {
  if (region.results.count && region.seconds > 0) (void)MF_PUSH(f->arena, &f->found, region);
}

/* ---- Light ops that could be one pass over memory ---- */

static void offer_fusion(finder *f, mf_nodes nodes) {
  int working = 0;
  MF_EACH (node, &nodes) working += !is_free(*node);
  if (working < 2) return;
  mf_candidate region = measure(f, "fusion", nodes);
  double needed = 0;
  MF_EACH (value, &region.inputs) needed += bytes_of(f, *value);
  MF_EACH (value, &region.results) needed += bytes_of(f, *value);
  double saved = region.bytes > needed ? 1 - needed / region.bytes : 0;
  region.gain = region.seconds * saved;
  region.advice =
      saved > 0.01 ? mf_format(f->arena, "as one pass, these ops would move %.0f%% fewer bytes", 100 * saved)
                   : "these ops already run as one pass here, but may not on another runtime";
  keep(f, region);
}

/* The region that holds all readers of a node's results, or NULL. */
static mf_nodes *region_of_readers(const mf_node *node, mf_nodes *const *region_of) {
  mf_nodes *region = NULL;
  for (int i = 0; i < node->output_count; i++)
    for (const mf_use *use = node->outputs[i] ? node->outputs[i]->uses : NULL; use; use = use->next) {
      if (!reads_elements(use)) continue;
      mf_nodes *other = use->node ? region_of[use->node->id] : NULL;
      if (!other || (region && region != other)) return NULL;
      region = other;
    }
  return region && region->count < LARGEST_REGION ? region : NULL;
}

/* From the outputs back, a light node joins its readers if they all lie in one region. */
static void find_fusions(finder *f) {
  const mf_model *model = f->costs->model;
  mf_nodes **region_of = MF_NEW(f->arena, mf_nodes *, model->nodes.count);
  MF_VEC(mf_nodes *) regions = {0};
  for (mf_node *node = model->graph->last; node && !f->arena->failed; node = node->prev) {
    if (!is_light(node)) continue;
    mf_nodes *region = region_of_readers(node, region_of);
    if (!region && (region = MF_NEW(f->arena, mf_nodes, 1))) (void)MF_PUSH(f->arena, &regions, region);
    if (region && MF_PUSH(f->arena, region, node)) region_of[node->id] = region;
  }
  for (int i = regions.count - 1; i >= 0; i--) offer_fusion(f, *regions.items[i]);
}

/* ---- Waste ---- */

/* Lists a node, and the sole readers after it for as long as they pass. Returns the first that does not, or
 * NULL. */
static mf_node *follow(finder *f, mf_node *node, bool (*passes)(const mf_node *node), mf_nodes *chain) {
  do {
    if (!MF_PUSH(f->arena, chain, node)) return NULL;
    node = sole_reader(node);
  } while (node && passes(node) && chain->count < LARGEST_REGION);
  return node;
}

static bool is_view(const mf_node *node) { return mf_node_has_flag(node, MF_OP_VIEW); }

static void find_expansion(finder *f, mf_node *node) {
  double small = bytes_of(f, mf_node_input(node, 0)), large = bytes_of(f, node->outputs[0]);
  if (!(small > 0 && large >= EXPANDED_BY * small)) return;
  mf_nodes chain = {0};
  mf_node *reader = follow(f, node, is_view, &chain);
  double copying = measure(f, "", chain).seconds;
  if (reader && reader->op && !mf_node_subgraph(reader, 0)) (void)MF_PUSH(f->arena, &chain, reader);
  mf_candidate region = measure(f, "expanded", chain);
  /* The reader could also spare itself the repeats among what it reads. It reads at least the repeated
   * tensor, even where a view on the way has hidden its size. */
  double repeated_share = reader ? (large - small) / fmax(bytes_read(f, reader), large) : 0;
  region.gain = copying + (region.seconds - copying) * repeated_share;
  region.advice = mf_format(
      f->arena, "a tensor is only repeated, to %.0f times its size, and its reader could take it as it is",
      large / small);
  keep(f, region);
}

static bool picks_elements(const mf_node *node) {
  return mf_node_kind(node) == MF_KIND_SLICE || mf_node_kind(node) == MF_KIND_GATHER;
}

static bool keeps_elements(const mf_node *node) {
  return is_view(node) || mf_node_has_flag(node, MF_OP_POINTWISE);
}

static void find_dropped_product(finder *f, mf_node *product) {
  mf_nodes chain = {0};
  follow(f, product, keeps_elements, &chain);
  const mf_value *whole = chain.count ? mf_node_output(chain.items[chain.count - 1], 0) : NULL;
  double kept = 0;
  for (const mf_use *use = whole ? whole->uses : NULL; use; use = use->next) {
    if (!reads_elements(use)) continue;
    if (!picks_elements(use->node) || use != use->node->inputs || use->graph != product->graph) return;
    kept += bytes_of(f, mf_node_output(use->node, 0));
    (void)MF_PUSH(f->arena, &chain, use->node);
  }
  if (!(kept > 0 && bytes_of(f, whole) >= DROPPED_BY * kept)) return;
  mf_candidate region = measure(f, "dropped", chain);
  double dropped = 1 - kept / bytes_of(f, whole);
  region.gain = region.seconds * dropped;
  region.advice =
      mf_format(f->arena, "%.0f%% of a product's result is dropped; take the part from its inputs instead",
                100 * dropped);
  keep(f, region);
}

static void find_large_intermediate(finder *f, mf_node *product) {
  double read = bytes_read(f, product), made = bytes_of(f, product->outputs[0]);
  if (!(read > 0 && made >= LARGER_BY * read)) return;
  mf_nodes chain = {0};
  mf_node *next = follow(f, product, is_light, &chain);
  if (next && is_product(next)) (void)MF_PUSH(f->arena, &chain, next);
  mf_candidate region = measure(f, "intermediate", chain);
  double given = 0;
  MF_EACH (result, &region.results) given += bytes_of(f, *result);
  if (made < LARGER_BY * given) return;
  region.gain = region.seconds * (1 - fmax(read, given) / made);
  region.advice = mf_format(f->arena,
                            "a product's result is %.0f times the size of its inputs, and is then reduced; "
                            "another order of the ops, or tiles, would never store it",
                            made / read);
  keep(f, region);
}

mf_candidates mf_find_candidates(const mf_costs *costs) {
  finder f = {costs, .arena = costs->arena};
  find_fusions(&f);
  MF_EACH_NODE (node, costs->model->graph) {
    if (!node->op || !mf_node_output(node, 0)) continue;
    if (repeats_elements(node) && is_light(node)) find_expansion(&f, node);
    if (!is_product(node)) continue;
    find_dropped_product(&f, node);
    find_large_intermediate(&f, node);
  }
  return f.found;
}
