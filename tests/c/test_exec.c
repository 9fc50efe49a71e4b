/* Plans: how graphs are cut, that kernels give what the reference does, and who owns which memory. */
#include "exec/compare.h"
#include "exec/plan.h"
#include "onnx/text.h"
#include "ops/infer/infer.h"
#include "sample/sample.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define OK(call)                                                                                             \
  do {                                                                                                       \
    if ((call) != MF_OK) fail_msg("%s", err.message);                                                        \
  } while (0)

static mf_arena arena;
static mf_error err;
static mf_pool *pool;
static mf_model *model;
static mf_plan *plan;

static int drop_plan(void **state) {
  (void)state;
  mf_plan_free(plan);
  mf_model_free(model);
  plan = NULL;
  model = NULL;
  return 0;
}

/* A $ in the text stands for `type`. */
static void plan_typed(const char *graph, const char *type) {
  drop_plan(NULL);
  const char *text =
      "<ir_version: 10, opset_import: [\"\" : 23, \"com.microsoft\" : 1, \"moonfuse\" : 1, \"local\" : 1]>";
  for (const char *mark; (mark = strchr(graph, '$')); graph = mark + 1)
    text = mf_arena_printf(&arena, "%s%.*s%s", text, (int)(mark - graph), graph, type);
  text = mf_arena_printf(&arena, "%s%s", text, graph);
  OK(mf_text_parse(text, strlen(text), "test", &model, &err));
  OK(mf_infer_model(model, &err));
  OK(mf_plan_new(model, 0, &plan, &err));
}

static void plan_text(const char *graph) { plan_typed(graph, "float"); }

/* "expression region*3 >rows": schedulers, with the nodes of chains and the depth of bodies. */
static const char *outline(void) {
  const char *text = "";
  const mf_segment *segment;
  for (int i = 0; (segment = mf_plan_segment(plan, i)); i++) {
    text =
        mf_arena_printf(&arena, "%s%s%.*s%s", text, i ? " " : "", segment->depth, ">>>", segment->scheduler);
    if (segment->node_count > 1) text = mf_arena_printf(&arena, "%s*%d", text, segment->node_count);
  }
  return text;
}

static mf_sample sample(mf_sample_setting setting) {
  mf_sample made;
  OK(mf_sample_inputs(&arena, model, &(mf_sample_options){.setting = setting}, &made, &err));
  return made;
}

static mf_named_tensors run(mf_plan *which, mf_named_tensors inputs) {
  mf_named_tensors outputs;
  OK(mf_plan_run(which, inputs, &(mf_run_options){.parallel = mf_pool_parallel(pool)}, &outputs, &err));
  return outputs;
}

