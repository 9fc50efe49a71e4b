/* moonfuse.sdpa. It is all in C so that a tiny call costs microseconds. */
#include "native.h"

#include <string.h>

enum { Q, K, V, MASK, SINKS, RESULT, TENSORS };
enum { SCORE, KEEP, WEIGHTS, FUNCTIONS };

/* ---- Functions ---- */

typedef struct {
  PyObject *list; /* from _terms.trace; it keeps the names and tables alive */
  mf_expr_step *steps;
  loan *loans;
  int count;
} traced_function;

#define DEFINE_FUNCTION(name, which)                                                                         \
  static mf_expr *name(void *context, const mf_sdpa_place *at) {                                             \
    const traced_function *traced = (const traced_function *)context + (which);                              \
    return mf_expr_of_steps(traced->steps, traced->count, at);                                               \
  }
DEFINE_FUNCTION(score_steps, SCORE)
DEFINE_FUNCTION(keep_steps, KEEP)
DEFINE_FUNCTION(weights_steps, WEIGHTS)

static bool read_step(PyObject *given, mf_expr_step *step, loan *held) {
  PyObject *operands, *value;
  if (!PyArg_ParseTuple(given, "sO!O", &step->operation, &PyTuple_Type, &operands, &value)) return false;
  step->count = (int)PyTuple_Size(operands);
  for (int i = 0; i < step->count && i < MF_MAX_RANK; i++)
    step->operands[i] = (int)PyLong_AsLong(PyTuple_GetItem(operands, i));
  if (strcmp(step->operation, "element") == 0) return borrow_tensor("a table", value, held, &step->table);
  if (value != Py_None) step->number = PyFloat_AsDouble(value);
  return !PyErr_Occurred();
}

static bool trace_function(PyObject *function, bool takes_score, traced_function *out) {
  if (function == Py_None) return true;
  PyObject *terms = PyImport_ImportModule("moonfuse._terms");
  out->list = terms ? PyObject_CallMethod(terms, "trace", "Oi", function, takes_score) : NULL;
  Py_XDECREF(terms);
  const Py_ssize_t count = out->list ? PyList_Size(out->list) : -1;
  if (count < 0) return false;
  out->steps = PyMem_Calloc((size_t)count, sizeof *out->steps);
  out->loans = PyMem_Calloc((size_t)count, sizeof *out->loans);
  if (!out->steps || !out->loans) return PyErr_NoMemory();
  out->count = (int)count;
  for (int i = 0; i < out->count; i++)
    if (!read_step(PyList_GetItem(out->list, i), &out->steps[i], &out->loans[i])) return false;
  return true;
}

static void free_function(traced_function *traced) {
  for (int i = 0; i < traced->count; i++) give_back(&traced->loans[i]);
  PyMem_Free(traced->steps);
  PyMem_Free(traced->loans);
  Py_XDECREF(traced->list);
}

/* ---- The call ---- */

static void free_pool(PyObject *capsule) { mf_pool_free(PyCapsule_GetPointer(capsule, NULL)); }

/* NULL with an exception set. A pool lasts as long as the module. */
static mf_pool *find_pool(module_state *state, PyObject *threads) {
  PyObject *capsule = PyDict_GetItemWithError(state->pools, threads);
  if (capsule) return PyCapsule_GetPointer(capsule, NULL);
  int count = 0;
  if (PyErr_Occurred() || (threads != Py_None && !PyArg_Parse(threads, "i", &count))) return NULL;

  mf_pool *pool = NULL;
  mf_error err;
  if (mf_pool_new(count, &pool, &err) != MF_OK) {
    raise_error(&err);
    return NULL;
  }
  capsule = PyCapsule_New(pool, NULL, free_pool);
  if (!capsule) {
    mf_pool_free(pool);
    return NULL;
  }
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

  PyThreadState *python = PyEval_SaveThread();
  mf_status status = mf_sdpa_with(args, variant, mf_pool_parallel(pool), &err);
  PyEval_RestoreThread(python);
  if (status == MF_OK) return result;
  Py_DECREF(result);
  return raise_error(&err);
}

PyObject *native_sdpa(PyObject *module, PyObject *positional, PyObject *keywords) {
  static char *names[] = {"q",      "k",        "v",     "mask", "causal",  "scale", "threads", "softcap",
                          "window", "dead_row", "score", "keep", "weights", "sinks", NULL};
  mf_sdpa_args args = mf_sdpa_defaults();
  PyObject *objects[RESULT] = {[MASK] = Py_None, [SINKS] = Py_None}, *scale = Py_None, *threads = Py_None;
  PyObject *functions[FUNCTIONS] = {Py_None, Py_None, Py_None};
  int causal = 0;
  long long window = 0;
  const char *dead_row = "nan";
  if (!PyArg_ParseTupleAndKeywords(positional, keywords, "OOO|OpOO$dLsOOOO:sdpa", names, &objects[Q],
                                   &objects[K], &objects[V], &objects[MASK], &causal, &scale, &threads,
                                   &args.softcap, &window, &dead_row, &functions[SCORE], &functions[KEEP],
                                   &functions[WEIGHTS], &objects[SINKS]) ||
      !read_dead_row(dead_row, &args.dead_row))
    return NULL;
  args.causal = causal;
  args.window = window;

  module_state *state = PyModule_GetState(module);
  mf_pool *pool = find_pool(state, threads);
  if (!pool) return NULL;
  loan loans[TENSORS] = {0};
  traced_function traced[FUNCTIONS] = {0};
  bool is_traced = true;
  for (int i = 0; i < FUNCTIONS; i++)
    is_traced = is_traced && trace_function(functions[i], i != KEEP, &traced[i]);
  mf_sdpa_variant variant = {traced[SCORE].list ? score_steps : NULL, traced[KEEP].list ? keep_steps : NULL,
                             traced[WEIGHTS].list ? weights_steps : NULL, .context = traced};
  PyObject *result = is_traced ? attend(state, objects, loans, scale, pool, &args, &variant) : NULL;
  for (int i = 0; i < FUNCTIONS; i++) free_function(&traced[i]);
  for (int i = 0; i < TENSORS; i++) give_back(&loans[i]);
  return result;
}
