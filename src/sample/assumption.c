/* The metadata has one line for each value: "ones: attention_mask", or "from 0 to inf: lengths". */
#include "sample/assumption.h"

#include "base/random.h"
#include "ops/core/op.h"

#include <stdlib.h>
#include <string.h>

#define KEY_PREFIX "moonfuse.assume."

const char *const mf_assumed_form_names[] = {"ones", "ones then zeros", "consecutive", NULL};

const char *const mf_standard_assumptions[] = {"no-padding", "right-padding", NULL};

bool mf_assumption_implies(const char *granted, const char *wanted) {
  return strcmp(granted, wanted) == 0 ||
         (strcmp(granted, "no-padding") == 0 && strcmp(wanted, "right-padding") == 0);
}

/* ---- Metadata ---- */

/* The value that this one is a cast or a reshaping of, which users know by name. */
static const mf_value *source_of(const mf_value *value) {
  while (
      mf_node_kind(value->producer) == MF_KIND_CAST ||
      (mf_node_has_flag(value->producer, MF_OP_VIEW) && mf_node_kind(value->producer) != MF_KIND_TRANSPOSE))
    value = value->producer->inputs[0].value;
  return value;
}

static const char *next_line(const char *text) {
  const char *end = strchr(text, '\n');
  return end ? end + 1 : NULL;
}

static bool is_line(const char *text, const char *line) {
  size_t length = strlen(line);
  return strncmp(text, line, length) == 0 && (!text[length] || text[length] == '\n');
}

bool mf_assumption_record(const mf_assumption *assumption) {
  mf_model *model = assumption->value->graph->model;
  mf_arena *arena = &model->arena;
  const char *about = source_of(assumption->value)->name;
  const char *key = mf_arena_printf(arena, KEY_PREFIX "%s", assumption->name);
  const char *line =
      assumption->form == MF_ASSUMED_RANGE
          ? mf_arena_printf(arena, "from %.17g to %.17g: %s", assumption->least, assumption->most, about)
          : mf_arena_printf(arena, "%s: %s", mf_assumed_form_names[assumption->form], about);
  if (!key || !line) return false;
  MF_EACH (property, &model->metadata) {
    if (strcmp(property->key, key) != 0) continue;
    for (const char *known = property->value; known; known = next_line(known))
      if (is_line(known, line)) return true;
    const char *lines = mf_arena_printf(arena, "%s\n%s", property->value, line);
    if (lines) property->value = lines;
    return lines;
  }
  return MF_PUSH(arena, &model->metadata, (mf_property){key, line});
}

/* Returns what follows the form and its colon; NULL if the line states none. */
static const char *read_form(const char *line, mf_assumption *out) {
  for (out->form = 0; out->form < MF_ASSUMED_RANGE; out->form++) {
    size_t length = strlen(mf_assumed_form_names[out->form]);
    if (strncmp(line, mf_assumed_form_names[out->form], length) == 0 && strncmp(line + length, ": ", 2) == 0)
      return line + length + 2;
  }
  char *end;
  if (strncmp(line, "from ", strlen("from ")) != 0) return NULL;
  out->least = strtod(line + strlen("from "), &end);
  if (strncmp(end, " to ", strlen(" to ")) != 0) return NULL;
  out->most = strtod(end + strlen(" to "), &end);
  return strncmp(end, ": ", 2) == 0 && out->least <= out->most ? end + 2 : NULL;
}

void mf_assumptions_read(mf_arena *arena, const mf_model *recorded, const mf_model *model,
                         mf_assumptions *out) {
  MF_EACH (property, &recorded->metadata) {
    if (strncmp(property->key, KEY_PREFIX, strlen(KEY_PREFIX)) != 0) continue;
    for (const char *line = property->value; line; line = next_line(line)) {
      mf_assumption found = {.name = property->key + strlen(KEY_PREFIX)};
      const char *about = read_form(line, &found);
      MF_EACH (input, &model->graph->inputs) {
        found.value = *input;
        if (about && is_line(about, found.value->name)) (void)MF_PUSH(arena, out, found);
      }
    }
  }
}

/* ---- Sampling ---- */

/* A sample that lies outside is mirrored in, or else lands anywhere within. Some land on the bounds. */
static double within(const mf_assumption *range, double sample, bool is_float, uint64_t *random) {
  double least = is_float ? range->least : ceil(range->least),
         most = is_float ? range->most : floor(range->most);
  if (sample >= least && sample <= most) return sample;
  if (mf_random_below(random, 8) == 0) return sample < least ? least : most;
  if (isinf(most)) return least + fabs(sample);
  if (isinf(least)) return most - fabs(sample);
  double anywhere = least + (most - least) * mf_random_uniform(random);
  return is_float ? anywhere : rint(anywhere);
}

void mf_assumption_impose(const mf_assumption *assumption, const mf_tensor *tensor, uint64_t *random) {
  int64_t count = mf_tensor_count(tensor), length = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
  bool is_float = mf_type_is_float(assumption->value->facts.type);
  for (int64_t start = 0; start < count; start += length) {
    int64_t ones = assumption->form == MF_ASSUMED_ONES ? length : 1 + mf_random_below(random, length);
    double first = floor(fabs(mf_tensor_float(tensor, start)));
    for (int64_t i = 0; i < length; i++)
      mf_tensor_set_float(tensor, start + i,
                          assumption->form == MF_ASSUMED_CONSECUTIVE ? first + (double)i
                          : assumption->form == MF_ASSUMED_RANGE
                              ? within(assumption, mf_tensor_float(tensor, start + i), is_float, random)
                              : i < ones);
  }
}
