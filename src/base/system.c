#include "base/system.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Processors ---- */

typedef union {
  mf_processors portable;
  cpu_set_t set;
} processor_set;
_Static_assert(sizeof(mf_processors) == sizeof(cpu_set_t), "mf_processors stands for a cpu_set_t");

static void add_processors_of(pid_t thread, cpu_set_t *all) {
  cpu_set_t allowed;
  if (sched_getaffinity(thread, sizeof allowed, &allowed) == 0) CPU_OR(all, all, &allowed);
}

/* These are NULL unless the host links OpenMP. */
__attribute__((weak, visibility("default"))) int omp_get_num_places(void);
__attribute__((weak, visibility("default"))) int omp_get_place_num_procs(int place);
__attribute__((weak, visibility("default"))) void omp_get_place_proc_ids(int place, int *ids);

/* Under OMP_PROC_BIND, OpenMP pins the first thread before there is any other to ask. It remembers what the
 * process had as its "places". */
static void add_openmp_places(cpu_set_t *all) {
  int ids[CPU_SETSIZE];
  for (int place = 0; omp_get_num_places && place < omp_get_num_places(); place++) {
    int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) continue;
    omp_get_place_proc_ids(place, ids);
    for (int i = 0; i < count; i++) CPU_SET(ids[i], all);
  }
}

mf_processors mf_process_processors(void) {
  processor_set all = {0};
  add_processors_of(0, &all.set);
  if (CPU_COUNT(&all.set) >= sysconf(_SC_NPROCESSORS_ONLN)) return all.portable;
  add_openmp_places(&all.set);
  DIR *threads = opendir("/proc/self/task");
  if (!threads) return all.portable;
  for (const struct dirent *thread; (thread = readdir(threads));)
    add_processors_of((pid_t)strtol(thread->d_name, NULL, 10), &all.set);
  closedir(threads);
  return all.portable;
}

int mf_processor_count(const mf_processors *processors) {
  int count = CPU_COUNT(&(processor_set){*processors}.set);
  return count > 0 ? count : 1;
}

void mf_run_on(const mf_processors *processors) {
  sched_setaffinity(0, sizeof(cpu_set_t), &(processor_set){*processors}.set);
}

int mf_current_processor(void) { return sched_getcpu(); }

void mf_wait_away_from(sem_t *semaphore, int avoided) {
  cpu_set_t allowed, others;
  bool barred = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  if (barred) {
    others = allowed;
    CPU_CLR(avoided, &others);
    barred = sched_setaffinity(0, sizeof others, &others) == 0;
  }
  while (sem_wait(semaphore) != 0) {
  }
  if (barred) sched_setaffinity(0, sizeof allowed, &allowed);
}

/* ---- Waiting ---- */

void mf_wait_for_change(atomic_int *word, int value, int milliseconds) {
  struct timespec patience = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &patience);
}

void mf_wake_waiters(atomic_int *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX); }

/* ---- Programs ---- */

bool mf_path_of_code(const void *address, char *path) {
  Dl_info info;
  struct link_map *object;
  if (!dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP)) return false;
  return realpath(*object->l_name ? object->l_name : "/proc/self/exe", path);
}
