/* The attention kernels, called from Lua with one table of named arguments. */
#include "module/terms.h"

#include <string.h>

enum { ARGUMENTS = 1 };

/* Zeroed if it is not given. The table of arguments keeps it alive. */
static mf_tensor tensor_option(lua_State *L, const char *name) {
  mf_tensor tensor = {0};
  if (!mf_lua_get_option(L, ARGUMENTS, name, LUA_TNONE)) return tensor;
  if (!mf_lua_to_tensor(L, -1, &tensor))
    luaL_error(L, "option \"%s\" must be a tensor, not a %s", name, luaL_typename(L, -1));
  lua_pop(L, 1);
  return tensor;
}

/* The position of the option's value among `choices`, which end at NULL. */
static int choice_option(lua_State *L, const char *name, const char *const *choices) {
  const char *given = mf_lua_string_option(L, ARGUMENTS, name, choices[0]);
  for (int i = 0; choices[i]; i++)
    if (strcmp(choices[i], given) == 0) return i;
  return luaL_error(L, "option \"%s\" cannot be \"%s\"; it is one of %s", name, given,
                    mf_lua_push_names(L, choices));
}

/* Pushes one result. The option is a tensor to write to, or whether to make one like `form`. */
static mf_tensor push_output(lua_State *L, const char *name, const mf_tensor *form, bool by_default) {
  bool is_wanted = by_default;
  if (mf_lua_get_option(L, ARGUMENTS, name, LUA_TNONE)) {
    if (mf_lua_test_object(L, -1, &mf_lua_tensor_class)) return *mf_lua_check_writable(L, -1);
    if (!lua_isboolean(L, -1)) luaL_error(L, "option \"%s\" must be a tensor or a boolean", name);
    is_wanted = lua_toboolean(L, -1);
    lua_pop(L, 1);
  }
  if (is_wanted) return *mf_lua_new_tensor(L, form->type, form->rank, form->shape);
  lua_pushnil(L);
  return (mf_tensor){0};
}

/* The values above index `base`, without the trailing nils, so that the call can stand last in a list of
 * arguments. */
static int count_results(lua_State *L, int base) {
  while (lua_gettop(L) > base && lua_isnil(L, -1)) lua_pop(L, 1);
  return lua_gettop(L) - base;
}

static void check_arguments(lua_State *L, const char *const *names) {
  luaL_checktype(L, ARGUMENTS, LUA_TTABLE);
  lua_settop(L, ARGUMENTS);
  mf_lua_check_options(L, ARGUMENTS, names);
}

/* Pushes one value, which keeps the steps alive. */
static mf_expr_steps trace_option(lua_State *L, const char *name, bool takes_score) {
  if (mf_lua_get_option(L, ARGUMENTS, name, LUA_TFUNCTION)) return mf_lua_trace_terms(L, takes_score);
  lua_pushnil(L);
  return (mf_expr_steps){0};
}

