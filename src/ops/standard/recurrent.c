/* RNN, GRU and LSTM. Each step turns one row of the input and the hidden state into the next state. */
#include "ops/core/arithmetic.h"

#include <strings.h>

enum { DATA, WEIGHTS, RECURRENCE, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
enum { ALL_HIDDEN, LAST_HIDDEN, LAST_CELL };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};

/* Rows of the weights come in this many groups of `hidden`. */
enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4 };

static int gate_count(const mf_node *node) {
  return mf_op_attr(node->op, "input_forget")          ? LSTM_GATES
         : mf_op_attr(node->op, "linear_before_reset") ? GRU_GATES
                                                       : RNN_GATES;
}

static int direction_count(const mf_node *node) {
  return 1 + (mf_node_choice(node, "direction", directions) == BIDIRECTIONAL);
}

/* ---- Shapes ---- */

static mf_status check_state(mf_shape_call *call, int input, int output, const mf_dim *dims) {
  MF_TRY(mf_require_shape(call, input, "an initial state", 3, dims));
  mf_shape_set(&call->out[output], 3, dims);
  return MF_OK;
}

static mf_status recurrent_shape(mf_shape_call *call) {
  const mf_node *node = call->node;
  MF_TRY(mf_require_choice(call, "direction", directions));
  MF_TRY(mf_require_within(call, "layout", 0, 1));
  MF_TRY(mf_require_within(call, "hidden_size", 0, INT32_MAX));
  MF_TRY(mf_require_float(call, DATA));
  MF_TRY(mf_require_same_type(call, ~(1U << LENGTHS)));
  MF_TRY(mf_require_integer(call, LENGTHS));
  for (int input = DATA; input <= RECURRENCE; input++) MF_TRY(mf_require_rank(call, input, 3, 3));
  bool batch_first = mf_node_int(node, "layout");
  const mf_dim unknown[] = {mf_dim_unknown(), mf_dim_unknown(), mf_dim_unknown()};
  const mf_dim *x = call->in[DATA]->rank == 3 ? call->in[DATA]->dims : unknown;
  mf_dim hidden = mf_node_attr(node, "hidden_size") ? mf_dim_of(mf_node_int(node, "hidden_size"))
                  : call->in[RECURRENCE]->rank == 3 ? call->in[RECURRENCE]->dims[2]
                                                    : unknown[0];
  mf_dim ways = mf_dim_of(direction_count(node)), batch = x[!batch_first], steps = x[batch_first];
  mf_dim rows = mf_dim_mul(call->sizes, hidden, mf_dim_of(gate_count(node)));
  MF_TRY(MF_REQUIRE_SHAPE(call, WEIGHTS, "W", ways, rows, x[2]));
  MF_TRY(MF_REQUIRE_SHAPE(call, RECURRENCE, "R", ways, rows, hidden));
  MF_TRY(MF_REQUIRE_SHAPE(call, BIAS, "B", ways, mf_dim_add(call->sizes, rows, rows)));
  MF_TRY(MF_REQUIRE_SHAPE(call, LENGTHS, "sequence_lens", batch));
  mf_shape_set(call->out, 4,
               batch_first ? (mf_dim[]){batch, steps, ways, hidden} : (mf_dim[]){steps, ways, batch, hidden});
  const mf_dim state[] = {batch_first ? batch : ways, batch_first ? ways : batch, hidden};
  MF_TRY(check_state(call, FIRST_HIDDEN, LAST_HIDDEN, state));
  if (gate_count(node) != LSTM_GATES) return MF_OK;
  MF_TRY(check_state(call, FIRST_CELL, LAST_CELL, state));
  return MF_REQUIRE_SHAPE(call, PEEPHOLES, "P", ways, mf_dim_mul(call->sizes, hidden, mf_dim_of(3)));
}

/* ---- Activations ---- */

enum {
  SIGMOID,
  TANH,
  RELU,
  AFFINE,
  LEAKY_RELU,
  THRESHOLDED_RELU,
  SCALED_TANH,
  HARD_SIGMOID,
  ELU,
  SOFTSIGN,
  SOFTPLUS
};

