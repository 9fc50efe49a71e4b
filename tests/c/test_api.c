/* Engines, rewrites and sessions, as a host sees them. */
#include "hosting.h"

#include <jansson.h>
#include <pthread.h>
#include <unistd.h>

static const mf_model_source norm = {.path = NORM_MODEL};

static mf_status start_with(const char *rules, mf_engine_options options, mf_engine **out, mf_error *err) {
  options.rules = &(mf_rule_source){"host.lua", rules};
  options.rule_count = 1;
  options.no_builtin = true;
  return mf_engine_new(&options, out, err);
}

static mf_engine *engine_with(const char *rules, mf_engine_options options) {
  mf_engine *engine = NULL;
  mf_error err;
  SUCCEEDS(start_with(rules, options, &engine, &err));
  return engine;
}

static int times_applied(mf_engine *engine, const mf_model_source *source, const char *rule) {
  mf_result *result = NULL;
  mf_error err;
  SUCCEEDS(mf_engine_rewrite(engine, source, NULL, &result, &err));
  int applied = counts_of(result, rule).applied;
  mf_result_free(result);
  return applied;
}

static void fuses_attention_with_no_options(void **state) {
  (void)state;
  mf_engine *engine = NULL;
  mf_result *result = NULL;
  mf_error err;
  SUCCEEDS(mf_engine_new(NULL, &engine, &err));
  SUCCEEDS(
      mf_engine_rewrite(engine, &(mf_model_source){.path = "examples/demo.onnxtxt"}, NULL, &result, &err));
  mf_engine_free(engine);
  assert_int_equal(result->nodes_before, 33);
  assert_int_equal(counts_of(result, "sdpa_via_mha").applied, 1);
  assert_null(memmem(result->bytes, result->size, "\x22\x07Softmax", 9)); /* as a node's op_type */
  assert_non_null(memmem(result->bytes, result->size, "com.microsoft", 13));
  mf_result_free(result);
}

static void reports_counts_and_counterexamples(void **state) {
  (void)state;
  mf_engine *engine = engine_with(POW_RULE WRONG_RULE, (mf_engine_options){0});
  mf_result *result = NULL;
  mf_error err;
  SUCCEEDS(mf_engine_rewrite(engine, &norm, NULL, &result, &err));
  mf_rule_counts wrong = counts_of(result, "wrong");
  assert_int_equal(counts_of(result, "pow").applied, 1);
  assert_true(wrong.applied == 0 && wrong.rejected == 1 && wrong.line == 2);
  assert_string_equal(wrong.file, "host.lua");

  json_t *report = json_loads(result->json, 0, NULL);
  const char *counterexample = "";
  assert_int_equal(
      json_unpack(report, "{s{s{s[{ss}]}}}", "rules", "wrong", "rejections", "text", &counterexample), 0);
  assert_true(*counterexample);
  json_decref(report);
  mf_result_free(result);

  SUCCEEDS(mf_engine_rewrite(engine, &norm, &(mf_rewrite_options){.no_check = true}, &result, &err));
  assert_int_equal(counts_of(result, "wrong").applied, 1);
  mf_result_free(result);
  mf_engine_free(engine);
}

static void goes_between_files_and_memory(void **state) {
  mf_engine *engine = engine_with(POW_RULE, (mf_engine_options){0});
  mf_result *in_memory = NULL, *on_disk = NULL;
  mf_error err;
  SUCCEEDS(mf_engine_rewrite(engine, &norm, NULL, &in_memory, &err));
  SUCCEEDS(mf_engine_reload(engine, &(mf_rule_source){"host.lua", RECIPROCAL_RULE}, 1, &err));
  mf_model_source bytes = {.bytes = in_memory->bytes, .size = in_memory->size};
  SUCCEEDS(mf_engine_rewrite(engine, &bytes, &(mf_rewrite_options){.output = *state}, &on_disk, &err));
  assert_null(on_disk->bytes);
  assert_int_equal(on_disk->nodes_after, 7);

  SUCCEEDS(mf_engine_reload(
      engine, &(mf_rule_source){"host.lua", "function rule.mul(x) return x ^ 2, x * x end"}, 1, &err));
  assert_int_equal(times_applied(engine, &(mf_model_source){.path = *state}, "mul"), 1);
  mf_result_free(in_memory);
  mf_result_free(on_disk);
  mf_engine_free(engine);
}

