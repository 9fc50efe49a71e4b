/* The module itself: its state, its exceptions, and the arguments that many of its functions take. */
#include "native.h"

PyObject *raise_error(const mf_error *err) {
  PyObject *errors = PyImport_ImportModule("moonfuse._errors");
  if (!errors) return NULL;
  PyObject *exception = PyObject_CallMethod(errors, "from_status", "iy", (int)err->status, err->message);
  if (exception) PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
  Py_XDECREF(exception);
  Py_DECREF(errors);
  return NULL;
}

PyObject *nothing_or_raise(mf_status status, const mf_error *err) {
  return status == MF_OK ? Py_NewRef(Py_None) : raise_error(err);
}

PyObject *with_item(PyObject *list, PyObject *item) {
  if (!item || (list && PyList_Append(list, item) != 0)) Py_CLEAR(list);
  Py_XDECREF(item);
  return list;
}

/* ---- Arguments ---- */

int as_handle(PyObject *object, void *out) {
  void **handle = (void **)out;
  *handle = object == Py_None      ? NULL
            : PyLong_Check(object) ? PyLong_AsVoidPtr(object)
                                   : PyCapsule_GetPointer(object, NULL);
  return !PyErr_Occurred();
}

int as_text(PyObject *object, void *out) {
  *(const char **)out = NULL;
  return object == Py_None || PyArg_Parse(object, "y", out);
}

static void release_handle(PyObject *capsule) {
  void (*release)(void *handle) = PyCapsule_GetContext(capsule);
  release(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *new_handle(mf_status status, void *handle, void (*release)(void *handle), const mf_error *err) {
  if (status != MF_OK) return raise_error(err);
  PyObject *capsule = PyCapsule_New(handle, NULL, release_handle);
  if (capsule)
    PyCapsule_SetContext(capsule, release);
  else
    release(handle);
  return capsule;
}

bool keep_object(PyObject *keeper, PyObject *object) {
  bool is_kept = object && PyList_Append(keeper, object) == 0;
  Py_XDECREF(object);
  return is_kept;
}

void *keep_memory(PyObject *keeper, size_t count, size_t size) {
  void *memory = PyMem_Calloc(count, size);
  PyObject *owner = memory ? new_handle(MF_OK, memory, PyMem_Free, NULL) : PyErr_NoMemory();
  return keep_object(keeper, owner) ? memory : NULL;
}

bool read_strings(PyObject *list, PyObject *keeper, mf_strings *out) {
  Py_ssize_t count = PyList_Size(list);
  const char **items = count < 0 ? NULL : (const char **)keep_memory(keeper, (size_t)count, sizeof *items);
  for (Py_ssize_t i = 0; items && i < count; i++)
    if (!as_text(PyList_GetItem(list, i), (void *)&items[i])) return false;
  *out = (mf_strings){items, (int)count};
  return items;
}

static void report_progress(void *function, const char *task, uint64_t done, uint64_t total) {
  PyGILState_STATE python = PyGILState_Ensure();
  PyObject *result =
      PyObject_CallFunction(function, "sKK", task, (unsigned long long)done, (unsigned long long)total);
  if (!result) PyErr_WriteUnraisable(function);
  Py_XDECREF(result);
  PyGILState_Release(python);
}

bool read_monitor(PyObject *pair, mf_monitor *out) {
  PyObject *progress;
  *out = (mf_monitor){0};
  if (!PyArg_Parse(pair, "(O&O)", as_handle, &out->cancel, &progress)) return false;
  if (progress != Py_None) *out = (mf_monitor){out->cancel, report_progress, progress};
  return true;
}

/* ---- The module ---- */

static int start(PyObject *module) {
  module_state *state = PyModule_GetState(module);
  state->pools = PyDict_New();
  if (!state->pools || PyModule_AddFunctions(module, model_functions) != 0 ||
      PyModule_AddFunctions(module, edit_functions) != 0 ||
      PyModule_AddFunctions(module, tool_functions) != 0)
    return -1;
  return PyModule_AddStringConstant(module, "version", mf_version());
}

static void finish(void *module) {
  module_state *state = PyModule_GetState(module);
  Py_XDECREF(state->pools);
  Py_XDECREF(state->numpy_empty);
}

PyDoc_STRVAR(
    sdpa_doc,
    "sdpa(q, k, v, mask=None, causal=False, scale=None, threads=None, *, softcap=0.0, window=0, "
    "dead_row='nan', score=None, keep=None, weights=None, sinks=None)\n"
    "--\n\n"
    "Attention: softmax(mask(scale * q k^T)) v, of shape [B,H,S,Dv].\n\n"
    "q is [B,H,S,D], k is [B,Hkv,T,D] and v is [B,Hkv,T,Dv]; query head h reads head h // (H // Hkv).\n"
    "They are numpy arrays or CPU torch tensors with any strides, and are not copied. The result is of\n"
    "q's kind and type: float32, float16 or bfloat16.\n\n"
    "mask      broadcasts to [B,H,S,T]; floats are added to the scores, and True keeps a key\n"
    "causal    aligns the last query with the last key, and hides the keys after each query\n"
    "scale     by default 1 / sqrt(D)\n"
    "threads   by default one for each processor that the process may use\n"
    "softcap   c in c * tanh(score / c)\n"
    "score     a function of (s, b, h, i, j) that gives the new score; it is traced once, on Terms\n"
    "keep      a function of (b, h, i, j) that says whether query i sees key j\n"
    "weights   a function of (s, b, h, i, j) that takes the softmax's place\n"
    "sinks     broadcasts to [B,H,S,1]: one more score in each softmax, which has no value\n"
    "window    with causal, each query sees only this many keys, its own included\n"
    "dead_row  what a query that sees no key gives: 'nan' or 'zero'");

static PyMethodDef functions[] = {
    {"sdpa", (PyCFunction)(void (*)(void))native_sdpa, METH_VARARGS | METH_KEYWORDS, sdpa_doc}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                 .m_name = "moonfuse._native",
                                 .m_size = sizeof(module_state),
                                 .m_methods = functions,
                                 .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, start}, {0}},
                                 .m_free = finish};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
