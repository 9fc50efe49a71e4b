/* moonfuse show: prints or draws a model, or two as before and after. */
#include "cli/inputs.h"
#include "cli/output.h"

#include <limits.h>
#include <string.h>

static const char *format_of(const char *path) {
  static const char *const suffixes[] = {".txt", ".dot", ".svg", ".html"};
  for (int i = 0; i < CLI_COUNT(suffixes); i++)
    if (mf_path_ends_with(path, suffixes[i])) return suffixes[i] + 1;
  return NULL;
}

static mf_status show(cli_call *call, mf_error *err) {
  const char *path = cli_value(call, "output", NULL);
  mf_show_settings settings = {.format = path ? format_of(path) : "txt",
                               .around = cli_value(call, "around", NULL),
                               .no_fold = cli_has(call, "no-fold")};
  if (!settings.format) return mf_fail(err, MF_EINVAL, "%s must end in .txt, .dot, .svg or .html", path);
  if (cli_has(call, "radius") && !settings.around) return mf_fail(err, MF_EINVAL, "--radius needs --around");
  MF_TRY(cli_integer(call, "radius", 1, INT_MAX - 1, &settings.radius, err));
  MF_TRY(cli_load_staged(call, err));
  MF_TRY(mf_show(call->models[0], call->models[1], &settings, &call->result, err));
  return path ? mf_file_write(path, call->result->text, strlen(call->result->text), err)
              : cli_finish(call, MF_OK);
}

const cli_command cli_show = {
    .name = "show",
    .summary = "print or draw a model, or two as before and after",
    .operands = "IN [OTHER]",
    .min_operands = 1,
    .max_operands = 2,
    .description =
        "Shows a model's nodes with their shapes, and repeated layers as one. If OTHER is what rewriting "
        "made\n"
        "of IN, each fused region is marked with its rule in both. An .html page needs no other file.",
    .example = "moonfuse show model.onnx fused.onnx -o fusions.html",
    .flags =
        (const cli_flag[]){
            {.name = "output",
             .letter = 'o',
             .argument = "FILE",
             .help = "a .txt, .dot, .svg or .html file; by default, text is printed"},
            {.name = "around",
             .argument = "VALUE",
             .help = "only the nodes before and after this value or node"},
            {.name = "radius", .argument = "N", .help = "how many steps --around goes; by default 4"},
            {.name = "no-fold", .help = "show every layer"},
            CLI_FLAGS_STAGE,
            {0}},
    .run = show};