int mf_lua_sdpa(lua_State *L) {
  static const char *const names[] = {"q",
                                      "k",
                                      "v",
                                      "mask",
                                      "past_key",
                                      "past_value",
                                      "scale",
                                      "softcap",
                                      "mask_fill",
                                      "causal",
                                      "offset",
                                      "window",
                                      "dead_row",
                                      "y",
                                      "logsumexp",
                                      "present_key",
                                      "present_value",
                                      "threads",
                                      "score",
                                      "keep",
                                      "weights",
                                      "sinks",
                                      NULL};
  static const char *const dead_rows[] = {
      [MF_DEAD_ROW_NAN] = "nan", [MF_DEAD_ROW_ZERO] = "zero", [MF_DEAD_ROW_RUNTIME] = "runtime", NULL};
  check_arguments(L, names);
  /* The functions run first, since they could change the other arguments. */
  mf_sdpa_steps steps;
  steps.score = trace_option(L, "score", true);
  steps.keep = trace_option(L, "keep", false);
  steps.weights = trace_option(L, "weights", true);
  const int before_results = lua_gettop(L);
  mf_sdpa_variant variant = mf_sdpa_variant_of(&steps);
  variant.sinks = tensor_option(L, "sinks");
  const bool has_positions = variant.score || variant.keep || variant.weights;

  mf_sdpa_args args = mf_sdpa_defaults();
  args.q = tensor_option(L, "q");
  args.k = tensor_option(L, "k");
  args.v = tensor_option(L, "v");
  args.mask = tensor_option(L, "mask");
  args.past_key = tensor_option(L, "past_key");
  args.past_value = tensor_option(L, "past_value");
  args.scale = mf_lua_number_option(L, ARGUMENTS, "scale", mf_sdpa_usual_scale(&args));
  args.softcap = mf_lua_number_option(L, ARGUMENTS, "softcap", args.softcap);
  args.mask_fill = mf_lua_number_option(L, ARGUMENTS, "mask_fill", args.mask_fill);
  args.causal = mf_lua_flag_option(L, ARGUMENTS, "causal", args.causal);
  args.offset = mf_lua_integer_option(L, ARGUMENTS, "offset",
                                      args.causal || has_positions ? mf_sdpa_end_offset(&args) : 0);
  args.window = mf_lua_integer_option(L, ARGUMENTS, "window", args.window);
  args.dead_row = (mf_dead_row)choice_option(L, "dead_row", dead_rows);

  mf_tensor forms[MF_SDPA_OUTPUTS];
  mf_error err;
  mf_lua_check_status(L, mf_sdpa_outputs(&args, forms, &err), &err);
  args.y = push_output(L, "y", &forms[MF_SDPA_Y], true);
  args.logsumexp = push_output(L, "logsumexp", &forms[MF_SDPA_LOGSUMEXP], false);
  args.present_key = push_output(L, "present_key", &forms[MF_SDPA_PRESENT_KEY], args.past_key.type);
  args.present_value = push_output(L, "present_value", &forms[MF_SDPA_PRESENT_VALUE], args.past_key.type);
  mf_lua_check_status(L, mf_sdpa_with(&args, &variant, mf_lua_threads_option(L, ARGUMENTS), &err), &err);
  return count_results(L, before_results);
}

int mf_lua_multihead_attention(lua_State *L) {
  static const char *const names[] = {"query",
                                      "key",
                                      "value",
                                      "stacked_query_key",
                                      "stacked_key_value",
                                      "stacked_query_key_value",
                                      "bias",
                                      "mask",
                                      "relative_position_bias",
                                      "past_key",
                                      "past_value",
                                      "head_count",
                                      "scale",
                                      "mask_filter_value",
                                      "mask_type",
                                      "output",
                                      "present_key",
                                      "present_value",
                                      "threads",
                                      NULL};
  static const char *const mask_types[] = {[MF_MHA_MASK_NONE] = "none",
                                           [MF_MHA_MASK_KEY_LENGTH] = "key_length",
                                           [MF_MHA_MASK_KEY_END_START] = "key_end_start",
                                           [MF_MHA_MASK_KEY_QUERY_START_END] = "key_query_start_end",
                                           [MF_MHA_MASK_BOOLEAN] = "boolean",
                                           NULL};
  check_arguments(L, names);
  mf_mha_args args = mf_mha_defaults();
  args.query = tensor_option(L, "query");
  args.key = tensor_option(L, "key");
  args.value = tensor_option(L, "value");
  args.stacked_query_key = tensor_option(L, "stacked_query_key");
  args.stacked_key_value = tensor_option(L, "stacked_key_value");
  args.stacked_query_key_value = tensor_option(L, "stacked_query_key_value");
  args.bias = tensor_option(L, "bias");
  args.mask = tensor_option(L, "mask");
  args.relative_position_bias = tensor_option(L, "relative_position_bias");
  args.past_key = tensor_option(L, "past_key");
  args.past_value = tensor_option(L, "past_value");
  args.head_count = mf_lua_integer_option(L, ARGUMENTS, "head_count", args.head_count);
  args.scale = mf_lua_number_option(L, ARGUMENTS, "scale", args.scale);
  args.mask_filter_value = mf_lua_number_option(L, ARGUMENTS, "mask_filter_value", args.mask_filter_value);
  args.mask_type = (mf_mha_mask)choice_option(L, "mask_type", mask_types);

  mf_tensor forms[MF_MHA_OUTPUTS];
  mf_error err;
  mf_lua_check_status(L, mf_mha_outputs(&args, forms, &err), &err);
  args.output = push_output(L, "output", &forms[MF_MHA_OUTPUT], true);
  args.present_key = push_output(L, "present_key", &forms[MF_MHA_PRESENT_KEY], args.past_key.type);
  args.present_value = push_output(L, "present_value", &forms[MF_MHA_PRESENT_VALUE], args.past_key.type);
  mf_lua_check_status(L, mf_mha(&args, mf_lua_threads_option(L, ARGUMENTS), &err), &err);
  return count_results(L, ARGUMENTS);
}
