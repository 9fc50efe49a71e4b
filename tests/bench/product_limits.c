/* Times the matrix product against this machine's limits.
 *
 *   product_limits [THREADS [KIND]]    KIND is a part of the names of the kinds of weights to run
 *
 * Each figure is a share of the longer of two times: the multiply-adds at the measured FMA peak, and one read
 * of the weights as they are stored. Each product has other weights, so they come from memory, as in a model.
 */
#include "attention_probe.h"
#include "kernels/linear/matmul.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SECONDS_PER_FIGURE 0.1

enum { MEMORY = 128 << 20, BLOCK = 32 };

static const struct {
  int64_t rows, depth, columns;
} shapes[] = {{1, 576, 1536},    {1, 4096, 1024},   {8, 576, 1536},   {32, 1536, 576},
              {128, 1024, 1024}, {1024, 384, 1536}, {512, 4096, 1024}};

typedef enum { AS_STORED, TRANSPOSED, PACKED, NIBBLES, NIBBLES_IN_INTEGERS } storage;

typedef struct {
  const char *name;
  storage storage;
  mf_type type;
  double bytes; /* of each weight */
} kind;

static const kind kinds[] = {{"unpacked", AS_STORED, MF_FLOAT32, 4},
                             {"transposed", TRANSPOSED, MF_FLOAT32, 4},
                             {"packed float32", PACKED, MF_FLOAT32, 4},
                             {"packed bfloat16", PACKED, MF_BFLOAT16, 2},
                             {"packed float16", PACKED, MF_FLOAT16, 2},
                             {"4 bits, float32", NIBBLES, MF_FLOAT32, 0.625},
                             {"4 bits, int8", NIBBLES_IN_INTEGERS, MF_FLOAT32, 0.625}};

static const mf_parallel *parallel;
static char *weights, *scratch;
static float *x, *y;

/* On one thread, time during which others had the processor does not count. */
static double seconds(void) {
  struct timespec now;
  clock_gettime(mf_parallel_threads(parallel) > 1 ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Filled with a pattern that is a small number in every type. */
static void *filled(size_t bytes) {
  char *memory = mf_malloc_large(bytes + 64);
  if (!memory) exit(2);
  return memset(memory + -(uintptr_t)memory % 64, 0x3c, bytes);
}

static mf_status lend_scratch(void *context, mf_tensor *tensor, mf_error *err) {
  tensor->data = context;
  return mf_tensor_bytes(tensor) <= MEMORY / 4 ? MF_OK : mf_fail_memory(err);
}

static void probe_multiply(void *data, size_t index) {
  (void)data, MF_SIMD_PICK(attention_probe, mf_isa_best())->multiply((float)index);
}

static void probe_read(void *data, size_t index) {
  size_t share = MEMORY / (size_t)mf_parallel_threads(parallel) / 4096 * 4096;
  MF_SIMD_PICK(attention_probe, mf_isa_best())->read((char *)data + index * share, share);
}

static double least_seconds(void (*task)(void *data, size_t index)) {
  double least = INFINITY;
  for (int turn = 0; turn < 20; turn++) {
    double start = seconds();
    mf_parallel_for(parallel, (size_t)mf_parallel_threads(parallel), task, weights);
    least = fmin(least, seconds() - start);
  }
  return least;
}

static void multiply(const kind *of, char *stored, int64_t m, int64_t k, int64_t n) {
  mf_packed packed = {stored, of->type, k, n, mf_isa_best()};
  mf_nibbles nibbles = {k,          n,
                        BLOCK,      (uint8_t *)stored,
                        NULL,       stored + k * n / 2,
                        MF_FLOAT32, of->storage == NIBBLES_IN_INTEGERS};
  mf_matmul_part part = {.b = {stored,
                               of->type,
                               2,
                               {k, n},
                               {of->storage == TRANSPOSED ? 1 : n, of->storage == TRANSPOSED ? k : 1}},
                         .packed = of->storage == PACKED ? &packed : NULL,
                         .nibbles = of->storage >= NIBBLES ? &nibbles : NULL,
                         .alpha = 1,
                         .y = {y, MF_FLOAT32, 2, {m, n}, {n, 1}}};
  mf_matmul_args args = {.a = {x, MF_FLOAT32, 2, {m, k}, {k, 1}}, .parts = &part, .part_count = 1};
  mf_error err;
  if (mf_matmul(&args, mf_isa_best(), parallel, (mf_matmul_memory){lend_scratch, scratch}, &err) == MF_OK)
    return;
  fprintf(stderr, "%s\n", err.message);
  exit(2);
}

static double time_product(const kind *of, int64_t m, int64_t k, int64_t n) {
  const size_t bytes = (size_t)((double)(k * n) * of->bytes);
  double least = INFINITY, end = seconds() + SECONDS_PER_FIGURE;
  for (size_t turn = 0; turn < 3 || seconds() < end; turn++) {
    double start = seconds();
    multiply(of, weights + turn % (MEMORY / bytes) * bytes, m, k, n);
    least = fmin(least, seconds() - start);
  }
  return least;
}

int main(int count, char **words) {
  mf_pool *pool;
  if (mf_pool_new(count > 1 ? (int)strtol(words[1], NULL, 10) : 1, &pool, &(mf_error){0}) != MF_OK) return 2;
  parallel = mf_pool_parallel(pool);
  weights = filled(MEMORY);
  scratch = filled(MEMORY / 4);
  x = filled(MEMORY / 8);
  y = filled(MEMORY / 8);
  const int threads = mf_parallel_threads(parallel);
  const double peak = (double)threads * PROBE_OPERATIONS / least_seconds(probe_multiply),
               bandwidth = MEMORY / least_seconds(probe_read);
  printf("%s, threads: %d, %.0f GFLOP/s, %.1f GB/s\n%-16s", mf_isa_name(mf_isa_best()), threads, peak / 1e9,
         bandwidth / 1e9, "M x K x N");
  for (int s = 0; s < MF_COUNT(shapes); s++)
    printf("%5d x%4d x%4d", (int)shapes[s].rows, (int)shapes[s].depth, (int)shapes[s].columns);
  for (const kind *of = kinds; of < kinds + MF_COUNT(kinds); of++) {
    if (count > 2 && !strstr(of->name, words[2])) continue;
    printf("\n%-16s", of->name);
    for (int s = 0; s < MF_COUNT(shapes); s++) {
      double size = (double)(shapes[s].depth * shapes[s].columns);
      double limit = fmax(2 * (double)shapes[s].rows * size / peak, size * of->bytes / bandwidth);
      printf("%16.0f%%", 100 * limit / time_product(of, shapes[s].rows, shapes[s].depth, shapes[s].columns));
    }
  }
  printf("\n");
  mf_pool_free(pool);
  return 0;
}
