#include "select.h"

#include "import.h"
#include "sizes.h"

/* Whether the node has any of these MF_TRAIT_ bits. NULL has none. */
static bool has_trait(const graph_node *node, unsigned traits) { return node && node->traits & traits; }

static graph_node *producer_of(const graph_node *node, int input) {
  return input < node->input_count && node->inputs[input] ? node->inputs[input]->producer : NULL;
}

/* ---- Nodes that cannot be taken ---- */

static bool has_only_numbers(const graph_node *node) {
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i] && !node->inputs[i]->type.type) return false;
  for (int i = 0; i < node->output_count; i++)
    if (node->outputs[i] && !node->outputs[i]->type.type) return false;
  return true;
}

static bool rounds_to_few_bits(const graph_node *node) {
  mf_type type = node->output_count && node->outputs[0] ? node->outputs[0]->type.type : MF_UNDEFINED;
  return type > MF_BFLOAT16 && has_trait(node, MF_TRAIT_CASTS | MF_TRAIT_QUANTIZES);
}

static const char *why_impossible(const graph_node *node) {
  if (node->has_subgraphs) return "it has subgraphs, whose nodes are taken on their own";
  if (!mf_node_describe(node->imported).is_known) return "moonfuse does not know the op, or this use of it";
  if (has_trait(node, MF_TRAIT_RANDOM)) return "its random numbers must be onnxruntime's";
  if (rounds_to_few_bits(node)) return "onnxruntime rounds to this type in a way of its own";
  return NULL;
}

/* ---- Nodes that are slow ---- */

/* Data is what the model computes on. The rest is sizes, positions and masks, which are small or which the
 * rules mostly do away with. So a node without a kernel matters only if it makes data. */
static bool is_data_source(const graph_value *value) {
  enum {
    MOST_SETTINGS = 512
  }; /* a constant this small is taken for a setting, such as a list of frequencies */
  const value_type *type = &value->type;
  int64_t count = 1;
  for (int axis = 0; axis < type->rank && count <= MOST_SETTINGS; axis++)
    count *=
        type->shape[axis] < 0 || type->shape[axis] > MOST_SETTINGS ? MOST_SETTINGS + 1 : type->shape[axis];
  bool is_index = type->type == MF_INT64 || type->type == MF_INT32 || type->type == MF_BOOL;
  return !is_index && (type->rank < 0 || count > (value->is_constant ? MOST_SETTINGS : 1));
}

static void find_data(graph *g) {
  EACH_NODE (node, g)
    for (int i = 0; i < node->input_count && !has_trait(node, MF_TRAIT_READS_SHAPE); i++) {
      const graph_value *input = node->inputs[i];
      if (input) node->makes_data |= input->producer ? input->producer->makes_data : is_data_source(input);
    }
}

static void mark_nodes(graph *g) {
  find_data(g);
  EACH_NODE (node, g) {
    node->left_because = why_impossible(node);
    if (node->left_because) continue;
    node->cannot_run = !has_only_numbers(node) || !mf_node_describe(node->imported).can_run;
    if (node->cannot_run)
      node->slow_because = "moonfuse cannot run the op, or its types";
    else if (has_trait(node, MF_TRAIT_ATTENTION) && !*node->domain)
      node->slow_because = "onnxruntime departs from the specification on such forms";
    else if (node->makes_data && !mf_node_has_kernel(node->imported, NULL))
      node->slow_because = "moonfuse has no kernel for it";
  }
}

/* ---- Trying the rules ---- */

/* The host's rule files have absolute paths, and the built-in ones do not. */
static bool is_hosts_rule(const mf_result *result, const char *rule) {
  for (int i = 0; rule && i < result->rule_count; i++)
    if (strcmp(result->rules[i].name, rule) == 0) return result->rules[i].file[0] == '/';
  return false;
}

/* A rule may put a new node in a slow one's place, such as a Conv with other weights. */
static void leave_remade_nodes(graph *g, const mf_graph *rewritten) {
  for (const mf_node *made = NULL; (made = mf_graph_next_node(rewritten, made));) {
    mf_node_info info = mf_node_describe(made);
    if (!info.made_by || mf_node_has_kernel(made, NULL)) continue;
    const mf_value *output = mf_node_output_at(made, 0);
    mf_type type = output ? mf_value_describe(output).type : MF_UNDEFINED;
    EACH_NODE (node, g)
      if (node->slow_because && strcmp(node->op, info.op) == 0 && node->outputs[0] &&
          node->outputs[0]->type.type == type)
        node->left_because = node->slow_because;
  }
}

/* A slow node is no loss if the rules fuse it away. This rewrites the model, to see which they do. */
static void try_rules(provider *self, graph *g, mf_model *model) {
  mf_result *result = NULL;
  mf_error err;
  self->is_trying_rules = true;
  bool worked = rewrite_for_executor(self, model, self->engine, &result, &err) == MF_OK;
  self->is_trying_rules = false;
  EACH_NODE (node, g) {
    mf_node_info info = mf_node_describe(node->imported);
    if (node->slow_because && !(worked && info.is_removed)) node->left_because = node->slow_because;
    node->meets_hosts_rule = worked && is_hosts_rule(result, info.taken_by);
  }
  if (worked) leave_remade_nodes(g, mf_model_graph(model));
  mf_result_free(result);
}

/* ---- Nodes that onnxruntime fuses into one that it keeps ---- */

static const char FUSED_THERE[] = "onnxruntime fuses it with a node that it keeps";

