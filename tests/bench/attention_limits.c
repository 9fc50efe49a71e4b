/* Times the attention kernel against this machine's limits.
 *
 *   attention_limits [THREADS [ISA [SHAPE]]]    SHAPE is a part of the names of the shapes to run
 *
 * A shape's limit is the longer of two times: its useful multiply-adds at the measured FMA peak, and one read
 * of its tensors. The three are timed in turns, and the least time of each counts. */
#include "attention_probe.h"
#include "kernels/attention/sdpa.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#define SECONDS_PER_SHAPE 0.5

/* CAUSAL is the flag; those after it are tensors, as exports pass them. */
typedef enum { NONE, CAUSAL, PADDED, LOWER, WINDOW } masking;

typedef struct {
  const char *name;
  int64_t batch, heads, kv_heads, queries, keys, size;
  masking mask;
} shape;

static const shape shapes[] = {
    {"bert", 8, 12, 12, 128, 128, 64, NONE},
    {"bert padded", 4, 12, 12, 384, 384, 64, PADDED},
    {"vit", 4, 12, 12, 197, 197, 64, NONE},
    {"whisper", 1, 6, 6, 1500, 1500, 64, NONE},
    {"gpt2 prefill", 1, 12, 12, 1024, 1024, 64, CAUSAL},
    {"llama prefill", 1, 32, 8, 512, 512, 128, CAUSAL},
    {"llama prefill, mask", 1, 8, 2, 1024, 1024, 128, LOWER},
    {"gemma3 window", 1, 4, 1, 2048, 2048, 256, WINDOW},
    {"llama decode", 1, 32, 8, 1, 2048, 128, NONE},
    {"qwen decode", 1, 14, 2, 1, 8192, 64, NONE},
    {"gpt2 decode", 1, 12, 12, 1, 1024, 64, NONE},
    {"draft chunk", 2, 16, 4, 6, 1024, 128, LOWER},
    {"other: size 32", 4, 12, 12, 211, 211, 32, PADDED},
    {"other: size 80", 1, 16, 16, 333, 333, 80, CAUSAL},
    {"other: size 96", 1, 8, 8, 77, 1001, 96, NONE},
    {"other: size 256", 1, 8, 1, 1, 3001, 256, NONE},
    {"other: one key head", 1, 71, 1, 1, 2047, 64, NONE},
    {"other: tiny", 1, 2, 2, 4, 4, 16, CAUSAL},
    {"other: 32768 tokens", 1, 1, 1, 32768, 32768, 64, CAUSAL},
};

typedef struct {
  mf_isa isa;
  const mf_parallel *parallel;
  mf_sdpa_args args;
  char *memory; /* all the tensors, end to end */
  size_t bytes;
} trial;

static void check(mf_status status, const mf_error *err) {
  if (status == MF_OK) return;
  fprintf(stderr, "%s\n", err->message);
  exit(2);
}

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static long peak_kilobytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

static mf_range seen_keys(const shape *s, int64_t batch, int64_t query) {
  int64_t end = query + s->keys - s->queries + 1;
  if (s->mask == NONE) return (mf_range){0, s->keys};
  if (s->mask == PADDED)
    return (mf_range){0, s->keys - batch * (s->keys - s->keys / 4) / mf_max(s->batch - 1, 1)};
  return (mf_range){s->mask == WINDOW ? mf_max(end - s->keys / 4, 0) : 0, end};
}

/* Returns the useful floating-point operations. */
static double set_up(trial *t, const shape *s) {
  mf_sdpa_args *args = &t->args;
  *args = mf_sdpa_defaults();
  args->q = args->y =
      mf_tensor_over(NULL, MF_FLOAT32, 4, (int64_t[]){s->batch, s->heads, s->queries, s->size});
  args->k = args->v =
      mf_tensor_over(NULL, MF_FLOAT32, 4, (int64_t[]){s->batch, s->kv_heads, s->keys, s->size});
  if (s->mask > CAUSAL)
    args->mask = mf_tensor_over(NULL, MF_FLOAT32, 4, (int64_t[]){s->batch, 1, s->queries, s->keys});
  args->scale = mf_sdpa_usual_scale(args);
  args->causal = s->mask == CAUSAL;
  args->offset = mf_sdpa_end_offset(args);

  mf_tensor *tensors[] = {&args->q, &args->k, &args->v, &args->y, &args->mask};
  t->bytes = 0;
  for (int i = 0; i < MF_COUNT(tensors); i++) t->bytes += mf_tensor_bytes(tensors[i]);
  char *next = t->memory = malloc(t->bytes);
  if (!next) check(MF_ENOMEM, &(mf_error){.message = "out of memory"});
  for (size_t i = 0; i < t->bytes / sizeof(float); i++)
    ((float *)next)[i] = (float)((uint32_t)(i * i) * 2654435761U) * 0x1p-30F - 2;
  for (int i = 0; i < MF_COUNT(tensors); next += mf_tensor_bytes(tensors[i++])) tensors[i]->data = next;

  int64_t pairs = 0;
  for (int64_t row = 0; row < s->batch * s->queries; row++) {
    mf_range seen = seen_keys(s, row / s->queries, row % s->queries);
    pairs += seen.end - seen.begin;
    for (int64_t j = 0; args->mask.type && j < s->keys; j++)
      ((float *)args->mask.data)[row * s->keys + j] = j >= seen.begin && j < seen.end ? 0 : -FLT_MAX;
  }
  return 4.0 * (double)(pairs * s->heads * s->size);
}