static const struct {
  const char *outline, *graph;
} graphs[] = {
    {"region*4",
     "g ($[a,b,19] x, $[19] c) => (y) { s = Sigmoid(x) m = Mul(x, s) t = Sub(m, c) y = Mul(t, m) }"},
    {"expression expression region*3", "g ($[a,9] x, $[9,70] w) => (y) { g = MatMul(x, w) s = Sigmoid(g) "
                                       "m = Mul(g, s) u = MatMul(x, w) y = Mul(m, u) }"},
    {"region*2", "g ($[a,b] x, $[b] c) => (y) { small = Tanh(c) y = Add(x, small) }"},
    {"region*2", "g ($[a] x) => (e, y) { e = Erf(x) y = Neg(e) unused = Exp(x) }"},
    {"region*5", "g ($[a,b] x, $[a,b] z, $ hi) => (y) { p = Less(x, z) n = Not(p) w = Where(n, x, z) c = "
                 "Clip(w, , hi) y = Cast<to = 1>(c) }"},
    {"region*4",
     "g ($[a,33] x, $[33] c) => (y) { p = com.microsoft.BiasGelu(x, c) q = com.microsoft.FastGelu(p, c) r = "
     "com.microsoft.QuickGelu(q) y = Gelu<approximate = \"tanh\">(r) }"},
    {"region*4",
     "g ($[a,b,6] x) => (y) <int64[2] s = {0, -1}> { t = Transpose<perm = [1,0,2]>(x) l, r = Split<axis = 2, "
     "num_outputs = 2>(t) f = Reshape(r, s) y = Abs(f) }"},
    {"expression", "g ($[k,a] x, $[n,k] w, $[n] c) => (y) { y = Gemm<transA = 1, transB = 1>(x, w, c) }"},
    {"expression", "g ($[a,k] x, $[k,n] w, $[a,1] c) => (y) { y = Gemm<alpha = 0.5, beta = 2.0>(x, w, c) }"},
    {"expression", "g ($[a,20,k] x, $[k,n] w) => (y) { y = MatMul(x, w) }"},
    {"expression", "g ($[20,k] x, $[k,n] w, $[n] c) => (y) { y = Gemm(x, w, c) }"},
    {"expression", "g ($[b,1,s,40] x, $[h,40,1] w) => (y) { y = MatMul(x, w) }"},
    {"expression", "g ($[40,s] x, $[1,40] w) => (y) { y = Gemm<transA = 1, transB = 1, alpha = 0.5>(x, w) }"},
    {"expression expression", "g ($[k] v, $[b,k,n] w, $[n] u) => (y) { h = MatMul(v, w) y = MatMul(h, u) }"},
    {"expression",
     "g ($[b,1,s,k] x, $[h,n,k] w) => (y) { y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.25>(x, w) }"},
    {"expression", "g ($[b,4,s,8] q, $[b,2,s,8] k, $[b,2,s,5] v, $[b,2,p,8] pk, $[b,2,p,5] pv) => (y, l, nk, "
                   "nv) { y, l, nk, nv = moonfuse.SDPA<scale = 0.3, causal = 1>(q, k, v, , pk, pv) }"},
    {"expression", "g ($[b,s,16] q, $[b,t,8] k, $[s,t] m) => (y) { y = Attention<q_num_heads = 4, "
                   "kv_num_heads = 2>(q, k, k, m) }"},
    {"expression",
     "g ($[b,s,16] q, $[b,t,16] k) => (y) { y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, k) }"},
    {"expression", "g ($[b,s,16] q, int32[b,s] m, $[48] c) => (y) { y = "
                   "com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1, mask_filter_value = "
                   "-3.0>(q, q, q, c, m) }"},
    {"expression", "g ($[1,s,32] q, $[1,s,16] k, $[1,2,p,8] pk, int32[1] last, int32 all, $[4] sinks) => (y, "
                   "nk, nv) { y, nk, nv = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = "
                   "2>(q, k, k, pk, pk, last, all, , , , , sinks) }"},
    {"expression", "g ($[b,s,6] x, $[6,24] w, $[24] c, $[1,2,s,s] m) => (y) { y = com.microsoft.Attention<"
                   "num_heads = 2, qkv_hidden_sizes = [4, 4, 16]>(x, w, c, , , m) }"},
    {"reference", "g ($[b,2,s,8] q) => (y, scores) { y, , , scores = Attention(q, q, q) }"},
    {"region*4",
     "g ($[a,12,3,5] x) => (y, z) { n = Neg(x) w = DepthToSpace<blocksize = 2, mode = \"CRD\">(n) "
     "y = SpaceToDepth<blocksize = 2>(w) z = DepthToSpace<blocksize = 2>(n) }"},
    {"region*6",
     "g ($[2,30,40] x) => (y) <int64[6] p = {0,2,1,0,0,0}, int64[2] s = {0,0}, int64[2] e = {30,40}, "
     "int64[2] s2 = {1,1}, int64[2] e2 = {31,41}, int64[2] a = {1,2}> { w = Pad(x, p) l = Slice(w, s, e, a) "
     "r = Slice(w, s2, e2, a) d = Sub(l, r) m = Mul(d, x) y = Softmax(m) }"},
    {"region*4",
     "g ($[9,20] x, $[9,30] z, $[50,9] u) => (y, s) { c = Concat<axis = 1>(x, z) t = Transpose(c) "
     "y = Mul(t, u) s = ReduceMax(y) }"},
    {"region*5",
     "g ($[a,70] x) => (y, z) <float cap = {30}> { t = Tanh(x) w = Cast<to = 1>(t) c = Mul(w, cap) "
     "y = Softmax(c) z = LogSoftmax(c) }"},
    {"region*2", "g ($[a,3,7] x, $[3,7] s, $[7] r) => (y) { n = LayerNormalization<axis = 1>(x, s, s) y = "
                 "RMSNormalization(n, r) }"},
    {"region", "g ($[a,7] x, $[a,1] s) => (y) { y = LayerNormalization(x, s) }"},
    {"region", "g ($[a,b,20] x, $[1,b,20] k, $[20] g, $[20] c, $[20] d) => (y, s) { y, , , s = "
               "com.microsoft.SkipLayerNormalization(x, k, g, c, d) }"},
    {"region", "g ($[a,20] x, $[a,20] k, $[20] g, $[20] c) => (y) { y = "
               "com.microsoft.SkipSimplifiedLayerNormalization(x, k, g, c) }"},
    {"region*3", "g ($[a,b,c] x) => (y) <int64[1] last = {2}> { s = Softmax(x) m = ReduceMean(s, "
                 "last) y = Softmax<axis = 0>(m) }"},
    {"region*2", "g ($[b,s,2,8] x, $[b,s,3] c, $[b,s,3] n) => (y) { t = Transpose<perm = [0,2,1,3]>(x) y = "
                 "RotaryEmbedding<rotary_embedding_dim = 6>(t, c, n) }"},
    {"region", "g ($[b,s,24] x, int64[b,s] p, $[9,4] c, $[9,4] n) => (y) { y = "
               "com.microsoft.RotaryEmbedding<interleaved = 1>(x, p, c, n) }"},
    {"region", "g ($[b,2,s,8] x, int64[1] p, $[40,4] c, $[40,4] n) => (y) { y = "
               "com.microsoft.RotaryEmbedding(x, p, c, n) }"},
    {"region control >region*2 >view",
     "g (bool c, $[a] x) => (y) { n = Neg(x) y = If(c) <then_branch = t () => (r) { e = Exp(n) r = Add(e, x) "
     "}, else_branch = f () => (s) { s = Identity(n) }> }"},
    {"control >region*2", "g (int64 n, $[a] x) => (y, all) { y, all = Loop(n, , x) <body = b (int64 i, "
                          "bool c, $[a] v) => (c, w, w) { t = Tanh(v) w = Add(t, x) }> }"},
    {"control >expression control",
     "g ($[a,2] x) => (y) <float[2,2] u = {1,2,3,4}, float[2,2] v = {0,1,1,0}> { h = local.F(x, u) y = "
     "local.F(h, v) } <domain: \"local\", opset_import: [\"\" : 23]> F (p, q) => (r) { r = MatMul(p, q) }"},
};

