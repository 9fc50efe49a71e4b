#include "cli/save.h"

#include "cli/output.h"
#include "onnx/onnx.h"

enum { BAR_WIDTH = 30, MEGABYTE = 1000000, LEAST_WORTH_A_BAR = 100 * MEGABYTE };

/* `context` is the percentage on the screen, or -1. */
static bool draw_bar(void *context, uint64_t done, uint64_t total) {
  int *shown = context;
  if (total < LEAST_WORTH_A_BAR) return true;
  int percent = (int)(100.0 * (double)done / (double)total);
  if (percent == *shown) return true;
  *shown = percent;
  char bar[BAR_WIDTH + 1] = "";
  for (int i = 0; i < BAR_WIDTH; i++) bar[i] = i < percent * BAR_WIDTH / 100 ? '#' : ' ';
  fprintf(stderr, "\rCopying weights [%s] %3d%% of %.0f MB", bar, percent, (double)total / MEGABYTE);
  return true;
}

mf_status cli_save_model(mf_model *model, const char *path, mf_error *err) {
  int shown = -1;
  mf_progress bar = {draw_bar, &shown};
  mf_status status = mf_onnx_save_file(model, path, cli_is_terminal(stderr) ? &bar : NULL, err);
  if (shown >= 0) fputs("\r\033[K", stderr);
  return status;
}
