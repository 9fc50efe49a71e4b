/* The model loader, with shape inference and a save behind it. */
#include "fuzz.h"
#include "onnx/onnx.h"
#include "ops/infer/infer.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  mf_model *model, *again;
  mf_error err = {0};
  if (mf_onnx_load_bytes(data, size, NULL, &model, &err) != MF_OK) return 0;
  (void)mf_infer_model(model, &err);
  void *first, *second;
  size_t first_size, second_size;
  fuzz_require(mf_onnx_save_bytes(model, &first, &first_size, &err) == MF_OK, "what loads can be saved",
               &err);
  fuzz_require(mf_onnx_load_bytes(first, first_size, NULL, &again, &err) == MF_OK, "what is saved loads",
               &err);
  fuzz_require(mf_onnx_save_bytes(again, &second, &second_size, &err) == MF_OK && first_size == second_size &&
                   memcmp(first, second, first_size) == 0,
               "an untouched model comes back equal", &err);
  free(first);
  free(second);
  mf_model_free(again);
  mf_model_free(model);
  return 0;
}