static void assert_like_reference(const char *graph) {
  mf_plan *reference;
  OK(mf_plan_new(model, MF_PLAN_REFERENCE, &reference, &err));
  for (mf_sample_setting setting = 0; setting < MF_SAMPLE_SETTINGS; setting++) {
    mf_named_tensors inputs = sample(setting).inputs, found = run(plan, inputs),
                     wanted = run(reference, inputs);
    for (int i = 0; i < wanted.count; i++) {
      const mf_tensor *a = &wanted.items[i].tensor, *b = &found.items[i].tensor;
      double step =
          4 * mf_type_epsilon(model->graph->inputs.items[model->graph->inputs.count - 1]->facts.type);
      mf_difference difference;
      assert_int_equal(a->type, b->type);
      if (!mf_compare(a, b, (mf_tolerance){1e-6, fmax(step, 1e-5)}, &difference))
        fail_msg("%s: %s", graph, mf_difference_text(&arena, a, b, &difference));
    }
  }
  mf_plan_free(reference);
}

static void test_schedulers_compute_what_the_reference_does(void **state) {
  (void)state;
  for (int i = 0; i < MF_COUNT(graphs); i++)
    for (int half = 0; half <= !strstr(graphs[i].graph, "float"); half++) {
      plan_typed(graphs[i].graph, half ? "float16" : "float");
      if (strcmp(outline(), graphs[i].outline) != 0) fail_msg("%s: %s", graphs[i].graph, outline());
      assert_like_reference(graphs[i].graph);
    }
}

