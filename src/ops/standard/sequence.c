/* The ops on sequences. The bytes of one are a mark, and then each item's header and row-major elements. */
#include "ops/standard/sequence.h"

#include "ops/eval/compose.h"

static const char MARK[8] = {'s', 'e', 'q', 'u', 'e', 'n', 'c', 'e'};

typedef struct {
  int32_t type, stored_type; /* that it stands for, and that its elements have */
  int64_t rank, shape[MF_MAX_RANK];
} header;

typedef struct {
  mf_tensor tensor;
  mf_type type;
} item;
typedef MF_VEC(item) sequence;

static size_t padded(size_t bytes) { return (bytes + sizeof MARK - 1) / sizeof MARK * sizeof MARK; }

bool mf_holds_sequence(const mf_tensor *tensor) {
  bool holds =
      mf_type_wide(tensor->type) == MF_INT64 && tensor->rank == 1 && tensor->shape[0] >= (int64_t)sizeof MARK;
  for (int i = 0; holds && i < (int)sizeof MARK; i++)
    holds = mf_tensor_int(tensor, i * tensor->strides[0]) == MARK[i];
  return holds;
}

/* An invalid model may give any tensor in place of a sequence, so nothing in it is trusted. */
static mf_status unpack(const mf_eval_call *call, sequence *out) {
  mf_tensor bytes;
  *out = (sequence){0};
  if (!mf_holds_sequence(call->in)) return mf_refuse(call, "input 1 is no sequence");
  MF_TRY(mf_tensor_as(call->arena, call->in, MF_UINT8, &bytes, call->err));
  for (size_t at = sizeof MARK, end = (size_t)bytes.shape[0]; at < end;) {
    header h = {.rank = -1};
    if (end - at >= sizeof h) memcpy(&h, (char *)bytes.data + at, sizeof h);
    at += sizeof h;
    bool is_sound = h.rank >= 0 && h.rank <= MF_MAX_RANK && mf_type_bits((mf_type)h.stored_type) >= 8 &&
                    (h.type == h.stored_type || mf_type_wide((mf_type)h.type) == (mf_type)h.stored_type) &&
                    mf_shape_check((int)h.rank, h.shape, call->err) == MF_OK;
    if (!is_sound) return mf_refuse(call, "input 1 is no sequence");
    item next = {mf_tensor_over((char *)bytes.data + at, (mf_type)h.stored_type, (int)h.rank, h.shape),
                 (mf_type)h.type};
    if (mf_tensor_bytes(&next.tensor) > end - at) return mf_refuse(call, "input 1 is no sequence");
    at += padded(mf_tensor_bytes(&next.tensor));
    if (!MF_PUSH(call->arena, out, next)) return mf_fail_memory(call->err);
  }
  return MF_OK;
}

static mf_status pack(const mf_eval_call *call, const sequence *items) {
  size_t size = sizeof MARK;
  MF_EACH (it, items) {
    if (mf_type_bits(it->tensor.type) < 8)
      return mf_decline(call, "sequences of %s have no evaluator", mf_type_name(it->type));
    if (it->type != items->items[0].type)
      return mf_refuse(call, "the items of a sequence must have one type");
    size += sizeof(header) + padded(mf_tensor_bytes(&it->tensor));
  }
  mf_tensor bytes;
  MF_TRY(mf_tensor_new(call->arena, MF_UINT8, 1, (int64_t[]){(int64_t)size}, &bytes, call->err));
  char *at = (char *)memcpy(bytes.data, MARK, sizeof MARK) + sizeof MARK;
  MF_EACH (it, items) {
    header h = {it->type, it->tensor.type, it->tensor.rank, {0}};
    memcpy(h.shape, it->tensor.shape, (size_t)h.rank * sizeof *h.shape);
    memcpy(at, &h, sizeof h);
    mf_tensor place = mf_tensor_over(at + sizeof h, it->tensor.type, it->tensor.rank, it->tensor.shape);
    mf_tensor_copy(&place, &it->tensor);
    at += sizeof h + padded(mf_tensor_bytes(&place));
  }
  mf_eval_set_output(call, 0, &bytes, MF_UINT8);
  return MF_OK;
}

static item input_item(const mf_eval_call *call, int input) {
  return (item){call->in[input], call->shape->in[input]->type};
}

/* A position among `count` items, from the end where negative. `last` is the highest, and the default. */
static mf_status read_position(const mf_eval_call *call, int input, int count, int last, int *out) {
  const mf_tensor *given = &call->in[input];
  MF_TRY(mf_require_integer(call->shape, input));
  MF_TRY(mf_require_one_element(call->shape, input, "the position"));
  int64_t position = given->type ? mf_tensor_int(given, 0) : last;
  if (position < -count || position > last)
    return mf_refuse(call, "position %" PRId64 " is outside a sequence of %d", position, count);
  *out = (int)(position < 0 ? position + count : position);
  return *out < 0 ? mf_refuse(call, "the sequence is empty") : MF_OK;
}

static mf_status construct_eval(mf_eval_call *call) {
  sequence items = {0};
  for (int i = 0; i < call->input_count; i++)
    if (!MF_PUSH(call->arena, &items, input_item(call, i))) return mf_fail_memory(call->err);
  return pack(call, &items);
}

