/* What moonfuse.h tells a host about the op that a node runs. */
#include "ops/core/op.h"

static unsigned traits_of_kind(mf_op_kind kind) {
  switch (kind) {
  case MF_KIND_CAST: return MF_TRAIT_CASTS;
  case MF_KIND_ADD: return MF_TRAIT_ADDS;
  case MF_KIND_MUL: return MF_TRAIT_MULTIPLIES;
  case MF_KIND_PRODUCT: return MF_TRAIT_PRODUCT;
  case MF_KIND_SOFTMAX: return MF_TRAIT_SOFTMAX;
  case MF_KIND_ATTENTION: return MF_TRAIT_ATTENTION;
  default: return 0;
  }
}

/* A Dropout that has no training_mode only copies its input. */
static bool may_draw_numbers(const mf_node *node) {
  enum { TRAINING_MODE = 2 };
  if (mf_node_runs(node, "", "Dropout")) return mf_node_input(node, TRAINING_MODE);
  return mf_node_has_flag(node, MF_OP_RANDOM);
}

unsigned mf_node_traits(const mf_node *node) {
  if (!node->op) return 0;
  unsigned traits = node->op->traits | traits_of_kind(node->op->kind);
  if (may_draw_numbers(node)) traits |= MF_TRAIT_RANDOM;
  if (mf_node_has_flag(node, MF_OP_READS_SHAPE)) traits |= MF_TRAIT_READS_SHAPE;
  if (mf_node_only_reshapes(node)) traits |= MF_TRAIT_RESHAPES;
  return traits;
}