static void keeps_the_last_good_rules(void **state) {
  mf_rule_source file = {.path = *state};
  mf_engine *engine = engine_with("", (mf_engine_options){0});
  mf_error err;
  FAILS(mf_engine_reload(engine, &file, 1, &err), MF_EIO, "file.lua");
  put_text(file.path, POW_RULE);
  SUCCEEDS(mf_engine_reload(engine, &file, 1, &err));
  put_text(file.path, RECIPROCAL_RULE "function (");
  FAILS(mf_engine_reload(engine, &file, 1, &err), MF_ERULE, "file.lua:2:");
  assert_int_equal(times_applied(engine, &norm, "pow"), 1);
  assert_int_equal(times_applied(engine, &norm, "reciprocal"), 0);
  put_text(file.path, RECIPROCAL_RULE);
  SUCCEEDS(mf_engine_reload(engine, &file, 1, &err));
  assert_int_equal(times_applied(engine, &norm, "pow"), 0);
  assert_int_equal(times_applied(engine, &norm, "reciprocal"), 1);
  mf_engine_free(engine);
}

static void refuses_bad_arguments(void **state) {
  mf_engine *engine = NULL;
  mf_result *result = NULL;
  mf_error err;
  FAILS(start_with("", (mf_engine_options){.threads = -1}, &engine, &err), MF_EINVAL, "threads");
  FAILS(mf_engine_new(&(mf_engine_options){.rule_count = 1}, &engine, &err), MF_EINVAL, "rule_count");
  assert_null(engine);
  engine = engine_with(POW_RULE, (mf_engine_options){0});
  FAILS(mf_engine_reload(engine, &(mf_rule_source){.text = ""}, 1, &err), MF_EINVAL, "needs a path");
  mf_rewrite_options to_file = {.output = *state};
  FAILS(mf_engine_rewrite(engine, &(mf_model_source){0}, &to_file, &result, &err), MF_EINVAL,
        "a path or bytes");
  FAILS(
      mf_engine_rewrite(engine, &(mf_model_source){.bytes = "no model", .size = 8}, &to_file, &result, &err),
      MF_EMODEL, "");
  to_file.target = "gpu";
  FAILS(mf_engine_rewrite(engine, &norm, &to_file, &result, &err), MF_EINVAL, "gpu");
  assert_null(result);
  assert_int_not_equal(access(*state, F_OK), 0);
  mf_engine_free(engine);
}

static void applies_the_hosts_limits(void **state) {
  (void)state;
  const char *hoard = "local hoard = {} for i = 1, 24 do hoard[i] = string.rep('x', 1 << 20) .. i end";
  mf_engine *engine = NULL;
  mf_error err;
  FAILS(start_with(hoard, (mf_engine_options){.lua_memory = 8 << 20}, &engine, &err), MF_ELIMIT, "memory");
  mf_engine_free(engine_with(hoard, (mf_engine_options){.lua_memory = 64 << 20}));
  FAILS(start_with("while true do end", (mf_engine_options){.lua_seconds = 0.5}, &engine, &err), MF_ELIMIT,
        "0.5");
}

/* ---- In the middle of a rewrite ---- */

/* Its condition prints, which hands control to the host's log while the rewrite is under way. */
#define PRINTING_RULE(then)                                                                                  \
  "function rule.pow(x) need(function() print('matched', 1) " then                                           \
  " return true end, '') return x * x, x ^ 2 end\n"

static void cancel_on_log(void *cancel, const char *line) {
  assert_string_equal(line, "matched\t1");
  mf_cancel_request(cancel);
}

static void cancels_a_rule_that_never_ends(void **state) {
  mf_cancel *cancel = NULL;
  mf_result *result = NULL;
  mf_error err;
  SUCCEEDS(mf_cancel_new(&cancel, &err));
  mf_engine *engine =
      engine_with(PRINTING_RULE("while true do end"),
                  (mf_engine_options){.log = cancel_on_log, .log_context = cancel, .lua_seconds = 20});
  FAILS(mf_engine_rewrite(engine, &norm, &(mf_rewrite_options){.output = *state, .cancel = cancel}, &result,
                          &err),
        MF_ECANCELLED, "cancelled");
  assert_int_not_equal(access(*state, F_OK), 0);
  mf_engine_free(engine);
  mf_cancel_free(cancel);
}

