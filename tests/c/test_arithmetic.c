/* The arithmetic ops: symbolic shapes, axis maps, the corners of their evaluators, and random nodes. */
#include "onnx/text.h"
#include "ops/core/axes.h"
#include "ops/eval/eval.h"
#include "ops/infer/infer.h"
#include "random_tensor.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static mf_model *load(const char *text) {
  mf_model *model;
  mf_error err;
  if (mf_text_parse(text, strlen(text), "test", &model, &err) != MF_OK)
    fail_msg("%s in %s", err.message, text);
  assert_int_equal(mf_infer_model(model, &err), MF_OK);
  return model;
}

/* A graph of one node, whose first output is y. */
static mf_model *load_node(const char *inputs, const char *constants, const char *node) {
  char text[1024];
  snprintf(text, sizeof text, "(%s) => (y) <%s> { %s }", inputs, constants, node);
  return load(text);
}

static void shapes_are_exact_on_symbols(void **state) {
  (void)state;
  /* Inputs, the node, and the facts of its last output; NULL if the node is impossible. */
  static const char *const cases[][3] = {
      {"float[b,1,s,d] x, float[h,d,t] w", "y = MatMul (x, w)", "float32[b, h, s, t]"},
      {"float[d] x, float[b,d,t] w", "y = MatMul (x, w)", "float32[b, t]"},
      {"float[s,3] x, float[4,t] w", "y = MatMul (x, w)", NULL},
      {"float[k,m] x, float[n,k] w", "y = Gemm <transA = 1, transB = 1> (x, w)", "float32[m, n]"},
      {"float[b,s,d] x, float[1,t,d] w", "y = Einsum <equation = \"...sd,...td->...ts\"> (x, w)",
       "float32[b, t, s]"},
      {"float[b,3,n] x, float[8,3,3] k", "y = Conv <pads = [1, 1]> (x, k)", "float32[b, 8, n]"},
      {"float[b,3,n] x, float[3,8,4] k", "y = ConvTranspose <pads = [1, 1], strides = [2]> (x, k)",
       "float32[b, 8, 2*n]"},
      {"float[b,s,8] x, float[8] g", "y, m = LayerNormalization (x, g)", "float32[b, s, 1]"},
      {"float[b,s] x, double[s] w", "y = Add (x, w)", NULL},
      {"float[b,s,32] q, float[b,t,16] k, float[b,t,6] v",
       "y = Attention <q_num_heads = 4, kv_num_heads = 2> (q, k, v)", "float32[b, s, 12]"},
      {"float[b,4,s,8] q, float[b,2,s,8] k, float[b,2,p,8] c", "y, l, kk = fused.SDPA (q, k, k, , c, c)",
       "float32[b, 2, p + s@k, 8]"},
      {"float16[b,4,s,8] q", "y, l = fused.SDPA (q, q, q)", "float32[b, 4, s]"},
      {"float[b,4,s,8] q, float[b,3,t,8] k", "y = fused.SDPA (q, k, k)", NULL},
      {"float[b,s,2,3,8] x", "y, k = fused.MultiheadAttention (, , , , , x)", "float32[b, 2, s, 8]"},
      {"double[b,s,8] q", "y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, q, q)", NULL},
  };
  for (int i = 0; i < MF_COUNT(cases); i++) {
    mf_model *model = load_node(cases[i][0], "", cases[i][1]);
    const mf_node *node = model->graph->last;
    if (!node->op != !cases[i][2]) fail_msg("%s is %s", cases[i][1], node->op ? "accepted" : "refused");
    if (node->op)
      assert_string_equal(mf_facts_text(&model->arena, &node->outputs[node->output_count - 1]->facts),
                          cases[i][2]);
    mf_model_free(model);
  }
}

/* A letter for each label, `-` for none, and after it `?`, `/` or `+` for a role other than the plain one. */
static void print_axes(FILE *out, const mf_axis *axes, const mf_value *value) {
  static const char *const roles[] = {"", "?", "/", "+"};
  for (int axis = 0; value && axis < value->facts.rank; axis++)
    if (axes[axis].label == MF_AXIS_NONE)
      fputc('-', out);
    else
      fprintf(out, "%c%s", 'a' + axes[axis].label, roles[axes[axis].role]);
  fputc(' ', out);
}

