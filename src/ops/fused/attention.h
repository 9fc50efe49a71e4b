/* Attention nodes as calls of the attention kernel. Their evaluators make the same calls of its reference. */
#pragma once

#include "ir/graph.h"

/* Each takes one tensor for each input and output of a node (zeroed where absent), of sizes that its shape
 * rule accepts and gives. They read no data. */

/* Describes an SDPA, Attention or com.microsoft MultiHeadAttention node as views of those tensors. False for
 * any other op, and for a node that needs more than views: a projection bias, a mask to build, its scores. */
bool mf_attention_args(const mf_node *node, const mf_tensor *inputs, const mf_tensor *outputs,
                       mf_sdpa_args *args);
/* The same for com.microsoft Attention, given its projection: [B,S,columns of its weights]. */
bool mf_projected_attention_args(const mf_node *node, const mf_tensor *inputs, const mf_tensor *projection,
                                 const mf_tensor *outputs, mf_sdpa_args *args);
/* Describes a node of moonfuse's own MultiheadAttention. */
mf_mha_args mf_multihead_args(const mf_node *node, const mf_tensor *inputs, const mf_tensor *outputs);
