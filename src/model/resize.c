/* Giving a model's inputs other sizes. */
#include "model/model.h"
#include "moonfuse/support.h"
#include "ops/infer/infer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

mf_status mf_parse_size(mf_arena *arena, const char *text, const char **name, int64_t *size, mf_error *err) {
  const char *equals = strrchr(text, '=');
  char *end = NULL;
  errno = 0;
  *size = equals ? strtoll(equals + 1, &end, 10) : -1;
  if (*size < 0 || errno || end == equals + 1 || *end)
    return mf_fail(err, MF_EINVAL, "--size needs a name and a whole number, as in batch=2, not \"%s\"", text);
  *name = mf_arena_printf(arena, "%.*s", (int)(equals - text), text);
  return *name ? MF_OK : mf_fail_memory(err);
}

mf_dim *mf_value_redeclare(mf_value *value, mf_type type, int rank) {
  mf_arena *arena = &value->graph->model->arena;
  const mf_facts *old = value->declared;
  mf_facts *facts = MF_NEW(arena, mf_facts, 1);
  mf_dim *dims = MF_NEW(arena, mf_dim, rank);
  if (!facts || !dims) return NULL;
  for (int axis = 0; axis < rank; axis++)
    dims[axis] = old && old->rank == rank ? old->dims[axis] : mf_dim_unknown();
  *facts = (mf_facts){.type = type, .rank = rank, .dims = dims};
  value->declared = facts;
  value->is_redeclared = true;
  return dims;
}

/* The name that the file gives an axis, or NULL. */
static const char *size_name(const mf_value *value, int axis) {
  const mf_symbol *symbol = mf_dim_symbol(value->declared->dims[axis]);
  return symbol ? symbol->name : NULL;
}

/* ---- Reading the flags ---- */

/* A file is not valid if an input's default contradicts its declared shape. */
static mf_status check_default(const mf_value *input, int axis, mf_dim size, mf_error *err) {
  const mf_constant *usual = input->initializer;
  if (!usual || !mf_dim_is_fixed(size) || (axis < usual->rank && usual->shape[axis] == size.constant))
    return MF_OK;
  return mf_fail(err, MF_EINVAL, "input \"%s\" has a default of shape %s, so its axis %d cannot be %lld",
                 input->name, mf_shape_text(usual->rank, usual->shape).text, axis, (long long)size.constant);
}

static mf_status fix_size(mf_model *model, const char *text, mf_error *err) {
  mf_suggestion nearest = {0};
  int64_t size;
  bool is_known = false;
  MF_TRY(mf_parse_size(&model->arena, text, &nearest.typed, &size, err));
  MF_EACH (it, &model->graph->inputs)
    for (int axis = 0; (*it)->declared && axis < (*it)->declared->rank; axis++) {
      const char *name = size_name(*it, axis);
      if (name) mf_suggestion_offer(&nearest, name);
      if (!name || strcmp(name, nearest.typed) != 0) continue;
      MF_TRY(check_default(*it, axis, mf_dim_of(size), err));
      mf_dim *dims = mf_value_redeclare(*it, (*it)->declared->type, (*it)->declared->rank);
      if (!dims) return mf_fail_memory(err);
      dims[axis] = mf_dim_of(size);
      is_known = true;
    }
  if (is_known) return MF_OK;
  return mf_fail(err, MF_EINVAL, "--size: no input has an open size named \"%s\"%s", nearest.typed,
                 nearest.best ? mf_suggestion_text(&nearest).text : "; --shape sets sizes that have no name");
}

/* A number, "?" or "-1" for an open size, or a name. */
static mf_status parse_dim(mf_model *model, char *word, mf_dim *out, mf_error *err) {
  word += strspn(word, " ");
  for (size_t length = strlen(word); length && word[length - 1] == ' ';) word[--length] = '\0';
  char *end = NULL;
  errno = 0;
  int64_t size = strtoll(word, &end, 10);
  bool is_number = !*end && strcmp(word, "-1") != 0;
  if (is_number && (!*word || errno || size < 0)) return mf_fail(err, MF_EINVAL, "\"%s\" is no size", word);
  *out = is_number ? mf_dim_of(size) : mf_dim_as_declared(model->sizes, word);
  return MF_OK;
}

