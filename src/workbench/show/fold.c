/* Finding repeated layers. Exporters list a model layer by layer, so they are a stretch of the node list that
 * matches itself one period on, in ops, attributes, fixed sizes and wiring. Names play no part. */
#include "rewrite/match/describe.h"
#include "workbench/show/picture.h"

#include <string.h>

enum { PERIODS_TRIED = 12, MOST_FOLDS = 16, FEWEST_HIDDEN = 12 };

typedef struct {
  mf_arena *arena;
  mf_box **nodes; /* the boxes of nodes, in order */
  int count;
  int *place; /* by box index: among `nodes`, or -1 */
  int *kinds; /* by place: equal for nodes that look alike */
} folder;

typedef struct {
  int start, length, period;
} stretch;

static const char *looks_of(mf_arena *scratch, const mf_node *node) {
  mf_texts parts = {0};
  (void)MF_PUSH(scratch, &parts, mf_node_op_text(scratch, node));
  MF_EACH (attr, &node->attrs) (void)MF_PUSH(scratch, &parts, mf_describe_attr(scratch, attr));
  for (int i = 0; i < node->output_count; i++) {
    const mf_facts *facts = node->outputs[i] ? &node->outputs[i]->facts : &(mf_facts){0};
    int64_t sizes[MF_MAX_RANK];
    for (int axis = 0; axis < facts->rank; axis++)
      sizes[axis] = facts->dims[axis].poly ? -1 : facts->dims[axis].constant;
    MF_ADD_TEXT(scratch, &parts, "%d%s", facts->type,
                facts->rank < 0 ? "" : mf_shape_text(facts->rank, sizes).text);
  }
  return mf_join(scratch, &parts, " ");
}

/* Also votes for periods: a node that comes once a layer votes for the layer's length, with that weight. */
static void find_kinds(folder *f, int64_t *votes) {
  mf_arena scratch = {0};
  mf_map latest = {0};
  for (int at = 0; at < f->count; at++) {
    mf_arena_reset(&scratch);
    const char *looks = looks_of(&scratch, f->nodes[at]->node);
    f->arena->failed |= scratch.failed;
    void **slot = mf_map_slot(&latest, f->arena, looks, strlen(looks));
    if (!slot) break;
    const mf_box *like = *slot;
    int before = like ? f->place[like->index] : at;
    f->kinds[at] = like ? f->kinds[before] : at;
    votes[at - before] += at - before;
    *slot = f->nodes[at];
  }
  mf_arena_free(&scratch);
}

/* What comes from before the stretch may differ: the first layer reads the embedding, the others a layer. */
static bool repeats_itself(const folder *f, int start, int at, int period) {
  const mf_box *a = f->nodes[at], *b = f->nodes[at + period];
  if (a->fold || b->fold || f->kinds[at] != f->kinds[at + period] || a->edges.count != b->edges.count)
    return false;
  for (int i = 0; i < a->edges.count; i++) {
    int from = f->place[a->edges.items[i].from->index], later = f->place[b->edges.items[i].from->index];
    if (from >= start ? later != from + period : later >= start + period) return false;
  }
  return true;
}

static int hidden_by(stretch s) { return s.period ? (s.length / s.period - 1) * s.period : 0; }

static stretch longest_stretch(const folder *f, int period, stretch best) {
  for (int start = 0, end; start + period < f->count; start = end + 1) {
    for (end = start; end + period < f->count && repeats_itself(f, start, end, period);) end++;
    stretch found = {start, end - start + period, period};
    if (hidden_by(found) > hidden_by(best)) best = found;
  }
  return best;
}

/* Where the stretch is longer than whole layers, they begin where the fewest edges run from one to the next.
 */
static int best_start(const folder *f, stretch s) {
  int *change = MF_NEW(f->arena, int, s.length + 1);
  if (!change) return s.start;
  for (int to = 0; to < s.length; to++)
    MF_EACH (edge, &f->nodes[s.start + to]->edges) {
      int from = f->place[edge->from->index] - s.start;
      if (from >= 0) change[from + 1]++, change[to + 1]--;
    }
  int best = 0, fewest = INT_MAX;
  for (int at = 0, crossing = 0; at <= s.period + s.length % s.period; at++) {
    crossing += change[at];
    if (at >= s.period && crossing < fewest) fewest = crossing, best = at - s.period;
  }
  return s.start + best;
}

static bool fold_once(folder *f, mf_picture *picture, const int *periods) {
  stretch best = {0};
  for (int i = 0; i < PERIODS_TRIED && periods[i]; i++) best = longest_stretch(f, periods[i], best);
  mf_layer_fold *fold = hidden_by(best) < FEWEST_HIDDEN ? NULL : MF_NEW(f->arena, mf_layer_fold, 1);
  if (!fold || !MF_PUSH(f->arena, &picture->folds, fold)) return false;
  *fold = (mf_layer_fold){best.period, best.length / best.period};
  mf_box **first = f->nodes + best_start(f, best);
  for (int at = 0; at < fold->period * fold->repeats; at++) {
    first[at]->fold = fold;
    first[at]->shown_as = first[at % fold->period];
    first[at]->is_hidden = at >= fold->period;
  }
  return true;
}

/* Inputs that only hidden layers read go with them, as do outputs that the first layer has too. */
static void fold_ends(mf_arena *arena, const mf_picture *picture) {
  mf_map outputs = {0};
  for (int is_shown = 0; is_shown < 2; is_shown++)
    MF_EACH (box, &picture->boxes)
      MF_EACH (edge, &(*box)->edges)
        if (!edge->from->node && (*box)->is_hidden != is_shown) edge->from->is_hidden = !is_shown;
  MF_EACH (it, &picture->boxes) {
    mf_box *box = *it;
    if (box->node || !box->edges.count || !box->edges.items[0].from->fold) continue;
    int key[] = {box->edges.items[0].from->shown_as->index, box->value->index};
    void **first = mf_map_slot(&outputs, arena, key, sizeof key);
    if (!first) return;
    if (!*first) *first = box;
    box->shown_as = *first;
    box->is_hidden = box->shown_as != box;
  }
}

void mf_fold_layers(mf_arena *arena, mf_picture *picture) {
  int total = picture->boxes.count, periods[PERIODS_TRIED] = {0};
  folder f = {arena, MF_NEW(arena, mf_box *, total), 0, MF_NEW(arena, int, total), MF_NEW(arena, int, total)};
  int64_t *votes = MF_NEW(arena, int64_t, total + 1);
  if (arena->failed) return;
  MF_EACH (box, &picture->boxes) {
    f.place[(*box)->index] = (*box)->node ? f.count : -1;
    if ((*box)->node) f.nodes[f.count++] = *box;
  }
  find_kinds(&f, votes);
  for (int i = 0; i < PERIODS_TRIED; i++) {
    for (int period = 1; period < f.count; period++)
      if (votes[period] > votes[periods[i]]) periods[i] = period;
    votes[periods[i]] = 0;
  }
  while (picture->folds.count < MOST_FOLDS && fold_once(&f, picture, periods)) continue;
  fold_ends(arena, picture);
}