static void multiply_share(void *data, size_t index) {
  const trial *t = data;
  MF_SIMD_PICK(attention_probe, t->isa)->multiply((float)index);
}

static void read_share(void *data, size_t index) {
  const trial *t = data;
  size_t share = t->bytes / (size_t)mf_parallel_threads(t->parallel);
  MF_SIMD_PICK(attention_probe, t->isa)->read(t->memory + index * share, share);
}

static void multiply_all(trial *t) {
  mf_parallel_for(t->parallel, (size_t)mf_parallel_threads(t->parallel), multiply_share, t);
}
static void read_all(trial *t) {
  mf_parallel_for(t->parallel, (size_t)mf_parallel_threads(t->parallel), read_share, t);
}
static void attend(trial *t) {
  mf_error err;
  check(mf_sdpa_on(t->isa, &t->args, NULL, t->parallel, &err), &err);
}

static double least_time(double least, void (*run)(trial *), trial *t) {
  /* One thread's own time leaves out what other processes take. */
  clockid_t clock = mf_parallel_threads(t->parallel) == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  for (int i = 0; i < 2; i++) {
    double start = seconds(clock);
    run(t);
    least = fmin(least, seconds(clock) - start);
  }
  return least;
}

static void measure(trial *t, const shape *s) {
  double work = set_up(t, s), ours = INFINITY, multiplying = INFINITY, reading = INFINITY;
  for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + SECONDS_PER_SHAPE;
       seconds(CLOCK_THREAD_CPUTIME_ID) < end;) {
    multiplying = least_time(multiplying, multiply_all, t);
    reading = least_time(reading, read_all, t);
    ours = least_time(ours, attend, t);
  }
  double peak = (double)PROBE_OPERATIONS * mf_parallel_threads(t->parallel) / multiplying;
  printf("%-20s %9.4f %7.1f %7.1f %7.1f %5.0f%% of %s\n", s->name, 1e3 * ours, work / ours / 1e9, peak / 1e9,
         (double)t->bytes / reading / 1e9, 100 * fmax(work / peak, reading) / ours,
         work / peak > reading ? "FMA peak" : "bandwidth");
  free(t->memory);
}

/* Must come first, while the process is still at its peak size. */
static void measure_memory(trial *t, const shape *s) {
  set_up(t, s);
  long before = peak_kilobytes();
  attend(t);
  printf("%s: %zu KiB of tensors, and the process grew by %ld KiB\n", s->name, t->bytes / 1024,
         peak_kilobytes() - before);
  free(t->memory);
}

int main(int argc, char **argv) {
  mf_error err;
  mf_pool *pool;
  check(mf_pool_new(argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1, &pool, &err), &err);
  trial t = {.isa = mf_isa_best(), .parallel = mf_pool_parallel(pool)};
  while (argc > 2 && strcmp(argv[2], mf_isa_name(t.isa)) != 0)
    if (t.isa-- == MF_ISA_PORTABLE)
      check(MF_EINVAL, &(mf_error){.message = "this processor has no such instruction set"});
  printf("%s, %d thread(s)\n", mf_isa_name(t.isa), t.parallel->threads);
  if (argc <= 3) measure_memory(&t, &shapes[MF_COUNT(shapes) - 1]);
  printf("%-20s %9s %7s %7s %7s  %s\n", "shape", "ms", "GF/s", "peak", "GB/s", "share of the limit");
  for (const shape *s = shapes; s < shapes + MF_COUNT(shapes); s++)
    if (argc <= 3 || strstr(s->name, argv[3])) measure(&t, s);
  mf_pool_free(pool);
  return 0;
}