static mf_status at_eval(mf_eval_call *call) {
  sequence items;
  int at;
  MF_TRY(unpack(call, &items));
  MF_TRY(read_position(call, 1, items.count, items.count - 1, &at));
  mf_eval_set_output(call, 0, &items.items[at].tensor, items.items[at].type);
  return MF_OK;
}

static mf_status insert_eval(mf_eval_call *call) {
  sequence items;
  int at;
  MF_TRY(unpack(call, &items));
  MF_TRY(read_position(call, 2, items.count, items.count, &at));
  if (!MF_PUSH(call->arena, &items, (item){0})) return mf_fail_memory(call->err);
  memmove(&items.items[at + 1], &items.items[at], (size_t)(items.count - 1 - at) * sizeof *items.items);
  items.items[at] = input_item(call, 1);
  return pack(call, &items);
}

static mf_status erase_eval(mf_eval_call *call) {
  sequence items;
  int at;
  MF_TRY(unpack(call, &items));
  MF_TRY(read_position(call, 1, items.count, items.count - 1, &at));
  memmove(&items.items[at], &items.items[at + 1], (size_t)(--items.count - at) * sizeof *items.items);
  return pack(call, &items);
}

static mf_status length_eval(mf_eval_call *call) {
  sequence items;
  mf_tensor length;
  MF_TRY(unpack(call, &items));
  MF_TRY(mf_tensor_new(call->arena, MF_INT64, 0, NULL, &length, call->err));
  mf_tensor_set_int(&length, 0, items.count);
  mf_eval_set_output(call, 0, &length, MF_INT64);
  return MF_OK;
}

/* The lengths are listed, or one is given for all parts but the last, or each is 1. */
static mf_status split_eval(mf_eval_call *call) {
  const mf_tensor *x = call->in, *lengths = &call->in[1];
  int axis;
  MF_TRY(mf_require_axis(call->shape, mf_node_int(call->node, "axis"), x->rank, &axis));
  MF_TRY(mf_require_integer(call->shape, 1));
  MF_TRY(mf_require_rank(call->shape, 1, 0, 1));
  if (mf_type_bits(x->type) < 8)
    return mf_decline(call, "sequences of %s have no evaluator", mf_type_name(x->type));
  bool is_listed = lengths->rank == 1;
  sequence items = {0};
  int64_t start = 0;
  while (is_listed ? items.count < lengths->shape[0] : start < x->shape[axis]) {
    int64_t length =
        lengths->type ? mf_tensor_int(lengths, is_listed ? items.count * lengths->strides[0] : 0) : 1;
    if (!is_listed) length = mf_min(length, x->shape[axis] - start);
    if (length < !is_listed || length > x->shape[axis] - start) break;
    item part = {mf_tensor_slice(x, axis, start, length), call->shape->in[0]->type};
    if (!lengths->type && !mf_node_int(call->node, "keepdims")) part.tensor = mf_without_axis(x, axis, start);
    if (!MF_PUSH(call->arena, &items, part)) return mf_fail_memory(call->err);
    start += length;
  }
  if (start != x->shape[axis] || (is_listed && items.count != lengths->shape[0]))
    return mf_refuse(call, "the lengths do not add up to the axis");
  return pack(call, &items);
}

static mf_status concat_eval(mf_eval_call *call) {
  sequence items;
  MF_TRY(unpack(call, &items));
  mf_tensor y, *parts = MF_NEW(call->arena, mf_tensor, items.count);
  if (!parts) return mf_fail_memory(call->err);
  int64_t axis = mf_node_int(call->node, "axis");
  for (int i = 0; i < items.count; i++) {
    MF_TRY(mf_tensor_widen(call->arena, &items.items[i].tensor, &parts[i], call->err));
    if (mf_node_int(call->node, "new_axis"))
      MF_TRY(MF_EVAL_PART(call, "Unsqueeze", NULL, &parts[i], parts[i],
                          mf_tensor_over(&axis, MF_INT64, 1, (int64_t[]){1})));
  }
  if (!items.count) return mf_refuse(call, "the sequence is empty");
  MF_TRY(mf_eval_part(call, (mf_part){.name = "Concat"}, items.count, parts, &y));
  mf_eval_set_output(call, 0, &y, items.items[0].type);
  return MF_OK;
}

const mf_op mf_sequence_ops[] = {
    {MF_OP("SequenceEmpty", 11, 0, 0, 1, 1), MF_ATTRS(MF_ATTR("dtype", INT)), .eval = construct_eval},
    {MF_OP("SequenceConstruct", 11, 1, MF_VARIADIC, 1, 1), .eval = construct_eval},
    {MF_OP("SequenceAt", 11, 2, 2, 1, 1), .eval = at_eval},
    {MF_OP("SequenceInsert", 11, 2, 3, 1, 1), .eval = insert_eval},
    {MF_OP("SequenceErase", 11, 1, 2, 1, 1), .eval = erase_eval},
    {MF_OP("SequenceLength", 11, 1, 1, 1, 1), .eval = length_eval},
    {MF_OP("SplitToSequence", 11, 1, 2, 1, 1), MF_ATTRS(MF_INT_ATTR("axis", 0), MF_INT_ATTR("keepdims", 1)),
     .eval = split_eval},
    {MF_OP("ConcatFromSequence", 11, 1, 1, 1, 1),
     MF_ATTRS(MF_ATTR("axis", INT, .required = true), MF_INT_ATTR("new_axis", 0)), .eval = concat_eval},
    MF_END_OF_OPS};
