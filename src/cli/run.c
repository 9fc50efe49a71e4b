/* moonfuse run: computes a model's outputs, or shows how it would. */
#include "cli/inputs.h"
#include "cli/npz.h"
#include "cli/output.h"
#include "cli/running.h"

static void print_plan(const mf_plan *plan) {
  const mf_segment *segment;
  for (int index = 0; (segment = mf_plan_segment(plan, index)); index++) {
    int indent = 2 * segment->depth;
    cli_print(stdout, CLI_BOLD, "%4d %*s%-10s", index, indent, "", segment->scheduler);
    for (int i = 0; i < segment->node_count; i++)
      cli_print(stdout, CLI_PLAIN, "%s %s \"%s\"", i ? "," : "", segment->nodes[i]->op_type,
                mf_node_label(segment->nodes[i]));
    putchar('\n');
    for (int i = 0; i < segment->refusal_count; i++)
      cli_print(stdout, CLI_DIM, "%*s%s declined: %s\n", indent + 7, "", segment->refusals[i].scheduler,
                segment->refusals[i].reason);
  }
}

static mf_status compute(cli_call *call, const mf_model *model, mf_plan *plan, mf_error *err) {
  mf_named_tensors inputs, outputs;
  mf_pool *pool;
  MF_TRY(cli_feed(call, model, &inputs, err));
  MF_TRY(cli_pool(call, &pool, err));
  mf_status status =
      mf_plan_run(plan, inputs, &(mf_run_options){.parallel = mf_pool_parallel(pool)}, &outputs, err);
  mf_pool_free(pool);
  return status == MF_OK ? npz_write(cli_value(call, "output", NULL), outputs, err) : status;
}

static mf_status run(cli_call *call, mf_error *err) {
  bool computes = cli_has(call, "output");
  if (!computes && !cli_has(call, "plan"))
    return mf_fail(err, MF_EINVAL, "run needs -o Y.npz, as in: %s", call->command->example);
  mf_model *model;
  mf_plan *plan;
  MF_TRY(cli_load_model(call->operands.items[0], &model, err));
  mf_status status = mf_plan_new(model, cli_has(call, "reference") ? MF_PLAN_REFERENCE : 0, &plan, err);
  if (status == MF_OK && cli_has(call, "plan")) print_plan(plan);
  if (status == MF_OK && computes) status = compute(call, model, plan, err);
  mf_plan_free(plan);
  mf_model_free(model);
  return status;
}

const cli_command cli_run = {
    .name = "run",
    .summary = "compute a model's outputs",
    .operands = "IN",
    .min_operands = 1,
    .max_operands = 1,
    .description =
        "Runs a model on the arrays of X.npz, which are named after its inputs, and writes its outputs\n"
        "by name to Y.npz. With --plan and no -o, it runs nothing.",
    .example = "moonfuse run model.onnx --feed inputs.npz -o outputs.npz",
    .flags =
        (const cli_flag[]){
            {.name = "feed", .argument = "X.npz", .help = "the inputs"},
            {.name = "output", .letter = 'o', .argument = "Y.npz", .help = "where the outputs go"},
            {.name = "plan", .help = "print each segment, its scheduler and why the others declined"},
            {.name = "reference", .help = "use no kernels: compute each op in float64"},
            CLI_FLAG_THREADS,
            {0}},
    .run = run};
