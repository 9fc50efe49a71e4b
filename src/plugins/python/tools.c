/* Engines, sessions and the workbench for Python. Each call runs without the GIL, and takes a list last, in
 * which it keeps the memory of its arguments. A result comes back as (json, text, remarks). */
#include "settings.h"

static void free_engine(void *engine) { mf_engine_free(engine); }
static void free_session(void *session) { mf_session_free(session); }
static void free_runtime(void *runtime) { mf_runtime_free(runtime); }
static void free_cancel(void *cancel) { mf_cancel_free(cancel); }

static PyObject *result_or_raise(mf_status status, mf_result *result, const mf_error *err) {
  if (status != MF_OK) return raise_error(err);
  PyObject *parts = Py_BuildValue("yyy", result->json, result->text, result->remarks);
  mf_result_free(result);
  return parts;
}

/* Ends a function with a call of the library that gives `result`. */
#define RETURN_RESULT(function, ...)                                                                         \
  do {                                                                                                       \
    mf_result *result;                                                                                       \
    mf_error err;                                                                                            \
    mf_status status;                                                                                        \
    WITHOUT_GIL(function(__VA_ARGS__, &result, &err));                                                       \
    return result_or_raise(status, result, &err);                                                            \
  } while (0)

static PyObject *new_cancel(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
  mf_cancel *cancel;
  mf_error err;
  mf_status status = mf_cancel_new(&cancel, &err);
  return new_handle(status, cancel, free_cancel, &err);
}

static PyObject *request_cancel(PyObject *Py_UNUSED(module), PyObject *handle) {
  mf_cancel *cancel;
  if (!as_handle(handle, (void *)&cancel)) return NULL;
  mf_cancel_request(cancel);
  Py_RETURN_NONE;
}

/* ---- Engines ---- */

static PyObject *new_engine(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *dict, *keeper;
  mf_engine_options options;
  if (!PyArg_ParseTuple(arguments, "OO", &dict, &keeper) || !read_engine_options(dict, keeper, &options))
    return NULL;
  mf_engine *engine;
  mf_error err;
  mf_status status;
  WITHOUT_GIL(mf_engine_new(&options, &engine, &err));
  return new_handle(status, engine, free_engine, &err);
}

static PyObject *reload(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_engine *engine;
  PyObject *dict, *keeper;
  mf_engine_options options;
  if (!PyArg_ParseTuple(arguments, "O&OO", as_handle, &engine, &dict, &keeper) ||
      !read_engine_options(dict, keeper, &options))
    return NULL;
  mf_error err;
  mf_status status;
  WITHOUT_GIL(mf_engine_reload(engine, options.rules, options.rule_count, &err));
  return nothing_or_raise(status, &err);
}

static PyObject *rewrite(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  mf_engine *engine;
  PyObject *dict, *keeper;
  mf_rewrite_settings settings;
  if (!PyArg_ParseTuple(arguments, "O&O&OO", as_handle, &model, as_handle, &engine, &dict, &keeper) ||
      !read_rewrite_settings(dict, keeper, &settings))
    return NULL;
  RETURN_RESULT(mf_model_rewrite, model, engine, &settings);
}

/* ---- Running ---- */

static PyObject *new_session(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  mf_session_options options = {0};
  if (!PyArg_ParseTuple(arguments, "O&i", as_handle, &model, &options.threads)) return NULL;
  mf_session *session;
  mf_error err;
  mf_status status;
  WITHOUT_GIL(mf_session_open(model, &options, &session, &err));
  return new_handle(status, session, free_session, &err);
}

/* Gives a list of (name, tensor). */
static PyObject *run(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_session *session;
  mf_cancel *cancel;
  PyObject *feed, *keeper;
  mf_named_tensors inputs, outputs;
  if (!PyArg_ParseTuple(arguments, "O&OO&O", as_handle, &session, &feed, as_handle, &cancel, &keeper) ||
      !read_tensors(feed, keeper, &inputs))
    return NULL;
  mf_error err;
  mf_status status;
  WITHOUT_GIL(mf_session_run(session, inputs, cancel, &outputs, &err));
  PyObject *list = status == MF_OK ? PyList_New(0) : raise_error(&err);
  for (int i = 0; list && i < outputs.count; i++)
    list =
        with_item(list, Py_BuildValue("yN", outputs.items[i].name, tensor_object(&outputs.items[i].tensor)));
  return list;
}

