/* Building text in an arena. Without memory the text is wrong but safe to use, and the arena says so. */
#pragma once

#include "ops/core/op.h"

static inline const char *mf_text_or_placeholder(const char *text) { return text ? text : "?"; }
#define mf_format(arena, ...) mf_text_or_placeholder(mf_arena_printf(arena, __VA_ARGS__))
const char *mf_join(mf_arena *arena, const mf_texts *parts, const char *separator);
#define MF_ADD_TEXT(arena, strings, ...) ((void)MF_PUSH(arena, strings, mf_format(arena, __VA_ARGS__)))

/* As mf_describe_op. */
const char *mf_node_op_text(mf_arena *arena, const mf_node *node);
/* "softmax", "mat_mul": a plain ASCII identifier of few letters, or "" if the text has none to give. */
const char *mf_snake_case(mf_arena *arena, const char *text);
/* `stem`, or else `stem_2` and so on: a name that `taken` did not hold, and now does. */
const char *mf_unique_name(mf_arena *arena, mf_map *taken, const char *stem);
/* Whether an attribute that is written on the node has its default value. */
bool mf_attr_is_default(const mf_node *node, const mf_attr *attr);
