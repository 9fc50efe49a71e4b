/* Python's arrays as mf_tensors, without a copy: numpy's by the buffer protocol, and torch's by DLPack. */
#include "native.h"

#include <dlpack/dlpack.h>
#include <string.h>

enum { DLPACK_BOOL = 6 }; /* kDLBool, which came with DLPack 0.8 */

static const struct {
  mf_type type;
  const char *letters; /* as in the struct module */
  int dlpack_code, bytes;
} types[] = {{MF_FLOAT32, "f", kDLFloat, 4},  {MF_BOOL, "?", DLPACK_BOOL, 1}, {MF_FLOAT16, "e", kDLFloat, 2},
             {MF_BFLOAT16, "", kDLBfloat, 2}, {MF_FLOAT64, "d", kDLFloat, 8}, {MF_INT64, "lq", kDLInt, 8},
             {MF_INT32, "il", kDLInt, 4},     {MF_UINT8, "B", kDLUInt, 1},    {MF_INT8, "b", kDLInt, 1},
             {MF_INT16, "h", kDLInt, 2},      {MF_UINT16, "H", kDLUInt, 2},   {MF_UINT32, "IL", kDLUInt, 4},
             {MF_UINT64, "LQ", kDLUInt, 8}};
enum { TYPE_COUNT = sizeof types / sizeof *types };

static bool refuse(const char *name, const char *why) {
  mf_error err;
  mf_error_set(&err, MF_EINVAL, "%s %s", name, why);
  raise_error(&err);
  return false;
}

static bool check_layout(const char *name, int type_index, int rank, uintptr_t address_bits) {
  if (type_index == TYPE_COUNT)
    return refuse(name, "has an element type or a byte order that moonfuse does not take");
  if (rank > MF_MAX_RANK) return refuse(name, "has too many axes");
  return address_bits % types[type_index].bytes == 0 || refuse(name, "is not aligned to its element type");
}

static bool from_buffer(const char *name, const Py_buffer *buffer, mf_tensor *out) {
  const char *format = buffer->format + strspn(buffer->format, PY_LITTLE_ENDIAN ? "@=<" : "@=>");
  int i = 0;
  while (i < TYPE_COUNT &&
         !(strlen(format) == 1 && strchr(types[i].letters, *format) && types[i].bytes == buffer->itemsize))
    i++;
  uintptr_t address_bits = (uintptr_t)buffer->buf;
  for (int axis = 0; buffer->strides && axis < buffer->ndim; axis++)
    address_bits |= (uintptr_t)buffer->strides[axis];
  if (!check_layout(name, i, buffer->ndim, address_bits)) return false;

  int64_t shape[MF_MAX_RANK];
  for (int axis = 0; axis < buffer->ndim; axis++) shape[axis] = buffer->shape[axis];
  *out = mf_tensor_over(buffer->buf, types[i].type, buffer->ndim, shape);
  for (int axis = 0; buffer->strides && axis < buffer->ndim; axis++)
    out->strides[axis] = buffer->strides[axis] / buffer->itemsize;
  return true;
}

static bool from_dlpack(const char *name, const DLTensor *tensor, mf_tensor *out) {
  if (tensor->device.device_type != kDLCPU) return refuse(name, "is not on the CPU");
  DLDataType type = tensor->dtype;
  int i = 0;
  while (i < TYPE_COUNT &&
         !(types[i].dlpack_code == type.code && 8 * types[i].bytes == type.bits && type.lanes == 1))
    i++;
  char *data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL;
  if (!check_layout(name, i, tensor->ndim, (uintptr_t)data)) return false;

  *out = mf_tensor_over(data, types[i].type, tensor->ndim, tensor->shape);
  for (int axis = 0; tensor->strides && axis < tensor->ndim; axis++)
    out->strides[axis] = tensor->strides[axis];
  return true;
}

bool borrow_tensor(const char *name, PyObject *object, loan *held, mf_tensor *out) {
  if (PyObject_CheckBuffer(object))
    return PyObject_GetBuffer(object, &held->buffer, PyBUF_RECORDS_RO) == 0 &&
           from_buffer(name, &held->buffer, out);
  if (!PyObject_HasAttrString(object, "__dlpack__")) {
    PyErr_Format(PyExc_TypeError, "%s must be a numpy array or a torch tensor, not %R", name,
                 Py_TYPE(object));
    return false;
  }
  /* A capsule that is never marked as used frees its tensor by itself. */
  held->capsule = PyObject_CallMethod(object, "__dlpack__", NULL);
  const DLManagedTensor *managed = held->capsule ? PyCapsule_GetPointer(held->capsule, "dltensor") : NULL;
  return managed && from_dlpack(name, &managed->dl_tensor, out);
}

void give_back(loan *held) {
  if (held->buffer.obj) PyBuffer_Release(&held->buffer);
  Py_CLEAR(held->capsule);
}

static void release_loan(void *held) {
  give_back(held);
  PyMem_Free(held);
}

bool keep_tensor(const char *name, PyObject *object, PyObject *keeper, mf_tensor *out) {
  loan *held = PyMem_Calloc(1, sizeof *held);
  PyObject *owner = held ? new_handle(MF_OK, held, release_loan, NULL) : PyErr_NoMemory();
  return keep_object(keeper, owner) && borrow_tensor(name, object, held, out);
}

bool read_tensor(const char *name, PyObject *pair, PyObject *keeper, mf_tensor *out) {
  PyObject *array;
  const char *type_name;
  if (!PyArg_Parse(pair, "(Oz)", &array, &type_name) || !keep_tensor(name, array, keeper, out)) return false;

  mf_tensor converted =
      mf_tensor_over(NULL, type_name ? mf_type_named(type_name) : out->type, out->rank, out->shape);
  if (converted.type == out->type) return true;
  if (!mf_npy_type(converted.type)) return refuse(name, "cannot be given that element type");
  if (!(converted.data = keep_memory(keeper, mf_tensor_bytes(&converted), 1))) return false;
  mf_tensor_copy(&converted, out);
  *out = converted;
  return true;
}

bool read_tensors(PyObject *list, PyObject *keeper, mf_named_tensors *out) {
  Py_ssize_t count = PyList_Size(list);
  mf_named_tensor *items = count < 0 ? NULL : keep_memory(keeper, (size_t)count, sizeof *items);
  PyObject *pair;
  for (Py_ssize_t i = 0; items && i < count; i++)
    if (!PyArg_Parse(PyList_GetItem(list, i), "(yO)", &items[i].name, &pair) ||
        !read_tensor(items[i].name, pair, keeper, &items[i].tensor))
      return false;
  *out = (mf_named_tensors){items, (int)count};
  return items;
}

PyObject *tensor_object(const mf_tensor *tensor) {
  mf_tensor copy = mf_tensor_over(NULL, mf_npy_type(tensor->type), tensor->rank, tensor->shape);
  if (!copy.type) return refuse(mf_type_name(tensor->type), "is a type that numpy cannot hold"), NULL;
  PyObject *shape = PyList_New(0),
           *bytes = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)mf_tensor_bytes(&copy));
  for (int axis = 0; axis < copy.rank; axis++)
    shape = with_item(shape, PyLong_FromLongLong(copy.shape[axis]));
  if (bytes && mf_tensor_count(&copy) > 0) {
    copy.data = PyByteArray_AsString(bytes);
    mf_tensor_copy(&copy, tensor);
  }
  return Py_BuildValue("sNN", mf_type_name(copy.type), shape, bytes);
}
