/* The notation of shapes and views, with the solver, the prover and the planner behind it. An input is a
 * notation, a line feed, and a byte for each size of the tensor that it meets. */
#include "analysis/view/view.h"
#include "fuzz.h"
#include "onnx/text.h"
#include "ops/infer/infer.h"

#include <string.h>

static void apply(const mf_notation *notation, const mf_model *model, mf_arena *arena) {
  const mf_facts *source = &model->graph->inputs.items[0]->facts;
  mf_named_sizes named = {0};
  mf_fit fit;
  mf_view view;
  mf_view_plan plan;
  if (!mf_fit_start(&fit, notation, model->sizes, &named, source->rank) ||
      mf_fit_solve(&fit, source, NULL, true) == MF_NO || !mf_fit_export(&fit, arena, &named) ||
      !notation->is_view || !mf_view_of_fit(&view, &fit))
    return;
  fuzz_require(mf_view_text(arena, &view, model->sizes, source, &fit), "a view has a text", &(mf_error){0});
  if (mf_view_plan_of(&plan, &view, model->sizes, source))
    fuzz_require(plan.length <= 4, "a view takes four nodes at most", &(mf_error){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *const sizes[] = {
      "1", "2", "3", "4", "6", "12", "0", "n", "k", "?", "4611686018427387904"};
  mf_arena arena = {0};
  mf_error err = {0};
  const char *text = mf_arena_printf(&arena, "%.*s", (int)size, (const char *)data), *shape = "";
  char *end = strchrnul(text, '\n');
  for (int i = 1; *end && end[i] && i <= MF_MAX_RANK; i++)
    shape =
        mf_arena_printf(&arena, "%s%s%s", shape, i > 1 ? "," : "", sizes[(uint8_t)end[i] % MF_COUNT(sizes)]);
  *end = 0;

  mf_notation notation;
  mf_model *model = NULL;
  const char *graph = mf_arena_printf(&arena, "g (float[%s] x) => (x) {}", shape);
  if (mf_notation_parse(text, &notation, &err) != MF_OK)
    fuzz_require(*err.message, "a refusal has a message", &err);
  else if (mf_text_parse(graph, strlen(graph), "shape", &model, &err) == MF_OK &&
           mf_infer_model(model, &err) == MF_OK)
    apply(&notation, model, &arena);
  mf_model_free(model);
  mf_arena_free(&arena);
  return 0;
}
