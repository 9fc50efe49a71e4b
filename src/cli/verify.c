/* moonfuse verify: runs two models on the same inputs, and says where they part. */
#include "cli/inputs.h"
#include "cli/output.h"
#include "cli/running.h"
#include "exec/compare.h"

#include <float.h>
#include <string.h>

typedef struct {
  cli_call *call;
  mf_model *models[2];
  mf_pool *pool;
  mf_comparison *comparison;
} verification;

static void report(cli_call *call, const char *inputs, const mf_parting *parting) {
  if (!parting->output) {
    cli_print(stdout, CLI_GOOD, "agree ");
    cli_print(stdout, CLI_PLAIN, "  %s (largest relative error %.2g", inputs, parting->largest_error);
    if (parting->rounding_error > 0)
      cli_print(stdout, CLI_WARNING, " in float64, but %.2g with rounding", parting->rounding_error);
    puts(")");
    return;
  }
  call->failed = true;
  cli_print(stdout, CLI_BAD, "differ");
  cli_print(stdout, CLI_PLAIN, "  %s\n  output \"%s\": %s\n", inputs, parting->output, parting->output_text);
  if (strcmp(parting->value, parting->output) != 0)
    cli_print(stdout, CLI_PLAIN, "  they part at \"%s\": %s\n", parting->value, parting->value_text);
}

static mf_status compare_on(verification *work, mf_named_tensors inputs, const char *label, mf_error *err) {
  mf_parting parting;
  mf_run_options options = {.parallel = mf_pool_parallel(work->pool)};
  if (mf_comparison_run(work->comparison, inputs, &options, &parting, err) != MF_OK)
    return mf_error_prefix(err, "%s, on %s", work->call->operands.items[0], label);
  report(work->call, label, &parting);
  return MF_OK;
}

/* A graph does not tell all that its inputs must be, so the first model may refuse some settings. */
static mf_status compare_on_samples(verification *work, mf_sample_options options, mf_error *err) {
  mf_arena arena = {0};
  mf_error refusal = {0};
  mf_status status = MF_OK;
  bool compared = false;
  for (; options.setting < MF_SAMPLE_SETTINGS && status == MF_OK && !work->call->failed; options.setting++) {
    mf_sample sample;
    mf_arena_reset(&arena);
    status = mf_sample_inputs(&arena, work->models[0], &options, &sample, err);
    if (status != MF_OK) break;
    status = compare_on(work, sample.inputs, *sample.sizes ? sample.sizes : "made-up inputs", err);
    compared |= status == MF_OK;
    if (status != MF_EINVAL) continue;
    cli_print(stdout, CLI_WARNING, "skipped");
    cli_print(stdout, CLI_PLAIN, " %s\n", err->message);
    if (!refusal.status) refusal = *err;
    status = MF_OK;
  }
  mf_arena_free(&arena);
  if (status != MF_OK || compared) return status;
  return mf_fail(err, MF_EINVAL, "no made-up inputs suit the model, so give --size or --feed: %s",
                 refusal.message);
}

static mf_status verify(verification *work, mf_error *err) {
  cli_call *call = work->call;
  mf_sample_options options;
  mf_named_tensors feed;
  MF_TRY(cli_sample_options(call, &options, err));
  MF_TRY(cli_pool(call, &work->pool, err));
  for (int i = 0; i < 2; i++) MF_TRY(cli_load_model(call->operands.items[i], &work->models[i], err));
  MF_TRY(cli_feed(call, work->models[0], &feed, err));
  mf_tolerance tolerance = mf_model_tolerance(work->models[0]);
  MF_TRY(cli_number(call, "atol", 0, DBL_MAX, &tolerance.absolute, err));
  MF_TRY(cli_number(call, "rtol", 0, DBL_MAX, &tolerance.relative, err));
  bool given = cli_has(call, "atol") || cli_has(call, "rtol");
  MF_TRY(
      mf_comparison_new(work->models[0], work->models[1], given ? &tolerance : NULL, &work->comparison, err));
  return cli_has(call, "feed") ? compare_on(work, feed, cli_value(call, "feed", NULL), err)
                               : compare_on_samples(work, options, err);
}

static mf_status run(cli_call *call, mf_error *err) {
  verification work = {.call = call};
  mf_status status = verify(&work, err);
  mf_comparison_free(work.comparison);
  mf_pool_free(work.pool);
  for (int i = 0; i < 2; i++) mf_model_free(work.models[i]);
  return status;
}

const cli_command cli_verify = {
    .name = "verify",
    .summary = "check that two models give the same outputs",
    .operands = "A B",
    .min_operands = 2,
    .max_operands = 2,
    .description =
        "Runs both models on the same inputs, which it makes up at several sizes unless they are given.\n"
        "Where they differ, it names the first value at which they part, and exits with status 1.",
    .example = "moonfuse verify model.onnx fused.onnx",
    .flags = (const cli_flag[]){CLI_FLAGS_INPUTS,
                                {.name = "rtol",
                                 .argument = "R",
                                 .help = "allowed error, as a share of a tensor's largest element"},
                                {.name = "atol", .argument = "A", .help = "allowed error on top of that"},
                                CLI_FLAG_THREADS,
                                {0}},
    .run = run};
