/* Reading a node's attributes and its small constant inputs. */
#include "ops/core/define.h"

const mf_attr *mf_node_attr(const mf_node *node, const char *name) {
  const mf_attr *written = mf_node_find_attr(node, name);
  if (written || !node->op) return written;
  const mf_attr_spec *spec = mf_op_attr(node->op, name);
  return spec && spec->has_default ? &spec->value : NULL;
}

int64_t mf_node_int(const mf_node *node, const char *name) {
  const mf_attr *attr = mf_node_attr(node, name);
  return attr && attr->kind == MF_ATTR_INT ? attr->i : 0;
}

double mf_node_float(const mf_node *node, const char *name) {
  const mf_attr *attr = mf_node_attr(node, name);
  return attr && attr->kind == MF_ATTR_FLOAT ? attr->f : 0;
}

const char *mf_node_string(const mf_node *node, const char *name) {
  const mf_attr *attr = mf_node_attr(node, name);
  return attr && attr->kind == MF_ATTR_STRING && !attr->ref ? attr->s : "";
}

int mf_node_axis(const mf_node *node, int rank) {
  int axis = (int)mf_node_int(node, "axis");
  return axis < 0 ? axis + rank : axis;
}

/* ---- Inputs. `given` is the real tensor, where there is one. */

/* Finds the values of an input of `count` elements, where its facts do not list them. */
static bool values_of(const mf_facts *facts, const mf_tensor *given, mf_tensor *out) {
  mf_error ignored;
  if (given) *out = *given;
  return given ? mf_type_wide(given->type)
               : facts->constant && mf_constant_read(facts->constant, out, &ignored) == MF_OK;
}

static int64_t offset_of(const mf_tensor *tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor->rank - 1; axis >= 0; index /= tensor->shape[axis--])
    offset += index % tensor->shape[axis] * tensor->strides[axis];
  return offset;
}

static int integer_count(const mf_facts *facts, int capacity) {
  if (!facts) return MF_ABSENT;
  int64_t count = mf_facts_count(facts);
  return count < 0 || count > capacity || mf_type_wide(facts->type) != MF_INT64 ? MF_NOT_KNOWN : (int)count;
}

static int read_ints(const mf_facts *facts, const mf_tensor *given, int64_t *out, int capacity) {
  int count = integer_count(facts, capacity);
  if (count <= 0) return count;
  mf_tensor values;
  if (!facts->elements && !values_of(facts, given, &values)) return MF_NOT_KNOWN;
  for (int i = 0; i < count; i++) {
    if (facts->elements && !mf_dim_is_fixed(facts->elements[i])) return MF_NOT_KNOWN;
    out[i] = facts->elements ? facts->elements[i].constant : mf_tensor_int(&values, offset_of(&values, i));
  }
  return count;
}

static int read_number(const mf_facts *facts, const mf_tensor *given, double *out) {
  if (!facts) return MF_ABSENT;
  if (mf_facts_count(facts) != 1) return MF_NOT_KNOWN;
  mf_tensor values;
  if (facts->elements && mf_dim_is_fixed(*facts->elements))
    *out = (double)facts->elements->constant;
  else if (values_of(facts, given, &values))
    *out = mf_tensor_float(&values, 0);
  else
    return MF_NOT_KNOWN;
  return 1;
}

static const mf_tensor *tensor_of(const mf_shape_call *call, int input) {
  return call->tensors && input < call->input_count ? &call->tensors[input] : NULL;
}

int mf_input_ints(const mf_shape_call *call, int input, int64_t *out, int capacity) {
  return read_ints(mf_input_facts(call, input), tensor_of(call, input), out, capacity);
}

int mf_input_number(const mf_shape_call *call, int input, double *out) {
  return read_number(mf_input_facts(call, input), tensor_of(call, input), out);
}

int mf_input_dims(const mf_shape_call *call, int input, mf_dim *out, int capacity) {
  const mf_facts *facts = mf_input_facts(call, input);
  int count = integer_count(facts, capacity);
  mf_tensor values;
  bool readable = count > 0 && !facts->elements && values_of(facts, tensor_of(call, input), &values);
  for (int i = 0; i < count; i++)
    out[i] = facts->elements ? facts->elements[i]
             : readable      ? mf_dim_of(mf_tensor_int(&values, offset_of(&values, i)))
                             : mf_dim_unknown();
  return count;
}

int mf_attr_axis_rank(const mf_node *node, const mf_attr_spec *spec) {
  if (!spec || !spec->axis_of) return 0;
  const mf_value *value = spec->axis_of == 1 ? mf_node_input(node, 0) : mf_node_output(node, 0);
  return value && value->facts.rank > 0 ? value->facts.rank : 0;
}

/* ---- Attributes that later opsets take as inputs ---- */

/* The input that stands for the attribute on this node, or -1. */
static int input_for(const mf_node *node, const char *name) {
  const mf_attr_spec *spec = node->op ? mf_op_attr(node->op, name) : NULL;
  return spec && mf_attr_is_input(node->op, spec) && mf_node_input(node, spec->input) ? spec->input : -1;
}

static int attr_ints(const mf_attr *attr, int64_t *out, int capacity) {
  if (!attr) return MF_ABSENT;
  if (attr->ref || (attr->kind != MF_ATTR_INT && attr->kind != MF_ATTR_INTS)) return MF_NOT_KNOWN;
  int count = attr->kind == MF_ATTR_INT ? 1 : attr->count;
  if (count > capacity) return MF_NOT_KNOWN;
  for (int i = 0; i < count; i++) out[i] = attr->kind == MF_ATTR_INT ? attr->i : attr->ints[i];
  return count;
}

int mf_node_ints(const mf_node *node, const char *name, int64_t *out, int capacity) {
  int input = input_for(node, name);
  return input < 0 ? attr_ints(mf_node_attr(node, name), out, capacity)
                   : read_ints(&node->inputs[input].value->facts, NULL, out, capacity);
}

/* In a function, an input is also absent where the caller left it out. */
int mf_call_ints(const mf_shape_call *call, const char *name, int64_t *out, int capacity) {
  int input = input_for(call->node, name);
  return input < 0 || !call->in[input] ? attr_ints(mf_node_attr(call->node, name), out, capacity)
                                       : mf_input_ints(call, input, out, capacity);
}
