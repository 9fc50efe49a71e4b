/* mf_show: prints or draws a model, or two as before and after. */
#include "base/file.h"
#include "base/isolate.h"
#include "engine/result.h"
#include "model/model.h"
#include "moonfuse/workbench.h"
#include "ops/infer/infer.h"
#include "workbench/show/picture.h"

#include <string.h>

enum { USUAL_RADIUS = 4 };

typedef mf_status format(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err);

static format *format_named(const char *name) {
  static const struct {
    const char *name;
    format *write;
  } formats[] = {
      {"txt", mf_write_text}, {"dot", mf_write_dot}, {"svg", mf_write_svg}, {"html", mf_write_page}};
  for (int i = 0; i < MF_COUNT(formats); i++)
    if (strcasecmp(name, formats[i].name) == 0) return formats[i].write;
  return NULL;
}

/* A value inside a fusion is in one model only. The other is shown around the next value that both have. */
static const mf_value *next_shared(const mf_value *value, const mf_model *other) {
  mf_value *found = NULL;
  while (value && mf_model_find(other, value->name, &found, &(mf_error){0}) != MF_OK) {
    const mf_value *next = NULL;
    MF_EACH_USE (use, value)
      if (use->node && (!next || !mf_is_size_arithmetic(use->node))) next = mf_node_output(use->node, 0);
    value = next;
  }
  return found;
}

static mf_status find_focus(mf_pictures *pictures, const char *name, mf_error *err) {
  for (int side = 0; side < pictures->count; side++) {
    mf_picture *own = &pictures->items[side], *other = &pictures->items[pictures->count - 1 - side];
    mf_value *value;
    if (mf_model_find(own->model, name, &value, err) != MF_OK) continue;
    if (other != own) other->focus = next_shared(value, other->model);
    own->focus = value;
    return MF_OK;
  }
  return mf_error_prefix(err, "--around");
}

static mf_status draw(mf_whole_result *result, mf_pictures *pictures, const mf_show_settings *settings,
                      mf_error *err) {
  mf_arena *arena = &result->arena;
  format *write = format_named(settings->format ? settings->format : "txt");
  if (!write)
    return mf_fail(err, MF_EINVAL, "a picture's format is txt, dot, svg or html, not \"%s\"",
                   settings->format);
  if (settings->radius < 0 || settings->radius == INT_MAX)
    return mf_fail(err, MF_EINVAL, "%d is no radius", settings->radius);
  MF_EACH (picture, pictures) {
    MF_TRY(mf_model_prepare((mf_model *)picture->model, NULL, err));
    MF_TRY(mf_assume_hints((mf_model *)picture->model, err)); /* for the shapes that rules see */
  }
  /* A picture gets passed around, so it names files without their folders. */
  const char *first = pictures->items->model->title,
             *last = pictures->items[pictures->count - 1].model->title;
  bool by_name = write != mf_write_text;
  bool are_alike = pictures->count > 1 &&
                   strcmp(by_name ? mf_path_name(first) : first, by_name ? mf_path_name(last) : last) == 0;
  MF_EACH (picture, pictures) {
    const char *title = by_name ? mf_path_name(picture->model->title) : picture->model->title;
    picture->title = are_alike
                         ? mf_format(arena, "%s, %s", title, picture == pictures->items ? "before" : "after")
                         : title;
  }

  if (settings->around) MF_TRY(find_focus(pictures, settings->around, err));
  mf_mark_rules(arena, pictures);
  MF_EACH (picture, pictures) {
    mf_make_boxes(arena, picture, settings->radius ? settings->radius : USUAL_RADIUS);
    if (!settings->no_fold && !picture->focus) mf_fold_layers(arena, picture);
  }
  return arena->failed ? mf_fail_memory(err) : write(arena, pictures, result->text, err);
}

MF_ISOLATABLE(mf_show, mf_model *, mf_model *, const mf_show_settings *, mf_result **)
mf_status mf_show(mf_model *model, mf_model *after, const mf_show_settings *settings, mf_result **out,
                  mf_error *err) {
  if (out) *out = NULL;
  MF_ISOLATE(mf_show, model, after, settings, out);
  mf_picture sides[] = {{.model = model}, {.model = after}};
  mf_pictures pictures = {sides, after ? 2 : 1, MF_COUNT(sides)};
  mf_whole_result *result = mf_result_new();
  mf_status status =
      result ? draw(result, &pictures, settings ? settings : &(mf_show_settings){0}, err) : MF_ENOMEM;
  MF_EACH (picture, &pictures) status = mf_forget_hints_after((mf_model *)picture->model, status, err);
  return mf_result_finish(result, status, out, err);
}
