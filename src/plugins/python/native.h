/* moonfuse._native: moonfuse.h for Python, on the stable ABI, so that one build serves 3.11 and all later. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "moonfuse.h"

typedef struct {
  PyObject
      *pools; /* thread count -> a capsule with an mf_pool; starting threads costs more than a small call */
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

PyObject *native_sdpa(PyObject *module, PyObject *positional, PyObject *keywords);
PyObject *native_rewrite(PyObject *module, PyObject *positional);
