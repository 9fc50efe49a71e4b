/* Whether a rewrite would leave heavy work in the graph twice. */
#pragma once

#include "ir/edit.h"

/* A node such as Shape, whose result is known without the elements of its input. NULL is none. */
bool mf_node_reads_only_sizes(const mf_node *node);

/* A heavy matched node that would stay for other readers, while the edit does its work again; or NULL.
 * `twins` is from mf_edit_find_twins, and `matched` is in running order. */
const mf_node *mf_doubled_work(const mf_edit *edit, mf_node *const *twins, const mf_nodes *matched,
                               const mf_values *results);
