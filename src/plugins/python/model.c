/* moonfuse/model.h for Python: loading, saving and walking. A graph, a node or a value is its address, which
 * _model.py keeps together with its model. */
#include "native.h"

#include <stdlib.h>

static void free_model(void *model) { mf_model_free(model); }

static PyObject *address_of(const void *item) {
  return item ? PyLong_FromVoidPtr((void *)item) : Py_NewRef(Py_None);
}

/* ---- Models ---- */

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model_source source = {0};
  Py_ssize_t size = 0;
  if (!PyArg_ParseTuple(arguments, "O&z#", as_text, &source.path, &source.bytes, &size)) return NULL;
  source.size = (size_t)size;
  mf_model *model;
  mf_error err;
  mf_status status;
  WITHOUT_GIL(mf_model_load(&source, &model, &err));
  return new_handle(status, model, free_model, &err);
}

static PyObject *parse(PyObject *Py_UNUSED(module), PyObject *arguments) {
  const char *text, *name;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(arguments, "s#y", &text, &size, &name)) return NULL;
  mf_model *model;
  mf_error err;
  mf_status status = mf_model_parse(text, (size_t)size, name, &model, &err);
  return new_handle(status, model, free_model, &err);
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_model *model, *made;
  mf_error err;
  mf_status status;
  if (!as_handle(handle, (void *)&model)) return NULL;
  WITHOUT_GIL(mf_model_copy(model, &made, &err));
  return new_handle(status, made, free_model, &err);
}

static PyObject *infer(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_model *model;
  mf_error err;
  return as_handle(handle, (void *)&model) ? nothing_or_raise(mf_model_infer(model, &err), &err) : NULL;
}

/* Gives the path of the data file, or None. */
static PyObject *save(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  const char *path;
  PyObject *pair;
  mf_monitor monitor;
  if (!PyArg_ParseTuple(arguments, "O&yO", as_handle, &model, &path, &pair) || !read_monitor(pair, &monitor))
    return NULL;
  mf_error err;
  mf_status status;
  WITHOUT_GIL(mf_model_save(model, path, &monitor, &err));
  return status == MF_OK ? Py_BuildValue("y", mf_model_data_file(model)) : raise_error(&err);
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_model *model;
  void *bytes;
  size_t size;
  mf_error err;
  mf_status status;
  if (!as_handle(handle, (void *)&model)) return NULL;
  WITHOUT_GIL(mf_model_encode(model, &bytes, &size, &err));
  PyObject *result = status == MF_OK ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : raise_error(&err);
  free(bytes);
  return result;
}

static PyObject *text(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  long long most_elements;
  char *printed;
  mf_error err;
  if (!PyArg_ParseTuple(arguments, "O&L", as_handle, &model, &most_elements)) return NULL;
  PyObject *result = mf_model_text(model, most_elements, &printed, &err) == MF_OK
                         ? PyBytes_FromString(printed)
                         : raise_error(&err);
  free(printed);
  return result;
}

/* ---- Walking ---- */

static PyObject *main_graph(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_model *model;
  return as_handle(handle, (void *)&model) ? address_of(mf_model_graph(model)) : NULL;
}

static PyObject *find(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  const char *name;
  mf_value *value;
  mf_error err;
  if (!PyArg_ParseTuple(arguments, "O&y", as_handle, &model, &name)) return NULL;
  return mf_model_find(model, name, &value, &err) == MF_OK ? address_of(value) : raise_error(&err);
}

static PyObject *opset(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_graph *graph;
  const char *domain;
  return PyArg_ParseTuple(arguments, "O&y", as_handle, &graph, &domain)
             ? PyLong_FromLong(mf_graph_opset(graph, domain))
             : NULL;
}

/* (inputs, outputs) */
static PyObject *graph_ends(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_graph *graph;
  if (!as_handle(handle, (void *)&graph)) return NULL;
  PyObject *inputs = PyList_New(0), *outputs = PyList_New(0);
  for (int i = 0; mf_graph_input(graph, i); i++)
    inputs = with_item(inputs, address_of(mf_graph_input(graph, i)));
  for (int i = 0; mf_graph_output(graph, i); i++)
    outputs = with_item(outputs, address_of(mf_graph_output(graph, i)));
  return Py_BuildValue("NN", inputs, outputs);
}

static PyObject *graph_nodes(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_graph *graph;
  if (!as_handle(handle, (void *)&graph)) return NULL;
  PyObject *nodes = PyList_New(0);
  for (mf_node *node = NULL; (node = mf_graph_next_node(graph, node));)
    nodes = with_item(nodes, address_of(node));
  return nodes;
}

