/* The parser of text graphs, with shape inference and the printer behind it. */
#include "fuzz.h"
#include "onnx/text.h"
#include "ops/infer/infer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  mf_model *model, *again;
  mf_error err = {0};
  if (mf_text_parse((const char *)data, size, "input", &model, &err) != MF_OK) return 0;
  (void)mf_infer_model(model, &err);
  char *text;
  FILE *out = open_memstream(&text, &size);
  mf_status status = mf_text_print(model, &(mf_print_options){.shapes = true}, out, &err);
  fclose(out);
  if (status == MF_OK) {
    fuzz_require(mf_text_parse(text, size, "printed", &again, &err) == MF_OK, "what is printed parses", &err);
    fuzz_require(mf_model_node_count(again) == mf_model_node_count(model), "printing keeps every node", &err);
    mf_model_free(again);
  }
  free(text);
  mf_model_free(model);
  return 0;
}