/* Fills in the elements of each weight `$[...] name = {#count}`. The text gives a float16 as its bits. */
static const char *with_weights(const char *graph, bool is_half) {
  char *text = NULL, *rest;
  size_t size;
  FILE *to = open_memstream(&text, &size);
  unsigned state = 1;
  for (const char *mark; (mark = strchr(graph, '#')); graph = rest) {
    (void)fprintf(to, "%.*s", (int)(mark - graph), graph);
    for (long left = strtol(mark + 1, &rest, 10); left > 0; left--) {
      const unsigned bits = (state = state * 1103515245 + 12345) >> 16;
      const double number = is_half ? 0x2000 + bits % 0x1000 + (bits & 0x8000) : ((int)bits - 0x8000) / 4e5;
      (void)fprintf(to, "%g%s", number, left > 1 ? "," : "");
    }
  }
  (void)fprintf(to, "%s", graph);
  (void)fclose(to);
  const char *copy = mf_arena_string(&arena, text);
  free(text);
  return copy;
}

static void test_products_take_the_regions_around_them(void **state) {
  (void)state;
  static const struct {
    const char *outline, *graph;
  } cases[] = {
      {"linear*4", "g ($[2,205,24] x, $[2,205,300] skip) => (y) <$[24,300] w = {#7200}, $[300] c = {#300}> { "
                   "p = MatMul(x, w) b = Add(p, c) t = Tanh(b) y = Add(t, skip) }"},
      {"linear*6", "g ($[a,24] x) => (y) <$[24,150] w = {#3600}, $[24,150] v = {#3600}> { n = Neg(x) "
                   "g = MatMul(n, w) s = Sigmoid(g) m = Mul(g, s) u = MatMul(n, v) y = Mul(m, u) }"},
      {"linear*4", "g ($[3,131,96] x, $[3,131,96] skip, $[3,1,40] gate) => (y, s) <$[96] c = {#96}, $[96,40] "
                   "w = {#3840}> { "
                   "s = Add(x, skip) n = RMSNormalization(s, c) p = MatMul(n, w) y = Mul(p, gate) }"},
      {"linear*4", "g ($[3,131,96] x, $[3,1,96] shift) => (y) <$[96] c = {#96}, $[96,40] w = {#3840}> { "
                   "n = LayerNormalization(x, c) s = Add(n, shift) p = MatMul(s, w) y = Abs(p) }"},
      /* The rows of this left operand depend on each other. */
      {"linear*2",
       "g ($[400,96] x) => (y) <$[96,40] w = {#3840}> { s = Softmax<axis = 0>(x) y = MatMul(s, w) }"},
      {"linear*3",
       "g ($[96,400] x) => (y) <$[96,40] w = {#3840}> { t = Transpose(x) s = Tanh(t) y = MatMul(s, w) }"},
      /* Each product has its own region, and one is wanted as it is. */
      {"linear*4", "g ($[70,24] x) => (q, a, b) <$[24,16] w = {#384}, $[24,200] v = {#4800}> { "
                   "q = MatMul(x, w) k = MatMul(x, v) a = Neg(q) b = Exp(k) }"},
      /* The region repeats the product, so a tile of one is no tile of the other. */
      {"linear*2",
       "g ($[70,24] x, $[2,1,16] z) => (y) <$[24,16] w = {#384}> { p = MatMul(x, w) y = Mul(p, z) }"},
      {"linear*4", "g ($[70,24] x, $[2,1] z) => (y) <$[24,16] w = {#384}, int64[3] s = {70,2,8}> { "
                   "p = MatMul(x, w) r = Reshape(p, s) m = Mul(r, z) y = Neg(m) }"},
      /* A float32 cannot hold this integer, which the program finds only while the product runs. */
      {"linear*4", "g ($[70,24] x) => (y) <$[24,16] w = {#384}, int64 k = {16777215}> { "
                   "p = MatMul(x, w) e = Exp(p) i = Cast<to = 7>(e) y = Add(i, k) }"},
  };
  for (int i = 0; i < MF_COUNT(cases); i++)
    for (int half = 0; half <= !strstr(cases[i].graph, "Cast"); half++) {
      plan_typed(with_weights(cases[i].graph, half), half ? "float16" : "float");
      if (strcmp(outline(), cases[i].outline) != 0) fail_msg("%s: %s", cases[i].graph, outline());
      assert_like_reference(cases[i].graph);
    }
}

