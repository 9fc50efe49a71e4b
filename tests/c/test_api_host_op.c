/* A host's own ops: their signatures, and their kernels under the checker and the executor. */
#include "hosting.h"

#include <math.h>

#define ROOT_RULE(attributes)                                                                                \
  "function rule.root(x) return Sqrt(x), domain('com.acme').Op(x" attributes ") end"

/* factor * x ^ (1 / degree), or the failure that `context` holds. */
static mf_status root(const mf_host_call *call, mf_error *err) {
  if (call->context) {
    snprintf(err->message, sizeof err->message, "%s", (const char *)call->context);
    return MF_EIO;
  }
  assert_int_equal(call->inputs[0].type, MF_FLOAT32);
  const float *x = call->inputs[0].data;
  float *y = call->outputs[0].data;
  for (int64_t i = 0; i < mf_tensor_count(&call->inputs[0]); i++)
    y[i] = (float)(call->attributes[1] * pow(x[i], 1 / call->attributes[0]));
  return MF_OK;
}

static mf_host_op root_op(const char *signature) {
  static const mf_host_attribute attributes[] = {{"degree", true, 2}, {"factor", false, 1}};
  return (mf_host_op){"com.acme", "Op", signature, attributes, 2, root, NULL};
}

static mf_status start(mf_host_op op, const char *rules, mf_engine **out, mf_error *err) {
  mf_engine_options options = {.rules = &(mf_rule_source){"host.lua", rules},
                               .rule_count = 1,
                               .no_builtin = true,
                               .ops = &op,
                               .op_count = 1};
  return mf_engine_new(&options, out, err);
}

static mf_rule_counts outcome(mf_host_op op, const char *rules) {
  mf_engine *engine = NULL;
  mf_result *result = NULL;
  mf_error err;
  SUCCEEDS(start(op, rules, &engine, &err));
  SUCCEEDS(mf_engine_rewrite(engine, &(mf_model_source){.path = NORM_MODEL}, NULL, &result, &err));
  mf_rule_counts counts = counts_of(result, "root");
  mf_result_free(result);
  mf_engine_free(engine);
  return counts;
}

static void the_checker_judges_the_kernel(void **state) {
  (void)state;
  assert_int_equal(outcome(root_op("[...] -> [...]"), ROOT_RULE("")).applied, 1);
  assert_int_equal(outcome(root_op("float32[rows 1] -> float32[rows 1]"), ROOT_RULE("")).applied, 1);
  mf_rule_counts cube = outcome(root_op("[...] -> [...]"), ROOT_RULE(", {degree = 3}"));
  assert_true(cube.applied == 0 && cube.rejected == 1);
  mf_rule_counts scaled = outcome(root_op("[...] -> [...]"), ROOT_RULE(", {factor = 1.01}"));
  assert_true(scaled.applied == 0 && scaled.rejected == 1);
}

static void the_kernel_sees_only_what_fits_its_signature(void **state) {
  (void)state;
  assert_int_equal(outcome(root_op("float16[...] -> float16[...]"), ROOT_RULE("")).applied, 0);
  assert_int_equal(outcome(root_op("[a b c] -> [a b c]"), ROOT_RULE("")).applied, 0);
  assert_int_equal(outcome(root_op("[rows 2] -> [rows 2]"), ROOT_RULE("")).applied, 0);
}

static void rules_are_held_to_its_attributes(void **state) {
  (void)state;
  mf_engine *engine = NULL;
  mf_error err;
  FAILS(start(root_op("[...] -> [...]"), ROOT_RULE(", {degre = 3}"), &engine, &err), MF_ERULE, "degre");
}

static void a_session_passes_on_the_kernels_failure(void **state) {
  (void)state;
  mf_host_op op = root_op("[...] -> [...]");
  op.context = "the device is gone";
  mf_engine *engine = NULL;
  mf_result *result = NULL;
  mf_session *session = NULL;
  mf_error err;
  SUCCEEDS(start(op, ROOT_RULE(""), &engine, &err));
  SUCCEEDS(mf_engine_rewrite(engine, &(mf_model_source){.path = NORM_MODEL},
                             &(mf_rewrite_options){.no_check = true}, &result, &err));
  SUCCEEDS(mf_session_new(engine, &(mf_model_source){.bytes = result->bytes, .size = result->size}, &session,
                          &err));
  float one = 1;
  mf_named_tensor inputs[] = {{"x", mf_tensor_over(&one, MF_FLOAT32, 2, (int64_t[]){1, 1})},
                              {"weight", mf_tensor_over(&one, MF_FLOAT32, 1, (int64_t[]){1})}};
  mf_named_tensors outputs;
  FAILS(mf_session_run(session, (mf_named_tensors){inputs, 2}, NULL, &outputs, &err), MF_EIO,
        "the device is gone");
  mf_session_free(session);
  mf_result_free(result);
  mf_engine_free(engine);
}

static void refuses_bad_definitions(void **state) {
  (void)state;
  static const char *const signatures[][2] = {
      {"", "expected \"[\" at the end"},
      {"[a]", "expected \",\" or \"->\""},
      {"[a -> [a]", "expected an axis or \"]\" at \"-> [a]\""},
      {"[a ...] -> [a]", "expected an axis"},
      {"[a] -> [a] [a]", "expected \",\""},
      {"[a] -> [b]", "the axis b, but no input"},
      {"[a] -> [... a]", "\"...\", but no input"},
      {"int64[a] -> [a]", "an output has no type"},
      {"real[a] -> [a]", "real is no numeric type"},
      {"[2x] -> []", "2x is no size"},
      {"[99999999999999999999] -> []", "is no size"},
      {"[a a a a a a a a a a a a a] -> []", "more than 12 axes"},
      {"[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[],[] -> []", "more than 16 inputs"}};
  mf_engine *engine = NULL;
  mf_error err;
  for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++)
    FAILS(start(root_op(signatures[i][0]), "", &engine, &err), MF_EINVAL, signatures[i][1]);

  mf_host_op op = root_op("[] -> []"), twice[] = {op, op};
  FAILS(mf_engine_new(&(mf_engine_options){.ops = twice, .op_count = 2}, &engine, &err), MF_EINVAL,
        "host op Op: com.acme has that op already");
  op.domain = "";
  FAILS(start(op, "", &engine, &err), MF_EINVAL, "a domain of the host's own");
  op.kernel = NULL;
  FAILS(start(op, "", &engine, &err), MF_EINVAL, "a kernel");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_checker_judges_the_kernel),
                                     cmocka_unit_test(the_kernel_sees_only_what_fits_its_signature),
                                     cmocka_unit_test(rules_are_held_to_its_attributes),
                                     cmocka_unit_test(a_session_passes_on_the_kernels_failure),
                                     cmocka_unit_test(refuses_bad_definitions)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