static PyObject *describe_node(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_node *node;
  if (!as_handle(handle, (void *)&node)) return NULL;
  mf_node_info info = mf_node_describe(node);
  PyObject *inputs = PyList_New(0), *outputs = PyList_New(0);
  for (int i = 0; i < info.input_count; i++)
    inputs = with_item(inputs, address_of(mf_node_input_at(node, i)));
  for (int i = 0; i < info.output_count; i++)
    outputs = with_item(outputs, address_of(mf_node_output_at(node, i)));
  return Py_BuildValue("{sy sy sy sy sN sN sN si}", "name", info.name, "domain", info.domain, "op", info.op,
                       "made_by", info.made_by, "graph", address_of(info.graph), "inputs", inputs, "outputs",
                       outputs, "is_removed", info.is_removed);
}

static PyObject *attribute_item(const mf_attribute *attribute, int index) {
  switch (attribute->kind) {
  case MF_ATTR_FLOAT:
  case MF_ATTR_FLOATS: return PyFloat_FromDouble(((const float *)attribute->values)[index]);
  case MF_ATTR_INT:
  case MF_ATTR_INTS: return PyLong_FromLongLong(((const int64_t *)attribute->values)[index]);
  case MF_ATTR_STRING:
  case MF_ATTR_STRINGS: return PyBytes_FromString(((const char *const *)attribute->values)[index]);
  default: return address_of(((mf_graph *const *)attribute->values)[index]);
  }
}

/* A list of (name, kind, items). */
static PyObject *attributes(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_node *node;
  if (!as_handle(handle, (void *)&node)) return NULL;
  PyObject *list = PyList_New(0);
  for (int index = 0; list && index < mf_node_describe(node).attribute_count; index++) {
    mf_attribute attribute;
    mf_error err;
    mf_status status = mf_node_attribute(node, index, &attribute, &err);
    PyObject *items = status == MF_OK || status == MF_EUNSUPPORTED ? PyList_New(0) : raise_error(&err);
    if (items && attribute.tensor.type) items = with_item(items, tensor_object(&attribute.tensor));
    for (int i = 0; items && attribute.values && i < attribute.count; i++)
      items = with_item(items, attribute_item(&attribute, i));
    list = with_item(list, Py_BuildValue("yiN", attribute.name, (int)attribute.kind, items));
  }
  return list;
}

static PyObject *size_of(const mf_value *value, int axis, int64_t size) {
  char name[1024];
  mf_error err;
  if (size >= 0) return PyLong_FromLongLong(size);
  return mf_value_size_text(value, axis, name, sizeof name, &err) == MF_OK ? PyBytes_FromString(name)
                                                                           : raise_error(&err);
}

static PyObject *describe_value(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_value *value;
  if (!as_handle(handle, (void *)&value)) return NULL;
  mf_value_info info = mf_value_describe(value);
  PyObject *shape = info.rank < 0 ? Py_NewRef(Py_None) : PyList_New(0);
  for (int axis = 0; axis < info.rank; axis++)
    shape = with_item(shape, size_of(value, axis, info.shape[axis]));
  return Py_BuildValue("{sy sN sN sz sN si si si}", "name", info.name, "graph", address_of(info.graph),
                       "producer", address_of(info.producer), "type",
                       info.type ? mf_type_name(info.type) : NULL, "shape", shape, "is_input", info.is_input,
                       "is_output", info.is_output, "is_constant", info.is_constant);
}

static PyObject *readers(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_value *value;
  if (!as_handle(handle, (void *)&value)) return NULL;
  PyObject *list = PyList_New(0);
  mf_node *reader;
  for (int i = 0; (reader = mf_value_reader(value, i)); i++) list = with_item(list, address_of(reader));
  return list;
}

static PyObject *tensor(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_value *value;
  mf_tensor elements;
  mf_error err;
  if (!as_handle(handle, (void *)&value)) return NULL;
  return mf_value_tensor(value, &elements, &err) == MF_OK ? tensor_object(&elements) : raise_error(&err);
}

PyMethodDef model_functions[] = {TAKES_MANY(load),         TAKES_MANY(parse),     TAKES_ONE(copy),
                                 TAKES_ONE(infer),         TAKES_MANY(save),      TAKES_ONE(encode),
                                 TAKES_MANY(text),         TAKES_ONE(main_graph), TAKES_MANY(find),
                                 TAKES_MANY(opset),        TAKES_ONE(graph_ends), TAKES_ONE(graph_nodes),
                                 TAKES_ONE(describe_node), TAKES_ONE(attributes), TAKES_ONE(describe_value),
                                 TAKES_ONE(readers),       TAKES_ONE(tensor),     {0}};
