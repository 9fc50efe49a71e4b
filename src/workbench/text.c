#include "workbench/text.h"

#include "rewrite/match/describe.h"

#include <ctype.h>
#include <string.h>

const char *mf_join(mf_arena *arena, const mf_texts *parts, const char *separator) {
  size_t size = 1;
  MF_EACH (part, parts) size += strlen(*part) + strlen(separator);
  char *text = MF_NEW(arena, char, size), *end = text;
  if (!text) return "?";
  MF_EACH (part, parts) end = stpcpy(part == parts->items ? end : stpcpy(end, separator), *part);
  return text;
}

const char *mf_node_op_text(mf_arena *arena, const mf_node *node) {
  return mf_describe_op(arena, node->domain, node->op_type);
}

const char *mf_snake_case(mf_arena *arena, const char *text) {
  enum { LONGEST = 22 };
  char name[LONGEST + 2];
  int length = 0;
  unsigned char previous = 0;
  for (const unsigned char *c = (const unsigned char *)text; *c && length < LONGEST; previous = *c++) {
    if (!isalnum(*c) || (!length && isdigit(*c))) continue;
    if (length && (!isalnum(previous) || (isupper(*c) && islower(previous)))) name[length++] = '_';
    name[length++] = (char)tolower(*c);
  }
  return mf_format(arena, "%.*s", length, name);
}

const char *mf_unique_name(mf_arena *arena, mf_map *taken, const char *stem) {
  /* A stem's entry counts its uses, so that the thousandth costs no more than the first. */
  void **first = mf_map_slot(taken, arena, stem, strlen(stem));
  if (!first) return stem;
  if (!*first) {
    *first = MF_NEW(arena, int, 1);
    return stem;
  }
  for (int *uses = *first;;) {
    const char *name = mf_format(arena, "%s_%d", stem, ++*uses + 1);
    if (arena->failed || !mf_map_get(taken, name, strlen(name)))
      return arena->failed ? name : mf_unique_name(arena, taken, name);
  }
}

bool mf_attr_is_default(const mf_node *node, const mf_attr *attr) {
  const mf_attr_spec *spec = node->op ? mf_op_attr(node->op, attr->name) : NULL;
  return spec && spec->has_default && mf_attr_equal(&spec->value, attr);
}