static PyObject *open_runtime(PyObject *Py_UNUSED(module), PyObject *path) {
  const char *library;
  if (!as_text(path, (void *)&library)) return NULL;
  mf_runtime *runtime;
  mf_error err;
  mf_status status;
  WITHOUT_GIL(mf_runtime_open(library, &runtime, &err));
  return new_handle(status, runtime, free_runtime, &err);
}

/* ---- The workbench ---- */

static bool read_trial(PyObject *arguments, mf_model **models, mf_trial_settings *settings) {
  PyObject *dict, *keeper;
  return PyArg_ParseTuple(arguments, "O&O&OO", as_handle, &models[0], as_handle, &models[1], &dict,
                          &keeper) &&
         read_trial_settings(dict, keeper, settings);
}

static PyObject *verify(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *models[2];
  mf_trial_settings settings;
  if (!read_trial(arguments, models, &settings)) return NULL;
  RETURN_RESULT(mf_verify_models, models[0], models[1], &settings);
}

static PyObject *bench(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *models[2];
  mf_trial_settings settings;
  if (!read_trial(arguments, models, &settings)) return NULL;
  RETURN_RESULT(mf_bench, models[0], models[1], &settings);
}

static PyObject *suggest(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  const char *target;
  PyObject *engine_dict, *dict, *keeper;
  mf_engine_options options;
  mf_trial_settings settings;
  if (!PyArg_ParseTuple(arguments, "O&OyOO", as_handle, &model, &engine_dict, &target, &dict, &keeper) ||
      !read_engine_options(engine_dict, keeper, &options) || !read_trial_settings(dict, keeper, &settings))
    return NULL;
  RETURN_RESULT(mf_suggest, model, &options, target, &settings);
}

static PyObject *show(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model, *after;
  PyObject *dict, *keeper;
  mf_show_settings settings;
  if (!PyArg_ParseTuple(arguments, "O&O&OO", as_handle, &model, as_handle, &after, &dict, &keeper) ||
      !read_show_settings(dict, keeper, &settings))
    return NULL;
  RETURN_RESULT(mf_show, model, after, &settings);
}

static PyObject *draft(PyObject *Py_UNUSED(module), PyObject *arguments) {
  mf_model *model;
  PyObject *from_list, *to_list, *keeper;
  mf_strings from, to;
  if (!PyArg_ParseTuple(arguments, "O&OOO", as_handle, &model, &from_list, &to_list, &keeper) ||
      !read_strings(from_list, keeper, &from) || !read_strings(to_list, keeper, &to))
    return NULL;
  RETURN_RESULT(mf_draft, model, from, to);
}

static PyObject *test(PyObject *Py_UNUSED(module), PyObject *arguments) {
  PyObject *dict, *pair, *keeper;
  mf_engine_options options;
  mf_monitor monitor;
  if (!PyArg_ParseTuple(arguments, "OOO", &dict, &pair, &keeper) ||
      !read_engine_options(dict, keeper, &options) || !read_monitor(pair, &monitor))
    return NULL;
  RETURN_RESULT(mf_test_rules, &options, &(mf_engine_hooks){.cancel = monitor.cancel},
                &(mf_test_settings){.monitor = monitor});
}

PyMethodDef tool_functions[] = {TAKES_MANY(new_cancel), TAKES_ONE(request_cancel), TAKES_MANY(new_engine),
                                TAKES_MANY(reload),     TAKES_MANY(rewrite),       TAKES_MANY(new_session),
                                TAKES_MANY(run),        TAKES_ONE(open_runtime),   TAKES_MANY(verify),
                                TAKES_MANY(bench),      TAKES_MANY(suggest),       TAKES_MANY(show),
                                TAKES_MANY(draft),      TAKES_MANY(test),          {0}};