static mf_status set_shape(mf_model *model, const char *text, mf_error *err) {
  char *name = mf_arena_string(&model->arena, text), *list = name ? strrchr(name, '=') : NULL;
  if (!name) return mf_fail_memory(err);
  if (!list)
    return mf_fail(err, MF_EINVAL, "it needs an input and its sizes, as in x=1,seq,64, not \"%s\"", text);
  *list++ = '\0';
  mf_value *input = NULL;
  mf_suggestion nearest = {.typed = name};
  MF_EACH (it, &model->graph->inputs) {
    mf_suggestion_offer(&nearest, (*it)->name);
    if (strcmp((*it)->name, name) == 0) input = *it;
  }
  if (!input)
    return mf_fail(err, MF_EINVAL, "the model has no input \"%s\"%s", name,
                   mf_suggestion_text(&nearest).text);
  if (!input->facts.type) return mf_fail(err, MF_EINVAL, "input \"%s\" is no tensor", name);

  mf_dim given[MF_MAX_RANK];
  int rank = 0;
  if (!*list) list = NULL; /* a scalar */
  for (char *word; (word = strsep(&list, ","));) {
    if (rank == MF_MAX_RANK) return mf_fail(err, MF_EINVAL, "more than %d sizes", MF_MAX_RANK);
    MF_TRY(parse_dim(model, word, &given[rank++], err));
  }
  if (input->facts.rank >= 0 && input->facts.rank != rank)
    return mf_fail(err, MF_EINVAL, "input \"%s\" has %d axes, not %d", name, input->facts.rank, rank);
  for (int axis = 0; axis < rank; axis++) MF_TRY(check_default(input, axis, given[axis], err));
  mf_dim *dims = mf_value_redeclare(input, input->facts.type, rank);
  if (!dims) return mf_fail_memory(err);
  memcpy(dims, given, (size_t)rank * sizeof *dims);
  return MF_OK;
}

/* ---- What follows from them ---- */

/* What to declare for a size that inference has found. `old` is what was declared, if that still holds. */
static mf_dim declaration_of(mf_model *model, mf_dim found, mf_dim old) {
  const mf_symbol *symbol = mf_dim_symbol(found);
  if (mf_dim_is_fixed(found)) return found;
  if (!mf_dim_is_unknown(old) || !symbol || !symbol->is_input) return old;
  const mf_value *input = model->values.items[symbol->source.value];
  return input->declared->dims[symbol->source.axis];
}

/* With `is_stale`, the old annotation tells nothing about the sizes. */
static mf_status declare_found(mf_value *value, bool is_stale, mf_error *err) {
  const mf_facts *found = &value->facts;
  if (!value->declared || !value->declared->type) return MF_OK;
  int rank = found->rank >= 0 ? found->rank : value->declared->rank;
  if (rank < 0) return MF_OK;
  mf_dim *dims = mf_value_redeclare(value, value->declared->type, rank);
  if (!dims) return mf_fail_memory(err);
  for (int axis = 0; axis < rank; axis++)
    dims[axis] = declaration_of(value->graph->model, found->rank >= 0 ? found->dims[axis] : mf_dim_unknown(),
                                is_stale ? mf_dim_unknown() : dims[axis]);
  return MF_OK;
}

mf_status mf_model_declare_fixed(mf_model *model, mf_error *err) {
  MF_EACH (input, &model->graph->inputs) MF_TRY(declare_found(*input, false, err));
  MF_EACH (output, &model->graph->outputs) MF_TRY(declare_found((*output)->value, false, err));
  return MF_OK;
}

/* A model that has its sizes built in, as in a Reshape to a fixed shape, cannot take others. */
static mf_status infer_resized(mf_model *model, mf_error *err) {
  bool *was_valid = MF_NEW(&model->arena, bool, model->nodes.count);
  if (!was_valid) return mf_fail_memory(err);
  MF_EACH_NODE (node, model->graph) was_valid[node->id] = node->op;
  MF_TRY(mf_model_prepare(model, NULL, err));
  MF_EACH_NODE (node, model->graph)
    if (was_valid[node->id] && !node->op && mf_infer_node(node, err) != MF_OK)
      return mf_error_prefix(err, "the model cannot run at these sizes");
  return MF_OK;
}

mf_status mf_model_resize(mf_model *model, mf_strings sizes, mf_strings shapes, mf_error *err) {
  mf_model_touch(model); /* first, since a flag that fails leaves the changes of those before it */
  for (int i = 0; i < shapes.count; i++)
    if (set_shape(model, shapes.items[i], err) != MF_OK) return mf_error_prefix(err, "--shape");
  for (int i = 0; i < sizes.count; i++) MF_TRY(fix_size(model, sizes.items[i], err));
  MF_TRY(infer_resized(model, err));
  /* Fixing a size leaves the other annotations true, but a new shape may not. */
  MF_EACH (value, &model->values) {
    bool is_computed = (*value)->producer && (*value)->producer->linked;
    if (is_computed && !(*value)->graph->function) MF_TRY(declare_found(*value, shapes.count > 0, err));
  }
  return MF_OK;
}
