/* Finding work that the graph already does. */
#pragma once

#include "ir/edit.h"

/* One value, or small constants that are equal. NULL agrees with NULL. */
bool mf_values_agree(const mf_value *a, const mf_value *b);
/* A linked node of the same graph, ordered before `before`, that computes what `node` would from `inputs`
 * (NULL: from its own), and has all its outputs. */
mf_node *mf_node_twin(const mf_node *node, mf_value *const *inputs, int64_t before);

/* For each of an edit's nodes, its twin or NULL, given that the earlier ones give way to theirs. In the
 * edit's scratch arena; NULL without memory. */
mf_node **mf_edit_find_twins(const mf_edit *edit);
/* The edit as it is when its nodes give way to their twins. It rewires the nodes that stay, unless
 * `only_asking`. */
mf_edit mf_edit_with_twins(const mf_edit *edit, mf_node *const *twins, bool only_asking);