static void axes_are_mapped(void **state) {
  (void)state;
  static const char *const cases[][3] = {
      /* The query length comes from the query alone, and the value size from the value alone. */
      {"float[2,4,3,8] q, float[2,2,5,8] k, float[2,2,5,6] v, bool[3,5] m", "y, l = fused.SDPA (q, k, v, m)",
       "abce ab/de ab/df c?d? > abcf abc "},
      {"float[2,4,3,8] q, float[2,2,3,8] k, float[2,2,5,8] c", "y, l, kk = fused.SDPA (q, k, k, , c, c)",
       "abce ab/d+e ab/d+f  ab/d+e ab/d+f > abcf abc ab/de "},
      {"float[2,3,8] q, float[2,2,5,4] k, float[1,2,3,5] m",
       "y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, k, , , m)",
       "ac- a-d- a-d-   a?-cd > ac- "},
      {"float[2,3,4] x, float[4,5] w", "y = MatMul (x, w)", "a?bd dc > abc "},
      {"float[4,3] x, float[4,5] w, float[5] c", "y = Gemm <transA = 1> (x, w, c)", "ca cb b? > ab "},
      {"float[2,3,4] x", "y = ReduceMax (x)", "abc > --- "},
      {"float[2,3,9] x, float[4,3,3] w", "y = Conv (x, w)", "ab- cb- > ac- "},
  };
  for (int i = 0; i < MF_COUNT(cases); i++) {
    mf_model *model = load_node(cases[i][0], "", cases[i][1]);
    const mf_node *node = model->graph->last;
    mf_axis_map map;
    char text[128];
    assert_true(mf_node_axes(node, &map));
    FILE *out = fmemopen(text, sizeof text, "w");
    for (int port = 0; port < node->input_count; port++)
      print_axes(out, map.inputs[port], mf_node_input(node, port));
    fputs("> ", out);
    for (int port = 0; port < node->output_count; port++)
      print_axes(out, map.outputs[port], node->outputs[port]);
    fclose(out);
    assert_string_equal(text, cases[i][2]);
    mf_model_free(model);
  }
}

static void corners_have_defined_results(void **state) {
  (void)state;
  /* Constants, of which the last is the wanted result, and the node. */
  static const char *const cases[][2] = {
      {"int64[2] a = {-9223372036854775808, 7}, int64[2] b = {-1, 0}, int64[2] want = {-9223372036854775808, "
       "0}",
       "y = Div (a, b)"},
      {"int64[3] a = {-9223372036854775808, 7, -7}, int64[3] b = {-1, 0, 3}, int64[3] want = {0, 0, 2}",
       "y = Mod (a, b)"},
      {"int32[1] a = {2147483647}, int32[1] want = {1}", "y = Mul (a, a)"},
      {"int64[3] a = {3, -1, 2}, int64[3] b = {39, -3, -1}, int64[3] want = {4052555153018976267, -1, 0}",
       "y = Pow (a, b)"},
      {"uint64[1] a = {18446744073709551615}, uint64[1] b = {1}, bool[1] want = {1}", "y = Greater (a, b)"},
      {"float[2] a = {0.5, 0}, bool[2] want = {1, 0}", "y = Cast <to = 9> (a)"},
      {"float[2] a = {1000, -1000}, float[2] want = {1000, 0}", "y = Softplus (a)"},
      {"float[2] a = {-inf, 1000}, float[2] want = {0, 1}", "y = Softmax (a)"},
      {"float[2] a = {-inf, -inf}, float[1] want = {-inf}", "y = ReduceLogSumExp (a)"},
      {"float[1,1,1,1] q = {1}, float[1,1,2,1] k = {2, 4}, bool[2] m = {0, 0}, float[1,1,1,1] want = {0}",
       "y = Attention (q, k, k, m)"},
      {"float[1,1,1,1] q = {1}, float[1,1,2,1] k = {2, 4}, float[1,1,1,1] want = {3}",
       "y = fused.SDPA <causal = 1, align = \"end\", scale = 0.0> (q, k, k)"},
      {"float[1,1,1,1] q = {1}, float[1,1,2,1] k = {2, 4}, float[1,1,1,1] want = {2}",
       "y = fused.SDPA <causal = 1> (q, k, k)"},
      {"float[1,1,1] q = {0}, float[1,3,1] k = {2, 4, 9}, int32[1] m = {2}, float[1,1,1] want = {3}",
       "y = fused.MultiheadAttention <head_count = 1, mask_type = 1> (q, k, k, , , , , m)"},
  };
  for (int i = 0; i < MF_COUNT(cases); i++) {
    mf_model *model = load_node("", cases[i][0], cases[i][1]);
    const mf_node *node = model->graph->last;
    const mf_values *constants = &model->graph->initializers;
    mf_tensor inputs[8] = {0}, got, want;
    mf_error err;
    for (int port = 0; port < node->input_count; port++)
      if (mf_node_input(node, port))
        assert_int_equal(mf_constant_read(mf_node_input(node, port)->initializer, &inputs[port], &err),
                         MF_OK);
    assert_int_equal(mf_constant_read(constants->items[constants->count - 1]->initializer, &want, &err),
                     MF_OK);
    if (mf_eval_node(&(mf_evaluator){.arena = &model->arena}, node, inputs, &got, &err) != MF_OK)
      fail_msg("%s", err.message);
    if (got.type != want.type || mf_tensor_count(&got) != mf_tensor_count(&want) ||
        memcmp(got.data, want.data, mf_tensor_bytes(&want)) != 0)
      fail_msg("%s gives another result", cases[i][1]);
    mf_model_free(model);
  }
}

