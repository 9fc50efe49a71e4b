/* What Lua can do with a tensor. Axes are numbered as in ONNX, from 0 or from the end, so that attributes can
 * be passed as they are. Positions along an axis are numbered as in Lua, from 1 or from the end. */
#include "script/bind/binding.h"

#include <inttypes.h>

static const char *shape_of(lua_State *L, const mf_tensor *tensor) {
  return lua_pushfstring(L, "%s%s", mf_type_name(tensor->type),
                         mf_shape_text(tensor->rank, tensor->shape).text);
}

static int check_axis(lua_State *L, int64_t axis, const mf_tensor *tensor) {
  if (axis < -tensor->rank || axis >= tensor->rank)
    luaL_error(L, "%s has no axis %I; axes count from 0", shape_of(L, tensor), (lua_Integer)axis);
  return (int)(axis < 0 ? axis + tensor->rank : axis);
}

/* From 0. */
static int64_t check_position(lua_State *L, int index, const mf_tensor *tensor, int axis) {
  lua_Integer position = luaL_checkinteger(L, index), size = tensor->shape[axis];
  if (position == 0 || position > size || position < -size)
    luaL_error(L, "%s has no position %I along axis %d", shape_of(L, tensor), position, axis);
  return position < 0 ? position + size : position - 1;
}

static mf_tensor slice(lua_State *L, const mf_tensor *tensor, int axis, int64_t start, int64_t count) {
  if (mf_type_bits(tensor->type) < 8)
    luaL_error(L, "%s is packed, and must be cast before it is cut or joined", mf_type_name(tensor->type));
  return mf_tensor_slice(tensor, axis, start, count);
}

/* ---- Fields ---- */

static int tensor_type(lua_State *L) {
  lua_pushstring(L, mf_type_name(mf_lua_check_tensor(L, 1)->type));
  return 1;
}

static int tensor_rank(lua_State *L) {
  lua_pushinteger(L, mf_lua_check_tensor(L, 1)->rank);
  return 1;
}

static int tensor_shape(lua_State *L) {
  const mf_tensor *tensor = mf_lua_check_tensor(L, 1);
  lua_createtable(L, tensor->rank, 0);
  for (int axis = 0; axis < tensor->rank; axis++) {
    lua_pushinteger(L, tensor->shape[axis]);
    lua_rawseti(L, -2, axis + 1);
  }
  return 1;
}

static int tensor_count(lua_State *L) {
  lua_pushinteger(L, mf_tensor_count(mf_lua_check_tensor(L, 1)));
  return 1;
}

/* ---- Indexing ---- */

static const mf_tensor *check_indexable(lua_State *L) {
  const mf_tensor *tensor = mf_lua_check_tensor(L, 1);
  if (tensor->rank == 0) luaL_error(L, "a tensor of rank 0 has no positions; totable gives its number");
  return tensor;
}

static int tensor_length(lua_State *L) {
  lua_pushinteger(L, check_indexable(L)->shape[0]);
  return 1;
}

static int tensor_at(lua_State *L) {
  const mf_tensor *tensor = check_indexable(L);
  if (luaL_checkinteger(L, 2) > tensor->shape[0]) return 0; /* so that ipairs ends */
  int64_t position = check_position(L, 2, tensor, 0);
  if (tensor->rank == 1) {
    mf_lua_push_element(L, tensor, position * tensor->strides[0]);
    return 1;
  }
  mf_tensor row = slice(L, tensor, 0, position, 1);
  row.rank--;
  for (int axis = 0; axis < row.rank; axis++) {
    row.shape[axis] = row.shape[axis + 1];
    row.strides[axis] = row.strides[axis + 1];
  }
  mf_lua_push_view(L, 1, &row);
  return 1;
}

const mf_tensor *mf_lua_check_writable(lua_State *L, int index) {
  const mf_lua_tensor *object = mf_lua_check_object(L, index, &mf_lua_tensor_class);
  if (object->owner) luaL_error(L, "a model's constant is read-only; :copy() gives one that is not");
  return &object->tensor;
}

static int tensor_set_at(lua_State *L) {
  const mf_tensor *tensor = mf_lua_check_writable(L, 1);
  if (tensor->rank != 1 || lua_type(L, 2) != LUA_TNUMBER)
    return luaL_error(L, "only single elements of %s can be assigned to", shape_of(L, tensor));
  mf_lua_store_element(L, 3, tensor, check_position(L, 2, tensor, 0) * tensor->strides[0]);
  return 0;
}

