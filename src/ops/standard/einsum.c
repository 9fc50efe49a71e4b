/* Einsum. Its equation is an axis map, from which its shape and its evaluation both follow. */
#include "ops/core/arithmetic.h"

enum { LETTERS = 52, ELLIPSIS = LETTERS, MOST_INPUTS = MF_WALK_TENSORS - 1 };

/* One operand of the equation: letters as their places in A-Za-z, and at most one ELLIPSIS. */
typedef struct {
  int count, letters;
  int items[MF_MAX_RANK + 1];
} term;

typedef struct {
  term inputs[MOST_INPUTS], output;
  int uses[LETTERS + 1];
} equation;

/* Reads up to the next comma, arrow or end. */
static bool parse_term(const char **text, term *out) {
  for (const char *at = *text;; at++) {
    if (*at == ' ') continue;
    *text = at;
    if (!*at || *at == ',' || *at == '-') return true;
    if (out->count > MF_MAX_RANK) return false;
    if (strncmp(at, "...", 3) == 0 && out->count == out->letters) {
      out->items[out->count++] = ELLIPSIS;
      at += 2;
      continue;
    }
    bool upper = *at >= 'A' && *at <= 'Z';
    if (!upper && (*at < 'a' || *at > 'z')) return false;
    out->items[out->count++] = upper ? *at - 'A' : *at - 'a' + LETTERS / 2;
    out->letters++;
  }
}

/* Without an arrow, the output is the ellipsis and then, in order, the letters that come once. */
static bool imply_output(equation *e) {
  term *out = &e->output;
  out->items[out->count++] = ELLIPSIS;
  for (int letter = 0; letter < LETTERS; letter++) {
    if (e->uses[letter] != 1) continue;
    if (out->count > MF_MAX_RANK) return false;
    out->items[out->count++] = letter;
    out->letters++;
  }
  return true;
}

static bool parse(const mf_shape_call *call, equation *e) {
  const char *text = mf_node_string(call->node, "equation");
  *e = (equation){0};
  if (call->input_count > MOST_INPUTS) return false;
  for (int input = 0; input < call->input_count; input++) {
    term *t = &e->inputs[input];
    if ((input > 0 && *text++ != ',') || !parse_term(&text, t)) return false;
    for (int i = 0; i < t->count; i++) e->uses[t->items[i]]++;
  }
  if (!*text) return imply_output(e);
  if (strncmp(text, "->", 2) != 0) return false;
  text += 2;
  if (!parse_term(&text, &e->output) || *text) return false;
  uint64_t seen = 0;
  for (int i = 0; i < e->output.count; i++) {
    int item = e->output.items[i];
    if (item != ELLIPSIS && (!e->uses[item] || seen >> item & 1)) return false;
    seen |= UINT64_C(1) << item;
  }
  return true;
}

/* labels[item] is the item's label plus 1, or 0 before its first use. The ellipsis ends at label `widest`. */
static void label_term(mf_axis_map *map, int *labels, int widest, const term *t, int rank, mf_axis *axes,
                       mf_axis_role role) {
  for (int i = 0; i < t->count; i++) {
    int item = t->items[i], count = item == ELLIPSIS ? rank - t->letters : 1;
    if (item != ELLIPSIS && !labels[item]) labels[item] = mf_axes_labels(map, 1) + 1;
    mf_axes_run(axes, count, item == ELLIPSIS ? widest - count : labels[item] - 1, role);
    axes += count;
  }
}