/* ---- Random nodes ---- */

enum { MOST_INPUTS = 14, MOST_OUTPUTS = 5, NODES_PER_OP = 300 };

static void print_attr(FILE *out, dice *d, const mf_attr *attr, int rank) {
  if (attr->kind == MF_ATTR_FLOAT) fprintf(out, "%s = %.1f", attr->name, dice_real(d) + 0.5);
  if (attr->kind == MF_ATTR_INT)
    fprintf(out, "%s = %" PRId64, attr->name, DICE_PICK(d, int64_t, -1, 0, 1, 1, 1, 2, 2, 3, INT64_MAX));
  if (attr->kind == MF_ATTR_STRING)
    fprintf(out, "%s = \"%s\"", attr->name,
            DICE_PICK(d, const char *, "SAME_UPPER", "VALID", "LEFT", "cubic", "end", "...a,a...", "aa->a",
                      "...->"));
  if (attr->kind != MF_ATTR_INTS) return;
  int count = (rank > 2 ? rank - 2 : 1) * (strcmp(attr->name, "pads") == 0 ? 2 : 1);
  fprintf(out, "%s = [", attr->name);
  for (int i = 0; i < count; i++)
    fprintf(out, "%s%" PRId64, i ? ", " : "", DICE_PICK(d, int64_t, 0, 1, 1, 2, 2, 3));
  fputc(']', out);
}

/* Inputs mostly agree in type, rank and size, so that many nodes are valid. Symbol nK stands for size K. */
static void print_inputs(FILE *out, dice *d, const mf_op *op, int count, int rank, mf_tensor *inputs) {
  mf_type usual_type = DICE_PICK(d, mf_type, MF_FLOAT32, MF_FLOAT32, MF_FLOAT32, MF_INT64, MF_UINT8, MF_BOOL);
  int64_t usual_size = 1 + dice_below(d, 3), shape[5];
  for (int i = 0; i < count; i++) {
    if (i >= op->min_inputs && i > 2 && dice_below(d, 2)) continue;
    bool sizes = mf_op_takes_sizes(op, i);
    mf_type type = sizes              ? MF_INT64
                   : dice_below(d, 8) ? usual_type
                                      : DICE_PICK(d, mf_type, MF_INT32, MF_INT64, MF_FLOAT32, MF_BOOL);
    int own_rank = sizes ? 1 : dice_below(d, 4) ? rank : (int)dice_below(d, 4);
    fprintf(out, "%s%s[", i ? ", " : "", type == MF_FLOAT32 ? "float" : mf_type_name(type));
    for (int axis = 0; axis < own_rank; axis++) {
      shape[axis] = dice_below(d, 6) ? usual_size : dice_below(d, 5);
      fprintf(out, "%s%s%" PRId64, axis ? "," : "", dice_below(d, 2) ? "n" : "", shape[axis]);
    }
    fprintf(out, "] x%d", i);
    inputs[i] = random_tensor(d, type, own_rank, shape);
  }
}