static bool has_constant_input(const graph_node *node) {
  for (int i = 0; i < node->input_count; i++)
    if (node->inputs[i] && node->inputs[i]->is_constant) return true;
  return false;
}

static graph_node *only_reader(const graph_node *node) {
  const graph_value *output = node && node->output_count ? node->outputs[0] : NULL;
  return output && output->reader_count == 1 && !output->is_output ? output->reader : NULL;
}

/* Leaves the node to onnxruntime, unless one of the host's rules wants it. Returns its only reader, or NULL.
 */
static graph_node *leave_fused(graph_node *node) {
  if (!node->left_because && !node->meets_hosts_rule) node->left_because = FUSED_THERE;
  return only_reader(node);
}

/* Leaves the scale, bias and activation that follow a convolution or a quantized product. */
static void leave_epilogue(const graph_node *kept) {
  graph_node *next = only_reader(kept);
  if (has_trait(kept, MF_TRAIT_CONVOLUTION)) {
    if (has_trait(next, MF_TRAIT_ADDS)) next = leave_fused(next);
    if (has_trait(next, MF_TRAIT_CONV_ACTIVATION)) leave_fused(next);
    return;
  }
  if (has_trait(kept, MF_TRAIT_INTEGER_PRODUCT) && has_trait(next, MF_TRAIT_CASTS) &&
      has_trait(only_reader(next), MF_TRAIT_MULTIPLIES)) {
    graph_node *scaling = leave_fused(next);
    for (int i = 0; i < scaling->input_count; i++)
      if (has_trait(producer_of(scaling, i), MF_TRAIT_MULTIPLIES)) leave_fused(producer_of(scaling, i));
    next = leave_fused(scaling);
  }
  if (has_trait(kept, MF_TRAIT_INTEGER_PRODUCT | MF_TRAIT_LOW_BIT_PRODUCT) &&
      has_trait(next, MF_TRAIT_ADDS) && has_constant_input(next))
    leave_fused(next);
}

/* onnxruntime turns a node between DequantizeLinear and QuantizeLinear, or a product with quantized weights,
 * into one that computes on integers. */
static void leave_quantized(graph_node *node) {
  bool is_unit = has_trait(node, MF_TRAIT_PRODUCT) || has_trait(only_reader(node), MF_TRAIT_QUANTIZES);
  for (int i = 0; is_unit && i < node->input_count; i++)
    if (has_trait(producer_of(node, i), MF_TRAIT_DEQUANTIZES) && producer_of(node, i)->left_because)
      leave_fused(node);
}

/* ---- The whole selection ---- */

static bool leaves_any(const graph *g, bool counts_slow) {
  EACH_NODE (node, g)
    if (node->left_because || (counts_slow && node->slow_because)) return true;
  return false;
}

static OrtStatus *select_in_model(provider *self, graph *g, mf_model *model) {
  mark_nodes(g);
  if (!leaves_any(g, true)) return NULL;
  TRY(adopt_inferred_sizes(g, model));
  try_rules(self, g, model);
  if (!leaves_any(g, false)) return NULL;

  EACH_NODE (node, g) {
    /* The rules did away with it in the whole graph, but might not in a part. */
    if (node->cannot_run) node->left_because = node->slow_because;
    leave_quantized(node);
    if (node->left_because) leave_epilogue(node);
  }
  return NULL;
}

OrtStatus *select_nodes(provider *self, graph *g) {
  mf_model *model = NULL;
  OrtStatus *status = import_graph(g, IMPORT_TO_INSPECT, &model);
  if (!status) status = select_in_model(self, g, model);
  mf_model_free(model);
  return status;
}

/* ---- Parts ---- */

static bool is_free(const graph_node *node) {
  return !node->makes_data || has_trait(node, MF_TRAIT_RESHAPES);
}

static bool is_heavy(const graph_node *node) {
  return has_trait(node, MF_TRAIT_PRODUCT | MF_TRAIT_SOFTMAX | MF_TRAIT_ATTENTION);
}

/* Between convolutions of images, onnxruntime keeps a layout of its own, which a part would make it undo. */
static bool reads_image(const graph_node *node) {
  for (int i = 0; i < node->input_count; i++) {
    const graph_node *producer = producer_of(node, i);
    if (producer && producer->left_because && node->inputs[i]->type.rank == 4) return true;
  }
  return false;
}

static bool has_result(node_list part) {
  for (int n = 0; n < part.count; n++)
    for (int i = 0; i < part.items[n]->output_count; i++) {
      const graph_value *output = part.items[n]->outputs[i];
      if (output &&
          (output->is_output || (output->reader && output->reader->leader != part.items[n]->leader)))
        return true;
    }
  return false;
}

const char *why_part_is_left(node_list part, bool is_whole_graph, bool may_get_rules) {
  enum { FEWEST_PASSES = 3 }; /* joining fewer passes over memory than this does not pay for a part */
  if (!has_result(part)) return "nothing reads its results";
  int passes = 0;
  bool has_image = false;
  for (int n = 0; n < part.count; n++) {
    const graph_node *node = part.items[n];
    if (is_whole_graph || node->meets_hosts_rule || is_heavy(node)) return NULL;
    passes += !is_free(node);
    has_image |= reads_image(node);
  }
  if (may_get_rules && passes > 0) return NULL;
  if (passes < FEWEST_PASSES) return "there is too little to fuse between the nodes that onnxruntime keeps";
  return has_image ? "it lies between convolutions, where onnxruntime has a layout of its own" : NULL;
}