static void push_nested(lua_State *L, const mf_tensor *tensor, int axis, int64_t offset) {
  if (axis == tensor->rank) {
    mf_lua_push_element(L, tensor, offset);
    return;
  }
  if (tensor->shape[axis] > INT32_MAX) luaL_error(L, "%s is too long for a table", shape_of(L, tensor));
  lua_createtable(L, (int)tensor->shape[axis], 0);
  for (int64_t i = 0; i < tensor->shape[axis]; i++) {
    push_nested(L, tensor, axis + 1, offset + i * tensor->strides[axis]);
    lua_rawseti(L, -2, i + 1);
  }
}

static int tensor_totable(lua_State *L) {
  push_nested(L, mf_lua_check_tensor(L, 1), 0, 0);
  return 1;
}

/* ---- Views and copies ---- */

/* Pushes the tensor at `index` if it is row-major, and otherwise a copy that is. */
static const mf_tensor *push_row_major(lua_State *L, int index) {
  const mf_tensor *tensor = mf_lua_check_tensor(L, index);
  if (!mf_tensor_is_contiguous(tensor)) return mf_lua_push_copy(L, tensor, tensor->type);
  lua_pushvalue(L, index);
  return tensor;
}

void mf_lua_push_reshaped(lua_State *L, int index, int shape_index) {
  int64_t shape[MF_MAX_RANK];
  int rank = mf_lua_check_integers(L, shape_index, shape), open = 0;
  mf_shape_string asked = mf_shape_text(rank, shape);
  while (open < rank && shape[open] != -1) open++;
  if (open < rank) shape[open] = 1;
  mf_error err;
  mf_lua_check_status(L, mf_shape_check(rank, shape, &err), &err);
  const mf_tensor *tensor = push_row_major(L, index);
  mf_tensor view = mf_tensor_over(tensor->data, tensor->type, rank, shape);
  if (open < rank && mf_tensor_count(&view) > 0)
    shape[open] = mf_tensor_count(tensor) / mf_tensor_count(&view);
  view = mf_tensor_over(tensor->data, tensor->type, rank, shape);
  if (mf_tensor_count(&view) != mf_tensor_count(tensor))
    luaL_error(L, "cannot reshape %s to %s", shape_of(L, tensor), asked.text);
  mf_lua_push_view(L, -1, &view);
}

static int tensor_reshape(lua_State *L) {
  mf_lua_push_reshaped(L, 1, 2);
  return 1;
}

static int tensor_transpose(lua_State *L) {
  const mf_tensor *tensor = mf_lua_check_tensor(L, 1);
  int64_t order[MF_MAX_RANK];
  for (int axis = 0; axis < tensor->rank; axis++) order[axis] = tensor->rank - 1 - axis;
  if (!lua_isnoneornil(L, 2) && mf_lua_check_integers(L, 2, order) != tensor->rank)
    return luaL_error(L, "the order must list each axis of %s", shape_of(L, tensor));
  mf_tensor view = *tensor;
  unsigned seen = 0;
  for (int axis = 0; axis < tensor->rank; axis++) {
    int from = check_axis(L, order[axis], tensor);
    if (seen & 1U << from) return luaL_error(L, "the order lists axis %d twice", from);
    seen |= 1U << from;
    view.shape[axis] = tensor->shape[from];
    view.strides[axis] = tensor->strides[from];
  }
  mf_lua_push_view(L, 1, &view);
  return 1;
}

static int tensor_slice(lua_State *L) {
  const mf_tensor *tensor = mf_lua_check_tensor(L, 1);
  int axis = check_axis(L, luaL_checkinteger(L, 2), tensor);
  lua_Integer size = tensor->shape[axis], first = luaL_checkinteger(L, 3), last = luaL_optinteger(L, 4, size);
  lua_Integer start = first < 0 ? first + size : first - 1, end = last < 0 ? last + size + 1 : last;
  if (start < 0 || start > end || end > size)
    return luaL_error(L, "%s has no positions %I to %I along axis %d", shape_of(L, tensor), first, last,
                      axis);
  mf_tensor view = slice(L, tensor, axis, start, end - start);
  mf_lua_push_view(L, 1, &view);
  return 1;
}

static int tensor_copy(lua_State *L) {
  const mf_tensor *tensor = mf_lua_check_tensor(L, 1);
  mf_lua_push_copy(L, tensor, tensor->type);
  return 1;
}

static int tensor_cast(lua_State *L) {
  luaL_checkstring(L, 2);
  mf_lua_push_copy(L, mf_lua_check_tensor(L, 1), mf_lua_opt_type(L, 2, MF_UNDEFINED));
  return 1;
}

static int tensor_bytes(lua_State *L) {
  const mf_tensor *tensor = push_row_major(L, 1);
  lua_pushlstring(L, tensor->data, mf_tensor_bytes(tensor));
  return 1;
}

