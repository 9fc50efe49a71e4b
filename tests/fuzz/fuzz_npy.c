/* libFuzzer target: any bytes as a .npy file. What is accepted must be readable, and survive being written.
 */
#include "fuzz.h"
#include "moonfuse/support.h"
#include "tensor/tensor.h"

#include <string.h>

static void write_and_read(mf_arena *arena, const mf_tensor *tensor) {
  mf_tensor dense, again;
  mf_error err = {0};
  fuzz_require(mf_tensor_as(arena, tensor, mf_npy_type(tensor->type), &dense, &err) == MF_OK,
               "it can be copied", &err);
  mf_npy_header header = mf_npy_header_for(&dense);
  size_t size = mf_tensor_bytes(&dense);
  char *bytes = mf_arena_alloc(arena, header.size + size, 1);
  memcpy(mempcpy(bytes, header.bytes, header.size), dense.data, size);
  fuzz_require(mf_npy_parse(bytes, header.size + size, &again, &err) == MF_OK, "it reads back", &err);
  fuzz_require(again.type == dense.type && again.rank == dense.rank &&
                   memcmp(again.shape, dense.shape, sizeof again.shape) == 0 &&
                   memcmp(again.data, dense.data, size) == 0,
               "it reads back equal", &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  mf_arena arena = {0};
  mf_tensor tensor;
  mf_error err;
  if (mf_npy_parse(mf_arena_copy(&arena, data, size, 1), size, &tensor, &err) == MF_OK)
    write_and_read(&arena, &tensor);
  mf_arena_free(&arena);
  return 0;
}