static bool einsum_axes(const mf_shape_call *call, mf_axis_map *map) {
  equation e;
  if (!parse(call, &e)) return false;
  int widest = 0, labels[LETTERS] = {0};
  for (int input = 0; input < call->input_count; input++) {
    const term *t = &e.inputs[input];
    int width = call->in[input]->rank - t->letters;
    if (width < 0 || (width > 0 && t->count == t->letters)) return false;
    if (width > widest) widest = width;
  }
  int rank = map->output_ranks[0] = e.output.letters + (e.output.count > e.output.letters ? widest : 0);
  if (rank > MF_MAX_RANK) return false;
  mf_axes_labels(map, widest);
  for (int input = 0; input < call->input_count; input++)
    label_term(map, labels, widest, &e.inputs[input], call->in[input]->rank, map->inputs[input],
               MF_AXIS_BROADCAST);
  label_term(map, labels, widest, &e.output, rank, map->outputs[0], MF_AXIS_SAME);
  return true;
}

static mf_status einsum_shape(mf_shape_call *call) {
  mf_axis_map map = {0};
  MF_TRY(mf_require_numbers(call));
  if (mf_ranks_known(call) && !einsum_axes(call, &map))
    return mf_refuse(call, "the equation \"%s\" is malformed, or does not suit the inputs",
                     mf_node_string(call->node, "equation"));
  return mf_shape_from_axes(call);
}

/* The tensor with one axis for each label. Axes that share a label become its diagonal. */
static mf_tensor by_label(const mf_tensor *tensor, const mf_axis *axes, int labels, int64_t *sizes) {
  mf_tensor view = {tensor->data, tensor->type, .rank = labels};
  for (int label = 0; label < labels; label++) view.shape[label] = 1;
  for (int axis = 0; axis < tensor->rank; axis++) {
    int label = axes[axis].label;
    if (tensor->shape[axis] == 1) continue;
    view.shape[label] = sizes[label] = tensor->shape[axis];
    view.strides[label] += tensor->strides[axis];
  }
  return view;
}

/* Tensor 0 of the walk is the output, and the inputs follow. */
#define ADD_PRODUCTS(type)                                                                                   \
  for (int64_t i = 0; i < walk.length; i++) {                                                                \
    type product = MF_RUN_ITEM(type, &views[1], walk, 1, i);                                                 \
    for (int t = 2; t < count; t++) product *= MF_RUN_ITEM(type, &views[t], walk, t, i);                     \
    MF_RUN_ITEM(type, views, walk, 0, i) += product;                                                         \
  }

static mf_status einsum_eval(mf_eval_call *call) {
  mf_axis_map map = {0};
  if (!einsum_axes(call->shape, &map) || map.label_count > MF_MAX_RANK)
    return mf_decline(call, "an equation over more than %d axes has no evaluator", MF_MAX_RANK);
  int count = call->input_count + 1;
  int64_t sizes[MF_MAX_RANK];
  mf_tensor views[MF_WALK_TENSORS] = {0};
  const mf_tensor *walked[MF_WALK_TENSORS];
  for (int label = 0; label < map.label_count; label++) sizes[label] = 1;
  for (int t = 0; t < count; t++) {
    views[t] = by_label(t ? &call->in[t - 1] : call->out, t ? map.inputs[t - 1] : map.outputs[0],
                        map.label_count, sizes);
    walked[t] = &views[t];
  }
  MF_TRY(mf_shape_check(map.label_count, sizes, call->err));
  mf_tensor_broadcast(views, map.label_count, sizes, views);
  mf_walk walk;
  for (mf_walk_start(&walk, count, walked); !walk.done; mf_walk_next(&walk)) {
    if (call->out->type == MF_FLOAT64) {
      ADD_PRODUCTS(double)
    } else {
      ADD_PRODUCTS(uint64_t)
    }
  }
  return MF_OK;
}

const mf_op mf_einsum_ops[] = {{MF_OP("Einsum", 12, 1, MF_VARIADIC, 1, 1),
                                MF_ATTRS(MF_ATTR("equation", STRING, .required = true)), .flags = MF_OP_HEAVY,
                                .shape = einsum_shape, .axes = einsum_axes, .eval = einsum_eval,
                                .kind = MF_KIND_PRODUCT},
                               MF_END_OF_OPS};
