/* What run, verify and bench share: their flags, and the names of segments. */
#pragma once

#include "cli/command.h"
#include "sample/sample.h"

/* clang-format off */
#define CLI_FLAG_THREADS {.name = "threads", .argument = "N", .help = "threads to use; by default one for each processor"}
#define CLI_FLAGS_INPUTS \
  {.name = "feed", .argument = "X.npz", .help = "use these inputs, and make up none"}, \
  {.name = "size", .argument = "NAME=N", .help = "a named size of the made-up inputs; may repeat", .repeats = true}, \
  {.name = "seed", .argument = "N", .help = "make up other inputs"}
/* clang-format on */

/* What --threads says. The caller frees *out with mf_pool_free. */
mf_status cli_pool(const cli_call *call, mf_pool **out, mf_error *err);
/* The arrays of --feed; none without it. Where the model takes a type that numpy lacks, they are narrowed. */
mf_status cli_feed(cli_call *call, const mf_model *model, mf_named_tensors *out, mf_error *err);
/* What --size and --seed say. */
mf_status cli_sample_options(cli_call *call, mf_sample_options *out, mf_error *err);
/* "Sigmoid Mul Mul"; NULL without memory. */
const char *cli_segment_ops(mf_arena *arena, const mf_segment *segment);
