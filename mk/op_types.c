/* Prints LuaLS definitions for the newest entry of each op in the table. */
#include "ops/core/op.h"
#include "rewrite/match/describe.h"

#include <string.h>

/* Attributes come last however many inputs there are, so each count is an overload; this many, if it is open.
 */
enum { VARIADIC_INPUTS_LISTED = 4 };

static const char *prefix_of(const mf_op *op) {
  if (!*op->domain) return "";
  return strcmp(op->domain, MF_DOMAIN_MS) == 0      ? "ms."
         : strcmp(op->domain, MF_DOMAIN_FUSED) == 0 ? "fused."
                                                    : NULL;
}

static const char *type_of(mf_attr_kind kind) {
  switch (kind) {
  case MF_ATTR_INT: return "integer|boolean|moonfuse.Type";
  case MF_ATTR_FLOAT: return "number";
  case MF_ATTR_STRING: return "string";
  case MF_ATTR_INTS:
  case MF_ATTR_FLOATS: return "moonfuse.Operand[]";
  case MF_ATTR_STRINGS: return "string[]";
  default: return "moonfuse.Attr";
  }
}

static void print_attrs(mf_arena *arena, const mf_op *op, const char *prefix) {
  printf("---@class moonfuse.attrs.%s%s\n", prefix, op->name);
  for (const mf_attr_spec *spec = op->attrs; spec->value.name; spec++) {
    printf("---@field %s? %s|moonfuse.Term", spec->value.name, type_of(spec->value.kind));
    if (spec->required) printf(" # Required.");
    if (spec->has_default) printf(" # By default %s.", mf_describe_attr(arena, &spec->value));
    putchar('\n');
  }
  putchar('\n');
}

static void print_overloads(const mf_op *op, const char *prefix) {
  int least = op->min_inputs,
      most = op->max_inputs == MF_VARIADIC ? least + VARIADIC_INPUTS_LISTED : op->max_inputs;
  for (const mf_attr_spec *spec = op->attrs; spec->value.name; spec++)
    if (spec->input_since && spec->input < least) least = spec->input;
  for (int count = least; count <= most; count++) {
    printf("---@overload fun(");
    for (int i = 1; i <= count; i++) printf("x%d: moonfuse.Operand%s, ", i, i > op->min_inputs ? "?" : "");
    printf("attrs: moonfuse.attrs.%s%s|moonfuse.Term): moonfuse.Term\n", prefix, op->name);
  }
}

static void print_op(mf_arena *arena, const mf_op *op, const char *prefix) {
  bool has_attrs = op->attrs && op->attrs->value.name, is_variadic = op->max_inputs == MF_VARIADIC;
  int inputs = is_variadic ? 0 : op->max_inputs;
  if (has_attrs) print_attrs(arena, op, prefix);
  for (int i = 1; i <= inputs; i++)
    printf("---@param x%d%s moonfuse.Operand\n", i, i > op->min_inputs ? "?" : "");
  if (is_variadic) puts("---@param ... moonfuse.Operand");
  puts("---@return moonfuse.Term");
  if (has_attrs) print_overloads(op, prefix);
  printf("function %s%s(", prefix, op->name);
  for (int i = 1; i <= inputs; i++) printf("%sx%d", i > 1 ? ", " : "", i);
  printf("%s) end\n\n", is_variadic ? "..." : "");
}

int main(void) {
  mf_arena arena = {0};
  puts("---@meta _\n-- The ops that rules can name. `make types` writes this file.\n");
  const mf_op *op;
  for (int i = 0; (op = mf_op_at(i)); i++)
    if (prefix_of(op) && op == mf_op_find(NULL, op->domain, op->name, MF_NEWEST_OPSET))
      print_op(&arena, op, prefix_of(op));
  bool failed = arena.failed || fflush(stdout) != 0;
  mf_arena_free(&arena);
  return failed;
}
