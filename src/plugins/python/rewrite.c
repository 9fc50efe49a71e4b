/* _native.rewrite: one engine and one rewrite, without the GIL. moonfuse/__init__.py prepares the arguments.
 */
#include "native.h"

static void log_to_stderr(void *context, const char *line) {
  PyThreadState **python = context;
  PyEval_RestoreThread(*python);
  PySys_FormatStderr("%s\n", line);
  *python = PyEval_SaveThread();
}

static PyObject *run(mf_engine_options *engine_options, const mf_model_source *source,
                     const mf_rewrite_options *options) {
  mf_engine *engine = NULL;
  mf_result *result = NULL;
  mf_error err;
  PyThreadState *python = PyEval_SaveThread();
  engine_options->log = log_to_stderr;
  engine_options->log_context = &python;
  mf_status status = mf_engine_new(engine_options, &engine, &err);
  if (status == MF_OK) status = mf_engine_rewrite(engine, source, options, &result, &err);
  mf_engine_free(engine);
  PyEval_RestoreThread(python);
  if (status != MF_OK) return raise_error(&err);

  PyObject *pair = Py_BuildValue("y#s", result->bytes, (Py_ssize_t)result->size, result->json);
  mf_result_free(result);
  return pair;
}

/* For "O&": None, or bytes without a NUL. */
static int optional_text(PyObject *object, void *out) {
  return object == Py_None || PyArg_Parse(object, "y", out);
}

PyObject *native_rewrite(PyObject *module, PyObject *positional) {
  (void)module;
  mf_model_source source = {0};
  mf_rewrite_options options = {0};
  PyObject *rule_list = NULL;
  Py_ssize_t size = 0;
  int builtin = 0, check = 0;
  if (!PyArg_ParseTuple(positional, "O&z#O&sO!pp:rewrite", optional_text, &source.path, &source.bytes, &size,
                        optional_text, &options.output, &options.target, &PyTuple_Type, &rule_list, &builtin,
                        &check))
    return NULL;
  source.size = (size_t)size;
  options.no_check = !check;

  int count = (int)PyTuple_Size(rule_list);
  mf_rule_source *rules = PyMem_Calloc(count, sizeof *rules);
  if (!rules) return PyErr_NoMemory();
  int read = 0;
  while (read < count &&
         PyArg_Parse(PyTuple_GetItem(rule_list, read), "(yz)", &rules[read].path, &rules[read].text))
    read++;
  mf_engine_options engine = {.rules = rules, .rule_count = count, .no_builtin = !builtin};
  PyObject *result = read == count ? run(&engine, &source, &options) : NULL;
  PyMem_Free(rules);
  return result;
}
