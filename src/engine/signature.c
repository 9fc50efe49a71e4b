#include "engine/signature.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* The leading axes take labels of an axis map too. */
enum { MOST_NAMES = MF_MAP_LABELS - MF_MAX_RANK, LONGEST_WORD = 31 };

typedef struct {
  char text[LONGEST_WORD + 1];
} word;

typedef struct {
  const char *at;
  mf_signature *signature;
  word names[MOST_NAMES];
  bool in_outputs, has_leading, has_shared_type;
  mf_error *err;
} parser;

static bool take(parser *p, const char *token) {
  p->at += strspn(p->at, " ");
  bool is_next = strncmp(p->at, token, strlen(token)) == 0;
  if (is_next) p->at += strlen(token);
  return is_next;
}

/* Empty if there is none, or it is too long. */
static word take_word(parser *p) {
  word out = {""};
  p->at += strspn(p->at, " ");
  size_t length = 0;
  while (isalnum((unsigned char)p->at[length]) || p->at[length] == '_') length++;
  if (length > LONGEST_WORD) return out;
  memcpy(out.text, p->at, length);
  p->at += length;
  return out;
}

static mf_status expected(const parser *p, const char *what) {
  if (!*p->at) return mf_fail(p->err, MF_EINVAL, "expected %s at the end", what);
  return mf_fail(p->err, MF_EINVAL, "expected %s at \"%s\"", what, p->at);
}

static mf_status parse_axis(parser *p, mf_port_axis *axis) {
  word name = take_word(p);
  if (!*name.text) return expected(p, "an axis or \"]\"");
  if (isdigit((unsigned char)*name.text)) {
    char *end = NULL;
    errno = 0;
    *axis = (mf_port_axis){MF_AXIS_NONE, strtoll(name.text, &end, 10)};
    return *end || errno ? mf_fail(p->err, MF_EINVAL, "%s is no size", name.text) : MF_OK;
  }
  int *count = &p->signature->name_count;
  for (axis->name = 0; axis->name < *count; axis->name++)
    if (strcmp(p->names[axis->name].text, name.text) == 0) return MF_OK;
  if (p->in_outputs)
    return mf_fail(p->err, MF_EINVAL, "an output has the axis %s, but no input does", name.text);
  if (*count == MOST_NAMES) return mf_fail(p->err, MF_EINVAL, "more than %d names", MOST_NAMES);
  p->names[(*count)++] = name;
  return MF_OK;
}

static mf_status parse_port(parser *p, mf_port *port) {
  word type = take_word(p);
  port->type = *type.text ? mf_type_named(type.text) : MF_UNDEFINED;
  if (*type.text && !mf_type_wide(port->type))
    return mf_fail(p->err, MF_EINVAL, "%s is no numeric type", type.text);
  if (!take(p, "[")) return expected(p, "\"[\"");
  port->has_leading = take(p, "...");
  while (!take(p, "]")) {
    if (port->rank == MF_MAX_RANK) return mf_fail(p->err, MF_EINVAL, "more than %d axes", MF_MAX_RANK);
    MF_TRY(parse_axis(p, &port->axes[port->rank++]));
  }
  if (!p->in_outputs) {
    p->has_leading |= port->has_leading;
    p->has_shared_type |= !port->type;
  }
  if (port->has_leading && !p->has_leading)
    return mf_fail(p->err, MF_EINVAL, "an output has \"...\", but no input does");
  if (!port->type && !p->has_shared_type)
    return mf_fail(p->err, MF_EINVAL, "an output has no type, but each input does");
  return MF_OK;
}

static mf_status parse_ports(parser *p, mf_port *ports, int *count) {
  do {
    if (*count == MF_MAP_PORTS)
      return mf_fail(p->err, MF_EINVAL, "more than %d inputs or outputs", MF_MAP_PORTS);
    MF_TRY(parse_port(p, &ports[(*count)++]));
  } while (take(p, ","));
  return MF_OK;
}

mf_status mf_signature_parse(const char *text, mf_signature *out, mf_error *err) {
  *out = (mf_signature){0};
  parser p = {.at = text, .signature = out, .err = err};
  MF_TRY(parse_ports(&p, out->inputs, &out->input_count));
  if (!take(&p, "->")) return expected(&p, "\",\" or \"->\"");
  p.in_outputs = true;
  MF_TRY(parse_ports(&p, out->outputs, &out->output_count));
  return *p.at ? expected(&p, "\",\"") : MF_OK;
}