static void serves_again_after_a_cancel(void **state) {
  (void)state;
  mf_cancel *cancel = NULL;
  mf_result *result = NULL;
  mf_error err;
  SUCCEEDS(mf_cancel_new(&cancel, &err));
  mf_engine *engine =
      engine_with(PRINTING_RULE(""), (mf_engine_options){.log = cancel_on_log, .log_context = cancel});
  FAILS(mf_engine_rewrite(engine, &norm, &(mf_rewrite_options){.cancel = cancel}, &result, &err),
        MF_ECANCELLED, "cancelled");
  assert_int_equal(times_applied(engine, &norm, "pow"), 1);
  mf_engine_free(engine);
  mf_cancel_free(cancel);
}

static void *reload_with_nothing(void *engine) {
  mf_error err;
  return mf_engine_reload(engine, NULL, 0, &err) == MF_OK ? engine : NULL;
}

static void await_a_reload(void *context, const char *line) {
  (void)line;
  mf_engine *engine = *(mf_engine **)context;
  pthread_t reloader;
  void *reloaded = NULL;
  assert_int_equal(pthread_create(&reloader, NULL, reload_with_nothing, engine), 0);
  pthread_join(reloader, &reloaded);
  assert_non_null(reloaded);
}

static void ends_a_rewrite_with_the_rules_that_it_began_with(void **state) {
  (void)state;
  mf_engine *engine = NULL;
  engine = engine_with(PRINTING_RULE("") RECIPROCAL_RULE,
                       (mf_engine_options){.log = await_a_reload, .log_context = &engine});
  assert_int_equal(times_applied(engine, &norm, "reciprocal"), 1);
  assert_int_equal(times_applied(engine, &norm, "reciprocal"), 0);
  mf_engine_free(engine);
}

/* ---- Sessions ---- */

static void runs_a_graph(void **state) {
  (void)state;
  mf_engine *engine = engine_with("", (mf_engine_options){.threads = 2});
  mf_session *session = NULL;
  mf_cancel *cancel = NULL;
  mf_error err;
  SUCCEEDS(mf_session_new(engine, &norm, &session, &err));
  SUCCEEDS(mf_cancel_new(&cancel, &err));
  float x[] = {1, 7}, weight[] = {10, -1};
  mf_named_tensor inputs[] = {{"weight", mf_tensor_over(weight, MF_FLOAT32, 1, (int64_t[]){2})},
                              {"x", mf_tensor_over(x, MF_FLOAT32, 2, (int64_t[]){1, 2})}};
  mf_named_tensors outputs;
  SUCCEEDS(mf_session_run(session, (mf_named_tensors){inputs, 2}, cancel, &outputs, &err));
  assert_int_equal(outputs.count, 1);
  assert_string_equal(outputs.items[0].name, "y");
  const float *y = outputs.items[0].tensor.data;
  assert_float_equal(y[0], 2, 1e-5);
  assert_float_equal(y[1], -1.4, 1e-5);

  FAILS(mf_session_run(session, (mf_named_tensors){inputs, 1}, NULL, &outputs, &err), MF_EINVAL, "x");
  mf_cancel_request(cancel);
  FAILS(mf_session_run(session, (mf_named_tensors){inputs, 2}, cancel, &outputs, &err), MF_ECANCELLED, "");
  mf_cancel_free(cancel);
  mf_session_free(session);
  mf_engine_free(engine);
}

#define WITH_PATH(test) cmocka_unit_test_setup_teardown(test, make_scratch_path, remove_scratch_path)

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(fuses_attention_with_no_options),
                                     cmocka_unit_test(reports_counts_and_counterexamples),
                                     WITH_PATH(goes_between_files_and_memory),
                                     WITH_PATH(keeps_the_last_good_rules),
                                     WITH_PATH(refuses_bad_arguments),
                                     cmocka_unit_test(applies_the_hosts_limits),
                                     WITH_PATH(cancels_a_rule_that_never_ends),
                                     cmocka_unit_test(serves_again_after_a_cancel),
                                     cmocka_unit_test(ends_a_rewrite_with_the_rules_that_it_began_with),
                                     cmocka_unit_test(runs_a_graph)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
