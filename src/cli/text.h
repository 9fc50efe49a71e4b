/* Building text in an arena. Without memory the text is wrong but safe to use, and the arena says so. */
#pragma once

#include "cli/command.h"
#include "ops/core/op.h"

const char *cli_text(mf_arena *arena, const char *format, ...) MF_PRINTF(2, 3);
const char *cli_join(mf_arena *arena, const cli_strings *parts, const char *separator);
#define CLI_ADD(arena, strings, ...) ((void)MF_PUSH(arena, strings, cli_text(arena, __VA_ARGS__)))

/* As mf_describe_op. */
const char *cli_op_name(mf_arena *arena, const mf_node *node);
/* "softmax", "mat_mul": a plain ASCII identifier of few letters, or "" if the text has none to give. */
const char *cli_snake_case(mf_arena *arena, const char *text);
/* `stem`, or else `stem_2` and so on: a name that `taken` did not hold, and now does. */
const char *cli_unique_name(mf_arena *arena, mf_map *taken, const char *stem);
/* Whether an attribute that is written on the node has its default value. */
bool cli_is_default(const mf_node *node, const mf_attr *attr);