static void print_node(FILE *out, dice *d, const mf_op *op, mf_tensor *inputs) {
  int least = op->min_inputs ? op->min_inputs : 1,
      most = op->max_inputs > MOST_INPUTS ? least + 2 : op->max_inputs;
  int count = least + (int)dice_below(d, most - least + 1), rank = (int)dice_below(d, 5);
  int outputs =
      op->min_outputs +
      (int)dice_below(d, op->max_outputs > MOST_OUTPUTS ? 3 : op->max_outputs - op->min_outputs + 1);
  fprintf(out, "<opset_import: [\"%s\" : %d]> g (", op->domain, op->since);
  print_inputs(out, d, op, count, rank, inputs);
  fputs(") => (y0) { y0", out);
  for (int i = 1; i < outputs; i++) fprintf(out, ", y%d", i);
  fprintf(out, " = %s%s%s <", op->domain, *op->domain ? "." : "", op->name);
  const char *separator = "";
  for (const mf_attr_spec *spec = op->attrs; spec && spec->value.name; spec++) {
    bool printable = spec->value.kind <= MF_ATTR_STRING || spec->value.kind == MF_ATTR_INTS;
    if (!printable || mf_attr_is_input(op, spec) || (!spec->required && dice_below(d, 3))) continue;
    fputs(separator, out);
    print_attr(out, d, &spec->value, rank);
    separator = ", ";
  }
  fputs("> (x0", out);
  for (int i = 1; i < count; i++)
    if (inputs[i].type)
      fprintf(out, ", x%d", i);
    else
      fputs(", \"\"", out);
  fputs(") }", out);
}

static int64_t size_of_symbol(void *has_fresh, const mf_symbol *symbol) {
  *(bool *)has_fresh |= !symbol->name;
  return symbol->name ? strtol(symbol->name + 1, NULL, 10) : 0;
}

static bool facts_hold(const mf_facts *facts, const mf_tensor *tensor) {
  if ((facts->type && facts->type != tensor->type) || (facts->rank >= 0 && facts->rank != tensor->rank))
    return false;
  for (int axis = 0; axis < facts->rank; axis++) {
    bool has_fresh = false;
    int64_t size;
    if (mf_dim_evaluate(facts->dims[axis], size_of_symbol, &has_fresh, &size) && !has_fresh &&
        size != tensor->shape[axis])
      return false;
  }
  return true;
}

/* Returns whether the node ran. */
static bool try_random_node(dice *d, const mf_op *op) {
  char text[2048];
  mf_tensor inputs[MOST_INPUTS] = {0}, outputs[MOST_OUTPUTS];
  FILE *out = fmemopen(text, sizeof text, "w");
  print_node(out, d, op, inputs);
  fclose(out);
  mf_model *model = load(text);
  const mf_node *node = model->graph->last;
  mf_axis_map map;
  mf_error err;
  mf_node_axes(node, &map);
  mf_evaluator evaluator = {.arena = &model->arena, .max_elements = 10000};
  bool ran = node->op && mf_eval_node(&evaluator, node, inputs, outputs, &err) == MF_OK;
  for (int i = 0; ran && i < node->output_count; i++)
    if (!facts_hold(&node->outputs[i]->facts, &outputs[i]))
      fail_msg("output %d is not %s in %s", i, mf_facts_text(&model->arena, &node->outputs[i]->facts), text);
  mf_model_free(model);
  dice_free(d);
  return ran;
}

static void inferred_facts_hold_for_random_nodes(void **state) {
  (void)state;
  dice d = {.state = 1};
  int tried = 0, ran = 0;
  const mf_op *op;
  for (int index = 0; (op = mf_op_at(index)); index++)
    for (int i = 0; op->eval && op->max_inputs && !(op->flags & MF_OP_CONTROL) && i < NODES_PER_OP;
         i++, tried++)
      ran += try_random_node(&d, op);
  assert_true(ran > tried / 5);
}

/* An entry that is left behind in opaque.c would hide the new one, or be hidden by it. */
static void each_entry_is_the_one_in_force_at_its_opset(void **state) {
  (void)state;
  const mf_op *op;
  for (int index = 0; (op = mf_op_at(index)); index++)
    if (mf_op_find(NULL, op->domain, op->name, op->since) != op)
      fail_msg("%s has entries in two lists, or two for opset %d", op->name, op->since);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_entry_is_the_one_in_force_at_its_opset),
      cmocka_unit_test(shapes_are_exact_on_symbols),
      cmocka_unit_test(axes_are_mapped),
      cmocka_unit_test(corners_have_defined_results),
      cmocka_unit_test(inferred_facts_hold_for_random_nodes),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