static void test_float64_goes_to_the_reference_with_reasons(void **state) {
  (void)state;
  plan_typed("g ($[a,a] x) => (y) { h = MatMul(x, x) y = Relu(h) }", "double");
  assert_string_equal(outline(), "reference reference");
  assert_string_equal(mf_plan_segment(plan, 0)->refusals[0].scheduler, "expression");
  assert_string_equal(mf_plan_segment(plan, 0)->refusals[0].reason, MF_NO_KERNEL_FOR_TYPE);
}

static void test_a_chain_rounds_after_each_node(void **state) {
  (void)state;
  plan_typed("g ($[2] x) => (y) { square = Mul(x, x) y = Div(square, x) }", "float16");
  mf_named_tensors inputs = sample(MF_SAMPLE_ONES).inputs;
  mf_tensor_set_float(&inputs.items->tensor, 0, 300);
  mf_tensor_set_float(&inputs.items->tensor, 1, 1e-4);
  const mf_tensor *y = &run(plan, inputs).items->tensor;
  assert_true(isinf(mf_tensor_float(y, 0)) && mf_tensor_float(y, 1) == 0);
}

static int buffer_count(void) {
  int count = 0;
  for (const mf_buffer *buffer = plan->buffers.all; buffer; buffer = buffer->next) count++;
  return count;
}

static void test_a_deep_graph_needs_few_buffers(void **state) {
  (void)state;
  const char *body = "";
  for (int i = 0; i < 100; i++)
    body = mf_arena_printf(&arena, "%s t%d = MatMul(x%d, x0) x%d = Softmax(t%d)", body, i, i, i + 1, i);
  plan_text(mf_arena_printf(&arena, "g (float[a,a] x0) => (x100) { %s }", body));
  for (int i = 0; i < 5; i++) run(plan, sample(MF_SAMPLE_DISTINCT).inputs);
  assert_in_range(buffer_count(), 2, 5); /* two tensors, the last output, and each kernel's scratch */
}

static void test_outputs_can_be_the_next_inputs(void **state) {
  (void)state;
  plan_text("g (float[n] x) => (y, x) <float[1] one = {1}> { s = Add(x, one) y = Concat<axis = 0>(s, one) }");
  mf_named_tensor input = {"x", mf_tensor_over(NULL, MF_FLOAT32, 1, (int64_t[]){0})};
  for (int turn = 1; turn <= 2000; turn++) {
    mf_named_tensors outputs = run(plan, (mf_named_tensors){&input, 1});
    assert_ptr_not_equal(outputs.items[1].tensor.data, input.tensor.data);
    input.tensor = outputs.items[0].tensor;
    assert_true(input.tensor.shape[0] == turn && mf_tensor_float(&input.tensor, 0) == turn);
  }
  assert_in_range(buffer_count(), 2, 8); /* those that the cache outgrew are gone */
}

static mf_status cancel_at_once(void *context, const mf_value *value, const mf_tensor *tensor,
                                mf_error *error) {
  (void)error;
  assert_string_equal(value->name, "s");
  assert_int_equal(tensor->rank, 2);
  *(atomic_bool *)context = true;
  return MF_OK;
}

static void test_a_plan_outlives_a_cancelled_or_failed_run(void **state) {
  (void)state;
  plan_text("g (float[a,b] x, float[c] z) => (y) { s = Hardmax(x) n = Neg(s) y = Add(n, z) }");
  atomic_bool cancel = false;
  mf_named_tensors inputs = sample(MF_SAMPLE_DISTINCT).inputs, outputs;
  mf_run_options options = {.cancel = &cancel, .observe = cancel_at_once, .context = &cancel};
  assert_int_equal(mf_plan_run(plan, inputs, &options, &outputs, &err), MF_ECANCELLED);
  mf_named_tensor misfit[] = {inputs.items[0], {"z", mf_tensor_slice(&inputs.items[1].tensor, 0, 0, 2)}};
  assert_int_equal(mf_plan_run(plan, (mf_named_tensors){misfit, 2}, NULL, &outputs, &err), MF_EINVAL);
  assert_non_null(strstr(err.message, "Add"));
  for (const mf_buffer *buffer = plan->buffers.all; buffer; buffer = buffer->next)
    assert_int_equal(buffer->holders, 0);
  assert_int_equal(run(plan, inputs).count, 1);
}

