/* Where onnxruntime and moonfuse's own plugins are installed. */
#include "base/system.h"
#include "runtime/runtime.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The folder of the program or library that holds this code. */
static bool find_own_folder(char *folder) {
  static const char anchor = 0;
  char *slash = mf_path_of_code(&anchor, folder) ? strrchr(folder, '/') : NULL;
  if (slash) *slash = '\0';
  return slash;
}

bool mf_find_own_library(const char *name, char *path) {
  /* From a build folder or the Python package, from bin/, and from the Lua module in either. */
  static const char *const places[] = {".", "../lib", "..", "../.."};
  char folder[PATH_MAX];
  for (int i = 0; i < MF_COUNT(places) && find_own_folder(folder); i++)
    if (snprintf(path, PATH_MAX, "%s/%s/%s", folder, places[i], name) < PATH_MAX && access(path, R_OK) == 0)
      return true;
  return false;
}

/* `packages` is a pattern for folders of Python packages, relative to `folder`. */
static bool find_in_packages(const char *folder, const char *packages, char *path) {
  char pattern[3 * PATH_MAX], *end = pattern;
  for (const char *c = folder; *c; *end++ = *c++)
    if (strchr("*?[\\", *c)) *end++ = '\\';
  snprintf(end, PATH_MAX, "/%s/onnxruntime/capi/libonnxruntime.so*", packages);
  glob_t found;
  bool exists = glob(pattern, 0, NULL, &found) == 0;
  if (exists) snprintf(path, PATH_MAX, "%s", found.gl_pathv[found.gl_pathc - 1]);
  globfree(&found);
  return exists;
}

/* Only Python knows where it looks: environments, PYTHONPATH, the user's folder. Its first entry, the working
 * folder, is dropped before anything is imported. */
static bool ask_python(char *path) {
  static const char question[] =
      "python3 -c 'import sys; del sys.path[0]; import importlib.util as u; "
      "print(u.find_spec(\"onnxruntime\").submodule_search_locations[0])' 2>/dev/null </dev/null";
  char folder[PATH_MAX];
  FILE *python = popen(question, "re"); /* NOLINT(cert-env33-c): the command is fixed */
  bool has_answer = python && fgets(folder, sizeof folder, python);
  if (python) pclose(python);
  if (has_answer) folder[strcspn(folder, "\n")] = '\0';
  return has_answer && find_in_packages(folder, "..", path);
}

void mf_find_onnxruntime(char *path) {
  static const char SYSTEM_NAME[] = "libonnxruntime.so.1";
  char own[PATH_MAX];
  bool has_own = find_own_folder(own);
  if ((has_own && find_in_packages(own, "..", path)) || ask_python(path)) return;
  /* The environment that `make setup` makes lies beside the command. */
  void *system = dlopen(SYSTEM_NAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (system) dlclose(system);
  if (system || !has_own || !find_in_packages(own, "venv/lib/python3*/site-packages", path))
    snprintf(path, PATH_MAX, "%s", SYSTEM_NAME);
}
