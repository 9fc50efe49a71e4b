#include "ops/fast/variant.h"

#include "base/isolate.h"
#include "kernels/attention/sdpa.h"

static mf_expr *positions(mf_exprs *exprs, const int64_t *shape, int axis) {
  int64_t along[MF_SCORE_AXES] = {1, 1, 1, 1};
  along[axis] = shape[axis];
  return mf_expr_reshape(mf_expr_positions(exprs, shape[axis]), MF_SCORE_AXES, along);
}

static mf_expr *apply_mask(mf_trace *trace, const mf_sdpa_args *args, mf_expr *scores) {
  if (!args->mask.type) return scores;
  mf_tensor given = args->mask;
  if (!mf_program_takes(given.type) &&
      mf_tensor_as(trace->exprs.arena, &args->mask, MF_FLOAT32, &given, trace->err) != MF_OK)
    return NULL;
  const mf_traced *mask = mf_trace_add_input(trace, &given, false);
  if (!mask) return NULL;
  return given.type == MF_BOOL
             ? mf_expr_select(mask->expr, scores, mf_expr_number(&trace->exprs, args->mask_fill))
             : MF_APPLY(ADD, scores, mask->expr);
}

/* All that happens between the cap and the softmax, or the weights that take its place. */
static mf_expr *modified_scores(mf_trace *trace, const mf_sdpa_args *args, const mf_sdpa_variant *variant,
                                const int64_t *shape) {
  mf_exprs *exprs = &trace->exprs;
  mf_sdpa_place at = {mf_modifier_scores(exprs, shape), positions(exprs, shape, MF_BATCH_AXIS),
                      positions(exprs, shape, MF_HEAD_AXIS), positions(exprs, shape, MF_QUERY_AXIS),
                      positions(exprs, shape, MF_KEY_AXIS)};
  if (args->offset) at.query = mf_expr_as(MF_APPLY(ADD, at.query, (double)args->offset), MF_INT64);
  if (!at.score || !at.batch || !at.head || !at.query || !at.key) return NULL;
  mf_expr *keep = NULL;
  if (variant->keep && !(keep = variant->keep(variant->context, &at))) return NULL;
  if (variant->score) at.score = variant->score(variant->context, &at);
  if (keep && !variant->weights)
    at.score = mf_expr_select(keep, at.score, mf_expr_number(exprs, args->mask_fill));
  at.score = apply_mask(trace, args, at.score);
  if (at.score && variant->weights) at.score = variant->weights(variant->context, &at);
  if (keep && variant->weights) at.score = mf_expr_select(keep, at.score, mf_expr_number(exprs, 0));
  return mf_expr_broadcast(at.score, MF_SCORE_AXES, shape);
}

static mf_status compile(mf_trace *trace, mf_expr *result, mf_modifier_setting setting,
                         const mf_modifier **out) {
  void **buffers = MF_NEW(trace->exprs.arena, void *, trace->inputs.count);
  for (int i = 0; buffers && i < trace->inputs.count; i++) buffers[i] = trace->inputs.items[i].tensor.data;
  setting.buffers = buffers;
  setting.buffer_count = trace->inputs.count;
  if (buffers && (*out = mf_modifier_new(&setting, result))) return MF_OK;
  if (trace->exprs.arena->failed) return mf_fail_memory(trace->err);
  if (trace->err->status != MF_OK) return trace->err->status;
  return result ? mf_fail(trace->err, MF_ELIMIT, MF_MODIFIER_FAILED ", or is too long")
                : mf_fail(trace->err, MF_EINVAL, "a function of the variant gives no result");
}

static mf_status check_variant(const mf_sdpa_args *args, const mf_sdpa_variant *variant, const int64_t *shape,
                               mf_tensor *sinks, mf_error *err) {
  if (variant->weights && (variant->sinks.type || args->logsumexp.type))
    return mf_fail(err, MF_EINVAL, "with weights there is no softmax, and so no sinks and no logsumexp");
  if (args->dead_row == MF_DEAD_ROW_RUNTIME && (variant->score || variant->keep || variant->weights))
    return mf_fail(err, MF_EINVAL, "a variant's dead rows must be NaN or zero");
  if (!variant->sinks.type) return MF_OK;
  MF_TRY(mf_check_tensor("sinks", &variant->sinks, err));
  if (!mf_type_is_float(variant->sinks.type) ||
      !mf_tensor_broadcast(&variant->sinks, MF_SCORE_AXES, (int64_t[]){shape[0], shape[1], shape[2], 1},
                           sinks))
    return mf_fail(err, MF_EINVAL, "sinks must be floats that broadcast to [B,H,S,1], such as [H,1,1]");
  return MF_OK;
}

mf_status mf_attend_variant(mf_trace *trace, mf_isa isa, const mf_sdpa_args *args,
                            const mf_sdpa_variant *variant, const mf_parallel *parallel) {
  mf_sdpa_sizes n;
  MF_TRY(mf_sdpa_check_for_kernel(args, &n, trace->err));
  const int64_t shape[] = {n.batch, n.heads, n.queries, n.keys};
  mf_sdpa_changes changes = {.is_pointwise = variant->weights};
  MF_TRY(check_variant(args, variant, shape, &changes.sinks, trace->err));
  mf_sdpa_args rest = *args;
  if ((variant->score || variant->keep || variant->weights) && n.batch && n.heads && n.queries && n.keys) {
    const mf_modifier_setting setting = {&trace->exprs, .rows = n.queries * (n.heads / n.kv_heads), isa,
                                         parallel};
    trace->err->status = MF_OK;
    MF_TRY(compile(trace, modified_scores(trace, args, variant, shape), setting, &changes.modifier));
    rest.mask = (mf_tensor){0};
  }
  return mf_sdpa_on(isa, &rest, &changes, parallel, trace->err);
}

mf_status mf_sdpa_with(const mf_sdpa_args *args, const mf_sdpa_variant *variant, const mf_parallel *parallel,
                       mf_error *err) {
  MF_STANDARD_ENVIRONMENT;
  mf_arena arena = {0};
  mf_error why;
  mf_trace trace = {.exprs.arena = &arena, .err = err ? err : &why};
  const mf_status status = mf_attend_variant(&trace, mf_isa_best(), args, variant, parallel);
  mf_arena_free(&arena);
  return status;
}
