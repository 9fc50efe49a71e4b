/* The list surgery that keeps uses and node order right. For ir/ alone. */
#pragma once

#include "ir/graph.h"

void mf_use_link(mf_use *use);
void mf_use_unlink(mf_use *use);
/* These two leave the node's uses alone. */
void mf_node_list_insert(mf_node *node, mf_node *next);
void mf_node_list_remove(mf_node *node);