/* The list keeps it alive. */
static const mf_tensor *check_part(lua_State *L, int position) {
  lua_rawgeti(L, 1, position);
  if (!mf_lua_test_object(L, -1, &mf_lua_tensor_class))
    luaL_error(L, "item %d of the list is a %s, not a tensor", position, luaL_typename(L, -1));
  const mf_tensor *part = mf_lua_check_tensor(L, -1);
  lua_pop(L, 1);
  return part;
}

int mf_lua_concat(lua_State *L) {
  int count = mf_lua_check_list(L, 1);
  const mf_tensor *first = check_part(L, 1);
  int axis = check_axis(L, luaL_checkinteger(L, 2), first);
  mf_tensor joined = *first;
  for (int i = 2; i <= count; i++) {
    const mf_tensor *part = check_part(L, i);
    bool fits = part->type == first->type && part->rank == first->rank;
    for (int k = 0; fits && k < first->rank; k++) fits = k == axis || part->shape[k] == first->shape[k];
    if (!fits || __builtin_add_overflow(joined.shape[axis], part->shape[axis], &joined.shape[axis]))
      return luaL_error(L, "cannot join %s and %s along axis %d", shape_of(L, first), shape_of(L, part),
                        axis);
  }
  const mf_tensor *whole = mf_lua_new_tensor(L, joined.type, joined.rank, joined.shape);
  int64_t start = 0;
  for (int i = 1; i <= count; i++) {
    const mf_tensor *part = check_part(L, i);
    mf_tensor place = slice(L, whole, axis, start, part->shape[axis]);
    mf_tensor_copy(&place, part);
    start += part->shape[axis];
  }
  return 1;
}

/* ---- Printing ---- */

enum { PRINTED_WHOLE = 200, PRINTED_EDGE = 3, PRINTED_MOST = 300 };

typedef struct {
  const mf_tensor *tensor;
  FILE *out;
  bool elides;
  int room;
} printer;

static void print_nested(printer *p, int axis, int64_t offset) {
  const mf_tensor *tensor = p->tensor;
  if (axis == tensor->rank) {
    p->room--;
    if (mf_type_is_float(tensor->type))
      fprintf(p->out, "%.6g", mf_tensor_float(tensor, offset));
    else
      fprintf(p->out, tensor->type == MF_UINT64 ? "%" PRIu64 : "%" PRId64, mf_tensor_int(tensor, offset));
    return;
  }
  int64_t size = tensor->shape[axis];
  fputc('{', p->out);
  for (int64_t i = 0; i < size; i++) {
    if (i && axis == tensor->rank - 1) fputs(", ", p->out);
    if (i && axis < tensor->rank - 1) fprintf(p->out, ",\n%*s", axis + 1, "");
    bool is_middle = p->elides && i == PRINTED_EDGE && size > 2 * PRINTED_EDGE + 1;
    if (p->room > 0 && !is_middle) {
      print_nested(p, axis + 1, offset + i * tensor->strides[axis]);
    } else {
      fputs("...", p->out);
      i = p->room > 0 ? size - PRINTED_EDGE - 1 : size;
    }
  }
  fputc('}', p->out);
}

static mf_status print_tensor(const void *subject, FILE *out, mf_error *err) {
  (void)err;
  const mf_tensor *tensor = subject;
  int64_t count = mf_tensor_count(tensor);
  fprintf(out, "%s%s", mf_type_name(tensor->type), mf_shape_text(tensor->rank, tensor->shape).text);
  if (count == 0) return MF_OK;
  fputc(tensor->rank > 1 ? '\n' : ' ', out);
  print_nested(&(printer){tensor, out, count > PRINTED_WHOLE, PRINTED_MOST}, 0, 0);
  return MF_OK;
}

static int tensor_tostring(lua_State *L) {
  mf_lua_push_printed(L, print_tensor, mf_lua_check_tensor(L, 1));
  return 1;
}

static const luaL_Reg fields[] = {{"type", tensor_type},
                                  {"rank", tensor_rank},
                                  {"shape", tensor_shape},
                                  {"count", tensor_count},
                                  {NULL, NULL}};

static const luaL_Reg methods[] = {{"totable", tensor_totable},     {"reshape", tensor_reshape},
                                   {"transpose", tensor_transpose}, {"slice", tensor_slice},
                                   {"copy", tensor_copy},           {"cast", tensor_cast},
                                   {"bytes", tensor_bytes},         {NULL, NULL}};

static const luaL_Reg metamethods[] = {
    {"__len", tensor_length}, {"__newindex", tensor_set_at}, {"__tostring", tensor_tostring}, {NULL, NULL}};

const mf_lua_class mf_lua_tensor_class = {.name = "tensor",
                                          .fields = fields,
                                          .methods = methods,
                                          .metamethods = metamethods,
                                          .at_number = tensor_at};
