/* A host that loads moonfuse at run time, serves rewrites, and reloads its rules on SIGHUP meanwhile.
 *
 *   cc server.c $(pkg-config --cflags moonfuse) -pthread -ldl -o server
 *   printf 'model.onnx\tfused.onnx\n' | ./server my_rules.lua
 *
 * Each line of input names a model and, after a tab, where to save it. Each answer is one line. */
#define _POSIX_C_SOURCE 200809L
#include <moonfuse.h>

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The library's functions, each with the type that the header gives it. */
static struct {
  __typeof__(mf_engine_new) *engine_new;
  __typeof__(mf_engine_reload) *engine_reload;
  __typeof__(mf_engine_rewrite) *engine_rewrite;
  __typeof__(mf_result_free) *result_free;
  __typeof__(mf_engine_free) *engine_free;
} mf;
#define FIND(library, name) (*(void **)&mf.name = dlsym(library, "mf_" #name))

static mf_engine *engine;
static mf_rule_source rules;
static sigset_t wakers; /* SIGHUP to reload, and SIGUSR1 to stop */

static void *reload_on_hangup(void *unused) {
  for (int received; sigwait(&wakers, &received) == 0 && received == SIGHUP;) {
    mf_error err;
    if (mf.engine_reload(engine, &rules, 1, &err) == MF_OK)
      puts("reloaded");
    else
      printf("kept the last good rules: %s\n", err.message);
  }
  return unused;
}

static void serve(char *request) {
  const char *input = strtok(request, "\t\r\n");
  const char *output = strtok(NULL, "\r\n");
  mf_result *result = NULL;
  mf_error err;
  if (!output)
    puts("error: expected IN, a tab and OUT");
  else if (mf.engine_rewrite(engine, &(mf_model_source){.path = input},
                             &(mf_rewrite_options){.output = output}, &result, &err) == MF_OK)
    puts(result->json);
  else
    printf("error: %s\n", err.message);
  mf.result_free(result);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fputs("usage: server FILE_OR_DIR\n", stderr);
    return 2;
  }
  void *library = dlopen("libmoonfuse.so.0", RTLD_NOW);
  if (!library || !FIND(library, engine_new) || !FIND(library, engine_reload) ||
      !FIND(library, engine_rewrite) || !FIND(library, result_free) || !FIND(library, engine_free)) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  mf_error err;
  rules.path = argv[1];
  if (mf.engine_new(&(mf_engine_options){.rules = &rules, .rule_count = 1}, &engine, &err) != MF_OK) {
    fprintf(stderr, "%s\n", err.message);
    return 1;
  }

  setvbuf(stdout, NULL, _IOLBF, 0);
  sigemptyset(&wakers);
  sigaddset(&wakers, SIGHUP);
  sigaddset(&wakers, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &wakers, NULL);
  pthread_t reloader;
  if (pthread_create(&reloader, NULL, reload_on_hangup, NULL) != 0) {
    fputs("cannot start a thread\n", stderr);
    return 1;
  }

  char *request = NULL;
  for (size_t capacity = 0; getline(&request, &capacity, stdin) > 0;) serve(request);
  free(request);

  pthread_kill(reloader, SIGUSR1);
  pthread_join(reloader, NULL);
  mf.engine_free(engine);
  return dlclose(library);
}
