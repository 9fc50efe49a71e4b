#include "settings.h"

typedef enum {
  TEXT,
  TEXTS,
  FLAG,
  INTEGER,
  COUNT,
  NUMBER,
  NUMBER_IF_GIVEN,
  HANDLE,
  MONITOR,
  TENSORS
} field_kind;

typedef struct {
  const char *name;
  field_kind kind;
  size_t offset;
} field;

/* clang-format off */
#define FIELD(kind, name) {#name, kind, offsetof(__typeof__(*out), name)}
/* clang-format on */

static bool read_field(PyObject *value, field_kind kind, PyObject *keeper, void *to) {
  int flag;
  void *pointed;
  switch (kind) {
  case TEXT: return as_text(value, to);
  case TEXTS: return read_strings(value, keeper, to);
  case INTEGER: return PyArg_Parse(value, "i", to);
  case NUMBER: return PyArg_Parse(value, "d", to);
  case HANDLE: return as_handle(value, to);
  case MONITOR: return read_monitor(value, to);
  case FLAG: *(bool *)to = (flag = PyObject_IsTrue(value)) > 0; return flag >= 0;
  case COUNT: *(size_t *)to = PyLong_AsSize_t(value); return !PyErr_Occurred();
  case NUMBER_IF_GIVEN:
    *(void **)to = pointed = keep_memory(keeper, 1, sizeof(double));
    return pointed && PyArg_Parse(value, "d", pointed);
  default:
    *(void **)to = pointed = keep_memory(keeper, 1, sizeof(mf_named_tensors));
    return pointed && read_tensors(value, keeper, pointed);
  }
}

/* A key that is missing or None leaves its field zero. */
static bool read_fields(PyObject *dict, const field *fields, PyObject *keeper, void *out) {
  for (; fields->name; fields++) {
    PyObject *value = PyDict_GetItemString(dict, fields->name);
    if (value && value != Py_None && !read_field(value, fields->kind, keeper, (char *)out + fields->offset))
      return false;
  }
  return true;
}

static void log_to_stderr(void *context, const char *line) {
  (void)context;
  PyGILState_STATE python = PyGILState_Ensure();
  PySys_FormatStderr("%s\n", line);
  PyGILState_Release(python);
}

/* `rules` is a list of (path, text or None). */
bool read_engine_options(PyObject *dict, PyObject *keeper, mf_engine_options *out) {
  static const field fields[] = {
      FIELD(FLAG, no_builtin), FIELD(COUNT, lua_memory), FIELD(NUMBER, lua_seconds), {0}};
  PyObject *list = PyDict_GetItemString(dict, "rules");
  Py_ssize_t count = list ? PyList_Size(list) : 0;
  mf_rule_source *rules = count < 0 ? NULL : keep_memory(keeper, (size_t)count, sizeof *rules);
  for (Py_ssize_t i = 0; rules && i < count; i++)
    if (!PyArg_Parse(PyList_GetItem(list, i), "(yz)", &rules[i].path, &rules[i].text)) return false;
  *out = (mf_engine_options){.rules = rules, .rule_count = (int)count, .log = log_to_stderr};
  return rules && read_fields(dict, fields, keeper, out);
}

bool read_rewrite_settings(PyObject *dict, PyObject *keeper, mf_rewrite_settings *out) {
  static const field fields[] = {
      FIELD(TEXT, target),      FIELD(TEXT, output),    FIELD(FLAG, no_check),   FIELD(TEXTS, skip),
      FIELD(TEXTS, assume),     FIELD(TEXTS, sizes),    FIELD(TEXTS, shapes),    FIELD(TEXTS, inputs),
      FIELD(TEXTS, outputs),    FIELD(INTEGER, opset),  FIELD(TEXT, last_stage), FIELD(TEXT, explain),
      FIELD(FLAG, explain_all), FIELD(HANDLE, runtime), FIELD(MONITOR, monitor), {0}};
  *out = (mf_rewrite_settings){0};
  return read_fields(dict, fields, keeper, out);
}

bool read_trial_settings(PyObject *dict, PyObject *keeper, mf_trial_settings *out) {
  _Static_assert(sizeof out->seed == sizeof(size_t), "the seed is read as a count");
  static const field fields[] = {FIELD(TENSORS, feed),
                                 FIELD(TEXTS, sizes),
                                 FIELD(COUNT, seed),
                                 FIELD(INTEGER, threads),
                                 FIELD(HANDLE, runtime),
                                 FIELD(FLAG, provider),
                                 FIELD(TEXTS, provider_rules),
                                 FIELD(NUMBER_IF_GIVEN, absolute),
                                 FIELD(NUMBER_IF_GIVEN, relative),
                                 FIELD(NUMBER_IF_GIVEN, seconds),
                                 FIELD(FLAG, every_segment),
                                 FIELD(MONITOR, monitor),
                                 {0}};
  *out = (mf_trial_settings){0};
  return read_fields(dict, fields, keeper, out);
}

bool read_show_settings(PyObject *dict, PyObject *keeper, mf_show_settings *out) {
  static const field fields[] = {
      FIELD(TEXT, format), FIELD(TEXT, around), FIELD(INTEGER, radius), FIELD(FLAG, no_fold), {0}};
  *out = (mf_show_settings){0};
  return read_fields(dict, fields, keeper, out);
}
