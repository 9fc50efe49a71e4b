/* moonfuse show: prints or draws a model, or two as before and after. */
#include "base/file.h"
#include "cli/inputs.h"
#include "cli/show/picture.h"

enum { USUAL_RADIUS = 4 };

typedef mf_status format(mf_arena *arena, const cli_pictures *pictures, FILE *out, mf_error *err);

static format *format_of(const char *path) {
  static const struct {
    const char *suffix;
    format *write;
  } formats[] = {
      {".txt", cli_write_text}, {".dot", cli_write_dot}, {".svg", cli_write_svg}, {".html", cli_write_page}};
  for (int i = 0; i < MF_COUNT(formats); i++)
    if (mf_path_ends_with(path, formats[i].suffix)) return formats[i].write;
  return NULL;
}

/* A value inside a fusion is in one model only. The other is shown around the next value that both have. */
static const mf_value *next_shared(const mf_value *value, const mf_model *other) {
  mf_value *found = NULL;
  while (value && cli_find_value(other, value->name, &found, &(mf_error){0}) != MF_OK) {
    const mf_value *next = NULL;
    MF_EACH_USE (use, value)
      if (use->node && (!next || !cli_computes_sizes(use->node))) next = mf_node_output(use->node, 0);
    value = next;
  }
  return found;
}

static mf_status find_focus(cli_pictures *pictures, const char *name, mf_error *err) {
  for (int side = 0; side < pictures->count; side++) {
    cli_picture *own = &pictures->items[side], *other = &pictures->items[pictures->count - 1 - side];
    mf_value *value;
    if (cli_find_value(own->model, name, &value, err) != MF_OK) continue;
    if (other != own) other->focus = next_shared(value, other->model);
    own->focus = value;
    return MF_OK;
  }
  return mf_error_prefix(err, "--around");
}

static mf_status draw(cli_call *call, cli_pictures *pictures, mf_error *err) {
  mf_arena *arena = &call->arena;
  int radius = USUAL_RADIUS;
  MF_TRY(cli_integer(call, "radius", 1, INT_MAX - 1, &radius, err));
  if (cli_has(call, "around")) MF_TRY(find_focus(pictures, cli_value(call, "around", NULL), err));
  cli_mark_rules(arena, pictures);
  MF_EACH (picture, pictures) {
    cli_make_boxes(arena, picture, radius);
    if (!cli_has(call, "no-fold") && !picture->focus) cli_fold_layers(arena, picture);
  }
  if (arena->failed) return mf_fail_memory(err);

  const char *path = cli_value(call, "output", NULL);
  if (!path) return cli_write_text(arena, pictures, stdout, err);
  mf_output output;
  MF_TRY(mf_output_open(&output, path, err));
  mf_status status = format_of(path)(arena, pictures, output.stream, err);
  if (status == MF_OK) status = mf_output_commit(&output, err);
  mf_output_abandon(&output);
  return status;
}

static mf_status show(cli_call *call, mf_error *err) {
  const char *path = cli_value(call, "output", ".txt");
  if (!format_of(path)) return mf_fail(err, MF_EINVAL, "%s must end in .txt, .dot, .svg or .html", path);
  if (cli_has(call, "radius") && !cli_has(call, "around"))
    return mf_fail(err, MF_EINVAL, "--radius needs --around");
  mf_model *models[2] = {0};
  cli_picture sides[2];
  mf_status status = MF_OK;
  for (int i = 0; i < call->operands.count && status == MF_OK; i++) {
    status = cli_load_model(call->operands.items[i], &models[i], err);
    sides[i] = (cli_picture){.title = call->operands.items[i], .model = models[i]};
  }
  if (status == MF_OK)
    status = draw(call, &(cli_pictures){sides, call->operands.count, MF_COUNT(sides)}, err);
  for (int i = 0; i < MF_COUNT(models); i++) mf_model_free(models[i]);
  return status;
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
            {0}},
    .run = show};
