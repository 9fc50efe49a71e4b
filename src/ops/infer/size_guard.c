#include "ops/infer/size_guard.h"

#include "ir/dim_learn.h"

#include <string.h>

bool mf_is_size_guard(const mf_node *node) {
  return strncmp(node->name, MF_SIZE_GUARD "_", strlen(MF_SIZE_GUARD "_")) == 0;
}

/* Rules would take a node of another name for needless once the sizes are known to be equal, and the guard
 * would test nothing. `depth` is the most nodes between an input and the value. */
static bool is_safe_from_rules(const mf_value *value, int depth) {
  const mf_node *node = value ? value->producer : NULL;
  if (!node || value->facts.constant) return true;
  if (!depth || !mf_is_size_guard(node)) return false;
  for (int i = 0; i < node->input_count; i++)
    if (!is_safe_from_rules(node->inputs[i].value, depth - 1)) return false;
  return true;
}

void mf_learn_from_size_guard(const mf_shape_call *call) {
  enum { DEPTH = 5 }; /* Shape, Concat, Gather, Sub, Mul */
  const mf_node *lookup = call->node;
  if (!call->assume || mf_node_kind(lookup) != MF_KIND_GATHER || !mf_is_size_guard(lookup)) return;
  const mf_node *square = lookup->inputs[1].value->producer;
  if (mf_facts_count(call->in[0]) != 1 || !square || mf_node_kind(square) != MF_KIND_MUL) return;
  const mf_value *differences = square->inputs[0].value;
  if (differences != square->inputs[1].value || !is_safe_from_rules(square->outputs[0], DEPTH)) return;
  for (int64_t i = 0; differences->facts.elements && i < mf_facts_count(&differences->facts); i++)
    mf_sizes_learn_equal(call->sizes, differences->facts.elements[i], mf_dim_of(0));
}