static void test_samples_follow_the_graph_and_not_the_names(void **state) {
  (void)state;
  plan_text("g (int64[u,v] a, int64[u,w] b, float[u,x,2] c) => (joined, kept)"
            "<float[4,2] table = {1,2,3,4,5,6,7,8}, int64 two = {2}> {"
            "  shifted = Add(a, two) rows = Gather(table, shifted) joined = Concat<axis = 1>(c, rows) kept = "
            "Cast<to = 9>(b) }");
  assert_string_equal(sample(MF_SAMPLE_EMPTY).sizes, "u=3 v=5 w=5 x=0");
  assert_string_equal(sample(MF_SAMPLE_STEP).sizes, "u=3 v=1 w=8 x=7");
  assert_string_equal(sample(MF_SAMPLE_ONES).sizes, "u=1 v=1 w=2 x=1");
  mf_named_tensors inputs = sample(MF_SAMPLE_DISTINCT).inputs;
  int64_t sum = 0;
  for (int i = 0; i < 15; i++) {
    assert_in_range(mf_tensor_int(&inputs.items[0].tensor, i), 0, 1);
    sum += mf_tensor_int(&inputs.items[0].tensor, i);
  }
  assert_in_range(sum, 1, 14);
  char mask[37] = "";
  for (int i = 0; i < 36; i++) mask[i] = (char)('0' + mf_tensor_int(&inputs.items[1].tensor, i));
  assert_string_equal(mask, "111111111111"
                            "000011111111"
                            "111111110000");
}

static void test_compare_matches_nan_for_nan(void **state) {
  (void)state;
  float was[] = {NAN, INFINITY, 100, 1}, now[] = {NAN, INFINITY, 100, 1.5F};
  mf_tensor a = mf_tensor_over(was, MF_FLOAT32, 2, (int64_t[]){2, 2}),
            b = mf_tensor_over(now, MF_FLOAT32, 2, a.shape);
  mf_difference difference;
  assert_true(mf_compare(&a, &b, (mf_tolerance){0, 0.01}, &difference));
  assert_false(mf_compare(&a, &b, (mf_tolerance){0.1, 0}, &difference));
  assert_string_equal(
      mf_difference_text(&arena, &a, &b, &difference),
      "1 of 4 elements differ, first at [1,1]: 1 became 1.5 (largest error 0.5, allowed 0.1)");
  now[0] = 0;
  now[1] = -INFINITY;
  assert_false(mf_compare(&a, &b, (mf_tolerance){INFINITY, 0}, &difference));
  assert_int_equal(difference.count, 2);
  a = mf_tensor_over(&(int64_t){INT64_MAX}, MF_INT64, 0, NULL);
  b = mf_tensor_over(&(int64_t){INT64_MAX - 1}, MF_INT64, 0, NULL);
  assert_false(mf_compare(&a, &b, (mf_tolerance){1, 1}, &difference));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_schedulers_compute_what_the_reference_does),
                                     cmocka_unit_test(test_products_take_the_regions_around_them),
                                     cmocka_unit_test(test_float64_goes_to_the_reference_with_reasons),
                                     cmocka_unit_test(test_a_chain_rounds_after_each_node),
                                     cmocka_unit_test(test_a_deep_graph_needs_few_buffers),
                                     cmocka_unit_test(test_outputs_can_be_the_next_inputs),
                                     cmocka_unit_test(test_a_plan_outlives_a_cancelled_or_failed_run),
                                     cmocka_unit_test(test_samples_follow_the_graph_and_not_the_names),
                                     cmocka_unit_test(test_compare_matches_nan_for_nan)};
  int failed = mf_pool_new(2, &pool, &err) != MF_OK || cmocka_run_group_tests(tests, NULL, drop_plan);
  mf_pool_free(pool);
  mf_arena_free(&arena);
  return failed;
}
