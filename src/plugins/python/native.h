/* moonfuse._native: moonfuse.h for Python, on the stable ABI, so that one build serves 3.11 and all later. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "moonfuse.h"

typedef struct {
  /* By thread count, a capsule with an mf_pool, since starting threads costs more than a small call. */
  PyObject *pools;
  PyObject *numpy_empty; /* imported at first use */
} module_state;

/* Raises the exception that stands for err's status, with its message. Returns NULL. */
PyObject *raise_error(const mf_error *err);

/* A tensor over a Python object's own memory, which stays put until it is given back. */
typedef struct {
  Py_buffer buffer;  /* from the buffer protocol, */
  PyObject *capsule; /* or from DLPack */
} loan;

/* False with an exception set. Start from a zeroed loan, and give it back either way. */
bool borrow_tensor(const char *name, PyObject *object, loan *held, mf_tensor *out);
void give_back(loan *held);

/* A keeper is a list that holds what a call needs until the call ends. These fail with an exception set. */
bool keep_object(PyObject *keeper, PyObject *object);           /* takes the reference, which may be NULL */
void *keep_memory(PyObject *keeper, size_t count, size_t size); /* zeroed */
/* As borrow_tensor, with a loan that the keeper gives back. */
bool keep_tensor(const char *name, PyObject *object, PyObject *keeper, mf_tensor *out);
/* Reads (array, type), where the type is a name to convert the array to, or None. False with an exception
 * set. */
bool read_tensor(const char *name, PyObject *pair, PyObject *keeper, mf_tensor *out);
/* Reads a list of (name, (array, type)). */
bool read_tensors(PyObject *list, PyObject *keeper, mf_named_tensors *out);
/* (type, shape, bytearray): a row-major copy, in a type that numpy has. */
PyObject *tensor_object(const mf_tensor *tensor);

/* ---- Calls. The package's modules prepare the arguments: text is bytes, and settings are a dict. ---- */

/* Runs a call of the library without the GIL. It needs an `mf_status status` in scope. */
#define WITHOUT_GIL(call)                                                                                    \
  do {                                                                                                       \
    PyThreadState *python = PyEval_SaveThread();                                                             \
    status = (call);                                                                                         \
    PyEval_RestoreThread(python);                                                                            \
  } while (0)

/* For "O&". A handle is a capsule, or an address within a model, or None. Text is bytes without a NUL, or
 * None. */
int as_handle(PyObject *object, void *out);
int as_text(PyObject *object, void *out);
/* A capsule that frees the handle; or else it raises the failure. */
PyObject *new_handle(mf_status status, void *handle, void (*release)(void *handle), const mf_error *err);
/* None; or else it raises the failure. */
PyObject *nothing_or_raise(mf_status status, const mf_error *err);
/* Appends an item and returns the list. It takes both, and gives NULL if either is. */
PyObject *with_item(PyObject *list, PyObject *item);
bool read_strings(PyObject *list, PyObject *keeper, mf_strings *out);
/* Reads (cancel, progress), of which either may be None. */
bool read_monitor(PyObject *pair, mf_monitor *out);

/* clang-format off */
#define TAKES_ONE(function) {#function, function, METH_O, NULL}
#define TAKES_MANY(function) {#function, function, METH_VARARGS, NULL}
/* clang-format on */

PyObject *native_sdpa(PyObject *module, PyObject *positional, PyObject *keywords);
extern PyMethodDef model_functions[], edit_functions[], tool_functions[];
