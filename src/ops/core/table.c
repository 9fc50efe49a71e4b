/* The op table: the lists that the files of ops export, and the search through them. */
#include "base/names.h"
#include "ops/core/op.h"

#include <pthread.h>

/* clang-format off */
#define EACH_LIST(X) \
  X(mf_source_ops) X(mf_view_ops) X(mf_slice_ops) X(mf_index_ops) X(mf_control_ops) \
  /* Arithmetic. */ \
  X(mf_unary_ops) \
  X(mf_binary_ops) \
  X(mf_cast_ops) \
  X(mf_reduce_ops) \
  X(mf_line_ops) \
  X(mf_product_ops) \
  X(mf_einsum_ops) \
  X(mf_conv_ops) \
  X(mf_pooling_ops) \
  X(mf_resize_ops) \
  X(mf_norm_ops) \
  X(mf_rotary_ops) \
  X(mf_quantize_ops) \
  X(mf_recurrent_ops) \
  X(mf_sequence_ops) \
  X(mf_qlinear_ops) \
  X(mf_activated_ops) \
  X(mf_gather_blocks_ops) \
  X(mf_attention_ops) \
  X(mf_flex_attention_ops) \
  X(mf_onnx_attention_ops) \
  X(mf_ort_attention_ops) \
  X(mf_group_query_ops) \
  /* Known by name alone. */ \
  X(mf_ort_name_ops) \
  X(mf_opaque_ops)
/* clang-format on */

#define DECLARE(list) extern const mf_op list[];
#define MENTION(list) list,
EACH_LIST(DECLARE)
static const mf_op *const lists[] = {EACH_LIST(MENTION)};

/* The entries by a hash of their names. Each is in the first slot, from its hash on, that was free. There are
 * several times as many slots as entries. */
enum { SLOTS = 2048 };
static const mf_op *slots[SLOTS];

static unsigned first_slot(const char *name) {
  unsigned hash = 0;
  while (*name) hash = hash * 31 + (unsigned char)*name++;
  return hash % SLOTS;
}

static void fill_slots(void) {
  for (int i = 0; i < MF_COUNT(lists); i++)
    for (const mf_op *op = lists[i]; op->name; op++) {
      unsigned at = first_slot(op->name);
      while (slots[at]) at = (at + 1) % SLOTS;
      slots[at] = op;
    }
}

/* Of `best` and `op`, the entry that is in force. */
static inline const mf_op *better(const mf_op *best, const mf_op *op, const char *domain, const char *name,
                                  int opset) {
  if (op->since > opset || (best && best->since >= op->since)) return best;
  return mf_same_name(op->name, name) && mf_same_name(op->domain, domain) ? op : best;
}

const mf_op *mf_op_find(const mf_host_ops *host, const char *domain, const char *name, int opset) {
  const mf_op *best = NULL;
  for (int i = 0; host && i < host->count; i++) best = better(best, host->ops[i], domain, name, opset);
  if (best) return best;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, fill_slots);
  for (unsigned at = first_slot(name); slots[at]; at = (at + 1) % SLOTS)
    best = better(best, slots[at], domain, name, opset);
  return best;
}

const mf_op *mf_op_at(int index) {
  for (int i = 0; i < MF_COUNT(lists); i++)
    for (const mf_op *op = lists[i]; op->name; op++)
      if (index-- == 0) return op;
  return NULL;
}

const mf_attr_spec *mf_op_attr(const mf_op *op, const char *name) {
  for (const mf_attr_spec *spec = op->attrs; spec && spec->value.name; spec++)
    if (mf_same_name(spec->value.name, name)) return spec;
  return NULL;
}

int mf_op_input_with(const mf_op *op, mf_input_role role) {
  for (int i = 0; op && op->inputs && i < MF_INPUTS_WITH_ROLES; i++)
    if (op->inputs[i].role == role) return i;
  return -1;
}

bool mf_node_runs(const mf_node *node, const char *domain, const char *name) {
  const mf_op *op = node->op;
  if (!op || !mf_same_name(op->name, name) || !mf_same_name(op->domain, domain)) return false;
  const mf_host_ops *host = node->graph->model->host_ops;
  for (int i = 0; host && i < host->count; i++)
    if (host->ops[i] == op) return false;
  return true;
}

bool mf_node_is_heavy(const mf_node *node) {
  if (!node->function) return mf_node_has_flag(node, MF_OP_HEAVY);
  MF_EACH_NODE (member, node->function->body)
    if (mf_node_is_heavy(member)) return true;
  return false;
}
