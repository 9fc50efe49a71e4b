/* The list surgery that keeps uses and node order right. For ir/ alone. */
#pragma once

#include "ir/edit.h"

void mf_use_link(mf_use *use);
void mf_use_unlink(mf_use *use);
/* These two leave the node's uses alone. */
void mf_node_list_insert(mf_node *node, mf_node *next);
void mf_node_list_remove(mf_node *node);

/* Removes the value's producer or initializer if nothing reads it any more, and so on upwards. */
void mf_edit_sweep(mf_edit *edit, mf_value *value);
/* The nodes that a commit has to list afresh, in their new order, and the node before which they go.
 * False if they depend on themselves. */
bool mf_edit_arrange(const mf_edit *edit, mf_nodes *moved, mf_node **next);
