#include "cli/running.h"

#include "cli/npz.h"
#include "tensor/npy.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 1024 };

mf_status cli_pool(const cli_call *call, mf_pool **out, mf_error *err) {
  int threads = 0;
  MF_TRY(cli_integer(call, "threads", 1, MOST_THREADS, &threads, err));
  return mf_pool_new(threads, out, err);
}

mf_status cli_feed(cli_call *call, const mf_model *model, mf_named_tensors *out, mf_error *err) {
  *out = (mf_named_tensors){0};
  if (!cli_has(call, "feed")) return MF_OK;
  MF_TRY(npz_read(&call->arena, cli_value(call, "feed", NULL), out, err));
  MF_EACH (input, &model->graph->inputs) {
    mf_type type = (*input)->facts.type;
    for (int i = 0; mf_npy_type(type) != type && i < out->count; i++) {
      mf_named_tensor *array = (mf_named_tensor *)&out->items[i];
      if (array->tensor.type == mf_npy_type(type) && strcmp(array->name, (*input)->name) == 0)
        MF_TRY(mf_tensor_as(&call->arena, &array->tensor, type, &array->tensor, err));
    }
  }
  return MF_OK;
}

static mf_status parse_size(mf_arena *arena, const char *text, mf_given_size *out, mf_error *err) {
  const char *equals = strrchr(text, '=');
  char *end = NULL;
  errno = 0;
  out->size = equals ? strtoll(equals + 1, &end, 10) : -1;
  if (out->size < 0 || errno || end == equals + 1 || *end)
    return mf_fail(err, MF_EINVAL, "--size needs a name and a whole number, as in batch=2, not \"%s\"", text);
  out->name = mf_arena_printf(arena, "%.*s", (int)(equals - text), text);
  return out->name ? MF_OK : mf_fail_memory(err);
}

mf_status cli_sample_options(cli_call *call, mf_sample_options *out, mf_error *err) {
  if (cli_has(call, "feed") && (cli_has(call, "size") || cli_has(call, "seed")))
    return mf_fail(err, MF_EINVAL, "--size and --seed are for made-up inputs, so they cannot go with --feed");
  int seed = 0;
  MF_TRY(cli_integer(call, "seed", 0, INT_MAX, &seed, err));
  cli_strings texts = cli_values(call, "size");
  mf_given_size *sizes = MF_NEW(&call->arena, mf_given_size, texts.count);
  if (!sizes) return mf_fail_memory(err);
  for (int i = 0; i < texts.count; i++) MF_TRY(parse_size(&call->arena, texts.items[i], &sizes[i], err));
  *out = (mf_sample_options){.seed = (uint64_t)seed, .sizes = sizes, .size_count = texts.count};
  return MF_OK;
}

const char *cli_segment_ops(mf_arena *arena, const mf_segment *segment) {
  const char *text = segment->nodes[0]->op_type;
  for (int i = 1; text && i < segment->node_count; i++)
    text = mf_arena_printf(arena, "%s %s", text, segment->nodes[i]->op_type);
  return text;
}
