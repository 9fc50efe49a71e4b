/* The module itself: its functions, its state and its exceptions. */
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

static int start(PyObject *module) {
  module_state *state = PyModule_GetState(module);
  state->pools = PyDict_New();
  return state->pools ? PyModule_AddStringConstant(module, "version", mf_version()) : -1;
}

static void finish(void *module) {
  module_state *state = PyModule_GetState(module);
  Py_XDECREF(state->pools);
  Py_XDECREF(state->numpy_empty);
}

PyDoc_STRVAR(
    sdpa_doc,
    "sdpa(q, k, v, mask=None, causal=False, scale=None, threads=None, *, softcap=0.0, window=0, "
    "dead_row='nan')\n"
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
    "window    with causal, each query sees only this many keys, its own included\n"
    "dead_row  what a query that sees no key gives: 'nan' or 'zero'");

static PyMethodDef functions[] = {
    {"sdpa", (PyCFunction)(void (*)(void))native_sdpa, METH_VARARGS | METH_KEYWORDS, sdpa_doc},
    {"rewrite", native_rewrite, METH_VARARGS, NULL},
    {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                 .m_name = "moonfuse._native",
                                 .m_size = sizeof(module_state),
                                 .m_methods = functions,
                                 .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, start}, {0}},
                                 .m_free = finish};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
