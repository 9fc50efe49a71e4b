/* The edits of moonfuse/model.h for Python. A function that needs memory for its arguments takes a list to
 * keep it. */
#include "native.h"

static PyObject *address_or_raise(mf_status status, void *item, const mf_error *err) {
  return status == MF_OK ? PyLong_FromVoidPtr(item) : raise_error(err);
}

/* Reads (name, kind, items), as `attributes` gives it but for a tensor, which is (array, type). */
static bool read_attribute(PyObject *triple, PyObject *keeper, mf_attribute *out) {
  PyObject *items;
  int kind;
  *out = (mf_attribute){0};
  if (!PyArg_Parse(triple, "(yiO!)", &out->name, &kind, &PyList_Type, &items)) return false;
  out->kind = (mf_attr_kind)kind;
  out->count = (int)PyList_Size(items);
  if (kind == MF_ATTR_TENSOR) return read_tensor(out->name, PyList_GetItem(items, 0), keeper, &out->tensor);
  bool is_float = kind == MF_ATTR_FLOAT || kind == MF_ATTR_FLOATS,
       is_int = kind == MF_ATTR_INT || kind == MF_ATTR_INTS;
  size_t size = is_float ? sizeof(float) : is_int ? sizeof(int64_t) : sizeof(char *);
  char *values = keep_memory(keeper, (size_t)out->count, size);
  for (int i = 0; values && i < out->count; i++)
    if (!PyArg_Parse(PyList_GetItem(items, i), is_float ? "f" : is_int ? "L" : "y", values + i * size))
      return false;
  out->values = values;
  return values;
}

static PyObject *new_node(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_graph *graph;
  mf_node_spec spec = {0};
  mf_strings outputs;
  PyObject *input_list, *output_list, *attribute_list, *keeper;
  if (!PyArg_ParseTuple(arguments, "O&yyO&O!OO!O", as_handle, &graph, &spec.op, &spec.domain, as_text,
                        &spec.name, &PyList_Type, &input_list, &output_list, &PyList_Type, &attribute_list,
                        &keeper) ||
      !read_strings(output_list, keeper, &outputs))
    return NULL;
  spec.input_count = (int)PyList_Size(input_list);
  spec.attribute_count = (int)PyList_Size(attribute_list);
  mf_value **inputs = (mf_value **)keep_memory(keeper, (size_t)spec.input_count, sizeof(mf_value *));
  mf_attribute *attributes =
      inputs ? keep_memory(keeper, (size_t)spec.attribute_count, sizeof *attributes) : NULL;
  if (!attributes) return NULL;
  for (int i = 0; i < spec.input_count; i++)
    if (!as_handle(PyList_GetItem(input_list, i), (void *)&inputs[i])) return NULL;
  for (int i = 0; i < spec.attribute_count; i++)
    if (!read_attribute(PyList_GetItem(attribute_list, i), keeper, &attributes[i])) return NULL;
  spec.inputs = inputs;
  spec.attributes = attributes;
  spec.outputs = outputs.count ? outputs.items : NULL;
  spec.output_count = outputs.count;
  mf_node *node;
  mf_error err;
  mf_status status = mf_graph_new_node(graph, &spec, &node, &err);
  return address_or_raise(status, node, &err);
}

static PyObject *new_constant(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_graph *graph;
  const char *name;
  PyObject *pair, *keeper;
  mf_tensor tensor;
  if (!PyArg_ParseTuple(arguments, "O&O&OO", as_handle, &graph, as_text, &name, &pair, &keeper) ||
      !read_tensor("a constant", pair, keeper, &tensor))
    return NULL;
  mf_value *value;
  mf_error err;
  mf_status status = mf_graph_new_constant(graph, name, &tensor, false, &value, &err);
  return address_or_raise(status, value, &err);
}

/* Each size is (number or -1, name or None). */
static PyObject *new_input(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_graph *graph;
  const char *name, *type_name, *names[MF_MAX_RANK];
  int64_t shape[MF_MAX_RANK];
  PyObject *sizes;
  if (!PyArg_ParseTuple(arguments, "O&ysO!", as_handle, &graph, &name, &type_name, &PyList_Type, &sizes))
    return NULL;
  mf_tensor_type type = {mf_type_named(type_name), (int)PyList_Size(sizes), shape, names};
  mf_error err;
  if (!type.type)
    return nothing_or_raise(mf_fail(&err, MF_EINVAL, "there is no element type \"%s\"", type_name), &err);
  if (type.rank > MF_MAX_RANK)
    return nothing_or_raise(mf_fail(&err, MF_EINVAL, "more than %d axes", MF_MAX_RANK), &err);
  for (int axis = 0; axis < type.rank; axis++)
    if (!PyArg_Parse(PyList_GetItem(sizes, axis), "(LO&)", &shape[axis], as_text, &names[axis])) return NULL;
  mf_value *value;
  mf_status status = mf_graph_new_input(graph, name, &type, &value, &err);
  return address_or_raise(status, value, &err);
}

static PyObject *new_output(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_graph *graph;
  mf_value *value;
  mf_error err;
  if (!PyArg_ParseTuple(arguments, "O&O&", as_handle, &graph, as_handle, &value)) return NULL;
  return nothing_or_raise(mf_graph_new_output(graph, value, &err), &err);
}

static PyObject *set_input(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_node *node;
  int index;
  mf_value *value;
  mf_error err;
  if (!PyArg_ParseTuple(arguments, "O&iO&", as_handle, &node, &index, as_handle, &value)) return NULL;
  return nothing_or_raise(mf_node_set_input(node, index, value, &err), &err);
}

static PyObject *set_attribute(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_node *node;
  PyObject *triple, *keeper;
  mf_attribute attribute;
  mf_error err;
  if (!PyArg_ParseTuple(arguments, "O&OO", as_handle, &node, &triple, &keeper) ||
      !read_attribute(triple, keeper, &attribute))
    return NULL;
  return nothing_or_raise(mf_node_set_attribute(node, &attribute, &err), &err);
}

static PyObject *remove_node(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_node *node;
  mf_error err;
  return as_handle(handle, (void *)&node) ? nothing_or_raise(mf_node_remove(node, &err), &err) : NULL;
}

static PyObject *replace(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_value *value, *with;
  mf_error err;
  if (!PyArg_ParseTuple(arguments, "O&O&", as_handle, &value, as_handle, &with)) return NULL;
  return nothing_or_raise(mf_value_replace(value, with, &err), &err);
}

static PyObject *set_opset(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  const char *domain;
  int version;
  mf_error err;
  if (!PyArg_ParseTuple(arguments, "O&yi", as_handle, &model, &domain, &version)) return NULL;
  return nothing_or_raise(mf_model_set_opset(model, domain, version, &err), &err);
}

PyMethodDef edit_functions[] = {TAKES_MANY(new_node),   TAKES_MANY(new_constant),
                                TAKES_MANY(new_input),  TAKES_MANY(new_output),
                                TAKES_MANY(set_input),  TAKES_MANY(set_attribute),
                                TAKES_ONE(remove_node), TAKES_MANY(replace),
                                TAKES_MANY(set_opset),  {0}};
