/* moonfuse.sdpa. It is all in C so that a tiny call costs microseconds. */
#include "native.h"

#include <string.h>

enum { Q, K, V, MASK, SINKS, RESULT, TENSORS };

/* ---- Functions ---- */

static bool read_step(PyObject *given, PyObject *keeper, mf_expr_step *step) {
  PyObject *operands, *value;
  if (!PyArg_ParseTuple(given, "sO!O", &step->operation, &PyTuple_Type, &operands, &value)) return false;
  step->count = (int)PyTuple_Size(operands);
  for (int i = 0; i < step->count && i < MF_MAX_RANK; i++)
    step->operands[i] = (int)PyLong_AsLong(PyTuple_GetItem(operands, i));
  if (strcmp(step->operation, "element") == 0) return keep_tensor("a table", value, keeper, &step->table);
  if (value != Py_None) step->number = PyFloat_AsDouble(value);
  return !PyErr_Occurred();
}

/* None has no steps. They last as long as `keeper`. */
static bool trace_function(PyObject *function, bool takes_score, PyObject *keeper, mf_expr_steps *out) {
  if (function == Py_None) return true;
  PyObject *terms = PyImport_ImportModule("moonfuse._terms");
  PyObject *list = terms ? PyObject_CallMethod(terms, "trace", "Oi", function, takes_score) : NULL;
  Py_XDECREF(terms);
  const Py_ssize_t count = keep_object(keeper, list) ? PyList_Size(list) : -1;
  mf_expr_step *steps = count < 0 ? NULL : keep_memory(keeper, (size_t)count, sizeof *steps);
  for (Py_ssize_t i = 0; steps && i < count; i++)
    if (!read_step(PyList_GetItem(list, i), keeper, &steps[i])) return false;
  *out = (mf_expr_steps){steps, (int)count};
  return steps;
}

/* ---- The call ---- */

static void free_pool(void *pool) { mf_pool_free(pool); }

/* NULL with an exception set. A pool lasts as long as the module. */
static mf_pool *find_pool(module_state *state, PyObject *threads) {
  PyObject *capsule = PyDict_GetItemWithError(state->pools, threads);
  if (capsule) return PyCapsule_GetPointer(capsule, NULL);
  int count = 0;
  if (PyErr_Occurred() || (threads != Py_None && !PyArg_Parse(threads, "i", &count))) return NULL;

  mf_pool *pool = NULL;
  mf_error err;
  mf_status status = mf_pool_new(count, &pool, &err);
  if (!(capsule = new_handle(status, pool, free_pool, &err))) return NULL;
  int failed = PyDict_SetItem(state->pools, threads, capsule);
  Py_DECREF(capsule);
  return failed ? NULL : pool;
}

static PyObject *new_result(module_state *state, PyObject *q, const mf_tensor *y) {
  long long b = y->shape[0], h = y->shape[1], s = y->shape[2], d = y->shape[3];
  if (!PyObject_CheckBuffer(q) && PyObject_HasAttrString(q, "new_empty"))
    return PyObject_CallMethod(q, "new_empty", "((LLLL))", b, h, s, d);
  if (!state->numpy_empty) {
    PyObject *numpy = PyImport_ImportModule("numpy");
    state->numpy_empty = numpy ? PyObject_GetAttrString(numpy, "empty") : NULL;
    Py_XDECREF(numpy);
    if (!state->numpy_empty) return NULL;
  }
  return PyObject_CallFunction(state->numpy_empty, "(LLLL)s", b, h, s, d, mf_type_name(y->type));
}

static bool read_dead_row(const char *name, mf_dead_row *out) {
  *out = strcmp(name, "zero") == 0 ? MF_DEAD_ROW_ZERO : MF_DEAD_ROW_NAN;
  if (*out == MF_DEAD_ROW_ZERO || strcmp(name, "nan") == 0) return true;
  raise_error(&(mf_error){MF_EINVAL, "dead_row must be 'nan' or 'zero'"});
  return false;
}

/* The caller gives the loans back. */
static PyObject *attend(module_state *state, PyObject *const *objects, loan *loans, PyObject *scale,
                        mf_pool *pool, mf_sdpa_args *args, mf_sdpa_variant *variant) {
  if (!borrow_tensor("q", objects[Q], &loans[Q], &args->q) ||
      !borrow_tensor("k", objects[K], &loans[K], &args->k) ||
      !borrow_tensor("v", objects[V], &loans[V], &args->v) ||
      (objects[MASK] != Py_None && !borrow_tensor("mask", objects[MASK], &loans[MASK], &args->mask)) ||
      (objects[SINKS] != Py_None && !borrow_tensor("sinks", objects[SINKS], &loans[SINKS], &variant->sinks)))
    return NULL;
  args->offset = mf_sdpa_end_offset(args);
  args->scale = scale == Py_None ? mf_sdpa_usual_scale(args) : PyFloat_AsDouble(scale);
  if (PyErr_Occurred()) return NULL;

  mf_error err;
  mf_tensor layouts[MF_SDPA_OUTPUTS];
  if (mf_sdpa_outputs(args, layouts, &err) != MF_OK) return raise_error(&err);
  PyObject *result = new_result(state, objects[Q], &layouts[MF_SDPA_Y]);
  if (!result || !borrow_tensor("the result", result, &loans[RESULT], &args->y)) {
    Py_XDECREF(result);
    return NULL;
  }

  mf_status status;
  WITHOUT_GIL(mf_sdpa_with(args, variant, mf_pool_parallel(pool), &err));
  if (status == MF_OK) return result;
  Py_DECREF(result);
  return raise_error(&err);
}

PyObject *native_sdpa(PyObject *module, PyObject *positional, PyObject *keywords) {
  static char *names[] = {"q",      "k",        "v",     "mask", "causal",  "scale", "threads", "softcap",
                          "window", "dead_row", "score", "keep", "weights", "sinks", NULL};
  mf_sdpa_args args = mf_sdpa_defaults();
  PyObject *objects[RESULT] = {[MASK] = Py_None, [SINKS] = Py_None}, *scale = Py_None, *threads = Py_None;
  PyObject *score = Py_None, *keep = Py_None, *weights = Py_None;
  int causal = 0;
  long long window = 0;
  const char *dead_row = "nan";
  if (!PyArg_ParseTupleAndKeywords(positional, keywords, "OOO|OpOO$dLsOOOO:sdpa", names, &objects[Q],
                                   &objects[K], &objects[V], &objects[MASK], &causal, &scale, &threads,
                                   &args.softcap, &window, &dead_row, &score, &keep, &weights,
                                   &objects[SINKS]) ||
      !read_dead_row(dead_row, &args.dead_row))
    return NULL;
  args.causal = causal;
  args.window = window;

  module_state *state = PyModule_GetState(module);
  mf_pool *pool = find_pool(state, threads);
  PyObject *keeper = pool ? PyList_New(0) : NULL, *result = NULL;
  if (!keeper) return NULL;
  loan loans[TENSORS] = {0};
  mf_sdpa_steps steps = {0};
  if (trace_function(score, true, keeper, &steps.score) && trace_function(keep, false, keeper, &steps.keep) &&
      trace_function(weights, true, keeper, &steps.weights)) {
    mf_sdpa_variant variant = mf_sdpa_variant_of(&steps);
    result = attend(state, objects, loans, scale, pool, &args, &variant);
  }
  Py_DECREF(keeper);
  for (int i = 0; i < TENSORS; i++) give_back(&loans[i]);
  return result;
}