typedef struct {
  const char *name;
  int parameters; /* how many of alpha and beta it takes from the node's lists */
  double alpha, beta;
  int kind;
} activation;

static const activation activations[] = {{"Sigmoid", 0, 0, 0, SIGMOID},
                                         {"Tanh", 0, 0, 0, TANH},
                                         {"Relu", 0, 0, 0, RELU},
                                         {"Affine", 2, 1, 0, AFFINE},
                                         {"LeakyRelu", 1, 0.01, 0, LEAKY_RELU},
                                         {"ThresholdedRelu", 1, 1, 0, THRESHOLDED_RELU},
                                         {"ScaledTanh", 2, 1, 1, SCALED_TANH},
                                         {"HardSigmoid", 2, 0.2, 0.5, HARD_SIGMOID},
                                         {"Elu", 1, 1, 0, ELU},
                                         {"Softsign", 0, 0, 0, SOFTSIGN},
                                         {"Softplus", 0, 0, 0, SOFTPLUS}};

/* Unlike fmin and fmax, it keeps a NaN. */
static double clamp(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

static double apply(const activation *f, double x) {
  switch (f->kind) {
  case SIGMOID: return 1 / (1 + exp(-x));
  case TANH: return tanh(x);
  case RELU: return x < 0 ? 0 : x;
  case AFFINE: return f->alpha * x + f->beta;
  case LEAKY_RELU: return x < 0 ? f->alpha * x : x;
  case THRESHOLDED_RELU: return x <= f->alpha ? 0 : x;
  case SCALED_TANH: return f->alpha * tanh(f->beta * x);
  case HARD_SIGMOID: return clamp(f->alpha * x + f->beta, 0, 1);
  case ELU: return x < 0 ? f->alpha * expm1(x) : x;
  case SOFTSIGN: return x / (1 + fabs(x));
  default: return fmax(x, 0) + log1p(exp(-fabs(x)));
  }
}

/* An RNN has one for each direction, a GRU two and an LSTM three. */
static mf_status read_activations(const mf_eval_call *call, int each, activation *out) {
  const mf_attr *names = mf_node_attr(call->node, "activations");
  const mf_attr *lists[] = {mf_node_attr(call->node, "activation_alpha"),
                            mf_node_attr(call->node, "activation_beta")};
  int count = each * direction_count(call->node), taken[] = {0, 0};
  if (names && names->count < count) return mf_refuse(call, "it needs %d activations", count);
  for (int i = 0; i < count; i++) {
    int kind = each > 1 && i % each == 0 ? SIGMOID : TANH;
    if (names)
      for (kind = 0;
           kind < MF_COUNT(activations) && strcasecmp(activations[kind].name, names->strings[i]) != 0;)
        kind++;
    if (kind == MF_COUNT(activations))
      return mf_refuse(call, "there is no activation \"%s\"", names->strings[i]);
    out[i] = activations[kind];
    for (int k = 0; k < MF_COUNT(taken) && k < out[i].parameters; k++)
      if (lists[k] && taken[k] < lists[k]->count)
        *(k ? &out[i].beta : &out[i].alpha) = lists[k]->floats[taken[k]++];
  }
  return MF_OK;
}

/* ---- Steps ---- */

/* One direction, for one item of the batch. */
typedef struct {
  const mf_node *node;
  int gate_count;
  int64_t size, input_size;
  const double *weights, *recurrence, *bias, *peepholes; /* the last two may be NULL */
  const activation *functions;
  double clip;
  double *hidden, *cell, *gates; /* `gates` has room for one more group than there are */
} layer;

static double dot(const double *a, const double *b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

static double from_input(const layer *l, const double *x, int64_t row) {
  return dot(l->weights + row * l->input_size, x, l->input_size) + (l->bias ? l->bias[row] : 0);
}

static double from_state(const layer *l, const double *state, int64_t row) {
  return dot(l->recurrence + row * l->size, state, l->size) +
         (l->bias ? l->bias[l->gate_count * l->size + row] : 0);
}

static double gate(const layer *l, int function, double x) {
  return apply(&l->functions[function], clamp(x, -l->clip, l->clip));
}

static void rnn_step(const layer *l, const double *x) {
  for (int64_t i = 0; i < l->size; i++)
    l->gates[i] = gate(l, 0, from_input(l, x, i) + from_state(l, l->hidden, i));
  memcpy(l->hidden, l->gates, (size_t)l->size * sizeof *l->hidden);
}

/* The gates are update, reset and candidate. */
static void gru_step(const layer *l, const double *x) {
  int64_t n = l->size;
  double *update = l->gates, *reset = update + n, *candidate = reset + n, *kept = candidate + n;
  bool resets_late = mf_node_int(l->node, "linear_before_reset");
  for (int64_t i = 0; i < 2 * n; i++)
    l->gates[i] = gate(l, 0, from_input(l, x, i) + from_state(l, l->hidden, i));
  for (int64_t i = 0; i < n; i++) kept[i] = resets_late ? l->hidden[i] : reset[i] * l->hidden[i];
  for (int64_t i = 0; i < n; i++)
    candidate[i] = gate(
        l, 1, from_input(l, x, 2 * n + i) + (resets_late ? reset[i] : 1) * from_state(l, kept, 2 * n + i));
  for (int64_t i = 0; i < n; i++) l->hidden[i] = (1 - update[i]) * candidate[i] + update[i] * l->hidden[i];
}

static void lstm_step(const layer *l, const double *x) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  int64_t n = l->size;
  bool is_coupled = mf_node_int(l->node, "input_forget");
  for (int64_t i = 0; i < LSTM_GATES * n; i++)
    l->gates[i] = from_input(l, x, i) + from_state(l, l->hidden, i);
  for (int64_t i = 0; i < n; i++) {
    double peep[CANDIDATE];
    for (int which = INPUT; which < CANDIDATE; which++)
      peep[which] = l->peepholes ? l->peepholes[which * n + i] : 0;
    double input = gate(l, 0, l->gates[INPUT * n + i] + peep[INPUT] * l->cell[i]);
    double forget = is_coupled ? 1 - input : gate(l, 0, l->gates[FORGET * n + i] + peep[FORGET] * l->cell[i]);
    l->cell[i] = forget * l->cell[i] + input * gate(l, 1, l->gates[CANDIDATE * n + i]);
    l->hidden[i] = gate(l, 0, l->gates[OUTPUT * n + i] + peep[OUTPUT] * l->cell[i]) *
                   apply(&l->functions[2], l->cell[i]);
  }
}

/* ---- Sequences ---- */

/* A direction's part of an input, or NULL if that is absent. */
static const double *of_direction(const mf_eval_call *call, int input, int way) {
  const mf_tensor *all = input < call->input_count ? &call->in[input] : NULL;
  return all && all->type ? (const double *)all->data + way * all->strides[0] : NULL;
}

/* Copies between a state and its row of an initial or final state, which may be absent. */
static void exchange_state(const layer *l, const mf_tensor *states, int way, int64_t item, double *state,
                           bool to_state) {
  size_t bytes = (size_t)l->size * sizeof *state;
  bool batch_first = mf_node_int(l->node, "layout");
  double *row = states->type ? (double *)states->data + way * states->strides[batch_first] +
                                   item * states->strides[!batch_first]
                             : NULL;
  if (row) memcpy(to_state ? state : row, to_state ? row : state, bytes);
  if (!row && to_state) memset(state, 0, bytes);
}

/* The results past an item's length stay zero, and so does the final state of an item with no steps. */
static mf_status run_item(const mf_eval_call *call, const layer *l, int way, int64_t item) {
  const mf_tensor *x = call->in, *y = call->out;
  int gates = l->gate_count, time = (int)mf_node_int(l->node, "layout");
  int64_t length = call->in[LENGTHS].type ? mf_tensor_int(&call->in[LENGTHS], item) : x->shape[time];
  if (length < 0 || length > x->shape[time])
    return mf_refuse(call, "sequence_lens holds %" PRId64 ", for %" PRId64 " steps", length, x->shape[time]);
  if (!length) return MF_OK;
  exchange_state(l, &call->in[FIRST_HIDDEN], way, item, l->hidden, true);
  if (gates == LSTM_GATES) exchange_state(l, &call->in[FIRST_CELL], way, item, l->cell, true);
  bool backward = way == 1 || mf_node_choice(l->node, "direction", directions) == REVERSE;
  for (int64_t turn = 0; turn < length; turn++) {
    int64_t step = backward ? length - 1 - turn : turn;
    const double *row = (const double *)x->data + step * x->strides[time] + item * x->strides[!time];
    (gates == LSTM_GATES ? lstm_step : gates == GRU_GATES ? gru_step : rnn_step)(l, row);
    int64_t at = step * y->strides[time] + way * y->strides[time + 1] + item * y->strides[time ? 0 : 2];
    memcpy((double *)y->data + at, l->hidden, (size_t)l->size * sizeof *l->hidden);
  }
  exchange_state(l, &call->out[LAST_HIDDEN], way, item, l->hidden, false);
  if (gates == LSTM_GATES) exchange_state(l, &call->out[LAST_CELL], way, item, l->cell, false);
  return MF_OK;
}

static mf_status recurrent_eval(mf_eval_call *call) {
  const mf_node *node = call->node;
  int gates = gate_count(node), each = gates == RNN_GATES ? 1 : gates - 1;
  activation functions[2 * (LSTM_GATES - 1)];
  MF_TRY(read_activations(call, each, functions));
  int64_t size = call->in[RECURRENCE].shape[2];
  double *room = MF_NEW(call->arena, double, (gates + 3) * size);
  if (!room) return mf_fail_memory(call->err);
  for (int way = 0; way < direction_count(node); way++) {
    layer l = {node,
               gates,
               size,
               call->in[DATA].shape[2],
               of_direction(call, WEIGHTS, way),
               of_direction(call, RECURRENCE, way),
               of_direction(call, BIAS, way),
               of_direction(call, PEEPHOLES, way),
               &functions[way ? each : 0],
               mf_node_attr(node, "clip") ? mf_node_float(node, "clip") : INFINITY,
               room,
               room + size,
               room + 2 * size};
    for (int64_t item = 0; item < call->in[DATA].shape[!mf_node_int(node, "layout")]; item++)
      MF_TRY(run_item(call, &l, way, item));
  }
  return MF_OK;
}

#define RECURRENT(name, since, inputs, outputs, ...)                                                         \
  MF_OP(name, since, 3, inputs, 0, outputs), MF_ROLES(MF_ROLE(LENGTHS, COUNT)),                              \
      MF_ATTRS(MF_ATTR("activation_alpha", FLOATS), MF_ATTR("activation_beta", FLOATS),                      \
               MF_ATTR("activations", STRINGS), MF_STRING_ATTR("direction", "forward"),                      \
               MF_ATTR("hidden_size", INT), __VA_ARGS__),                                                    \
      .flags = MF_OP_HEAVY, .shape = recurrent_shape, .eval = recurrent_eval
#define CLIP MF_ATTR("clip", FLOAT)
#define LAYOUT MF_INT_ATTR("layout", 0)

const mf_op mf_recurrent_ops[] = {
    {RECURRENT("RNN", 7, 6, 2, CLIP)},
    {RECURRENT("RNN", 14, 6, 2, CLIP, LAYOUT)},
    {RECURRENT("GRU", 7, 6, 2, CLIP, MF_INT_ATTR("linear_before_reset", 0))},
    {RECURRENT("GRU", 14, 6, 2, CLIP, LAYOUT, MF_INT_ATTR("linear_before_reset", 0))},
    {RECURRENT("LSTM", 7, 8, 3, CLIP, MF_INT_ATTR("input_forget", 0))},
    {RECURRENT("LSTM", 14, 8, 3, CLIP, LAYOUT, MF_INT_ATTR("input_forget", 0))},
    MF_END_OF_OPS};
