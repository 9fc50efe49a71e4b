/* The expressions that hosts write a variant's functions with (moonfuse/attention.h). */
#include "ops/fast/variant.h"

#include "kernels/attention/sdpa_args.h"

#include <string.h>

/* 1 where x is not 0, and else 0. */
static mf_expr *is_true(mf_expr *x) { return mf_is_comparison(x->opcode) ? x : MF_APPLY(UNEQUAL, x, 0); }
static mf_expr *both(mf_expr *a, mf_expr *b) { return MF_APPLY(MIN, is_true(a), is_true(b)); }
static mf_expr *either(mf_expr *a, mf_expr *b) { return MF_APPLY(MAX, is_true(a), is_true(b)); }
static mf_expr *floor_quotient(mf_expr *a, mf_expr *b) { return MF_OF(FLOOR, MF_APPLY(DIV, a, b)); }
static mf_expr *modulo(mf_expr *a, mf_expr *b) {
  return MF_APPLY(SUB, a, MF_APPLY(MUL, floor_quotient(a, b), b));
}

static const struct {
  const char *name;
  mf_opcode opcode;
  mf_expr *(*binary)(mf_expr *a, mf_expr *b);
} operations[] = {{"neg", MF_DO_NEG, NULL},         {"abs", MF_DO_ABS, NULL},
                  {"sqrt", MF_DO_SQRT, NULL},       {"floor", MF_DO_FLOOR, NULL},
                  {"ceil", MF_DO_CEIL, NULL},       {"exp", MF_DO_EXP, NULL},
                  {"log", MF_DO_LOG, NULL},         {"log1p", MF_DO_LOG1P, NULL},
                  {"sin", MF_DO_SIN, NULL},         {"cos", MF_DO_COS, NULL},
                  {"tanh", MF_DO_TANH, NULL},       {"erf", MF_DO_ERF, NULL},
                  {"sigmoid", MF_DO_SIGMOID, NULL}, {"+", MF_DO_ADD, NULL},
                  {"-", MF_DO_SUB, NULL},           {"*", MF_DO_MUL, NULL},
                  {"/", MF_DO_DIV, NULL},           {"pow", MF_DO_POW, NULL},
                  {"max", MF_DO_MAX, NULL},         {"min", MF_DO_MIN, NULL},
                  {"==", MF_DO_EQUAL, NULL},        {"!=", MF_DO_UNEQUAL, NULL},
                  {"<", MF_DO_LESS, NULL},          {"<=", MF_DO_AT_MOST, NULL},
                  {">", MF_DO_GREATER, NULL},       {">=", MF_DO_AT_LEAST, NULL},
                  {"where", MF_DO_SELECT, NULL},    {"//", MF_DO_DIV, floor_quotient},
                  {"%", MF_DO_DIV, modulo},         {"and", MF_DO_MIN, both},
                  {"or", MF_DO_MAX, either}};

/* An operand is NULL if making it has failed. Without any operand there is no trace to report to. */
static bool are_all_made(mf_expr *const *operands, int count) {
  for (int i = 0; i < count; i++)
    if (!operands[i]) return false;
  return count > 0;
}

mf_expr *mf_expr_of(const char *operation, int count, mf_expr *const *operands) {
  if (!are_all_made(operands, count)) return NULL;
  mf_error *err = mf_trace_of(operands[0])->err;
  for (int i = 0; i < MF_COUNT(operations); i++) {
    if (strcmp(operations[i].name, operation) != 0) continue;
    const mf_opcode opcode = operations[i].opcode;
    const int wanted = mf_operand_count(opcode);
    if (count != wanted) {
      mf_error_set(err, MF_EINVAL, "\"%s\" takes %d operands, not %d", operation, wanted, count);
      return NULL;
    }
    if (operations[i].binary) return operations[i].binary(operands[0], operands[1]);
    return count == 3   ? mf_expr_select(operands[0], operands[1], operands[2])
           : count == 2 ? mf_expr_binary(opcode, operands[0], operands[1])
                        : mf_expr_unary(opcode, operands[0]);
  }
  mf_error_set(err, MF_EINVAL, "there is no operation \"%s\"", operation);
  return NULL;
}

mf_expr *mf_expr_constant(const mf_expr *beside, double number) {
  return beside ? mf_expr_number(beside->owner, number) : NULL;
}

static mf_status check_table(const mf_tensor *table, int count, mf_error *err) {
  MF_TRY(mf_check_tensor("a table", table, err));
  if (table->rank != count)
    return mf_fail(err, MF_EINVAL, "a table with %d axes has %d indices", table->rank, count);
  if (mf_tensor_count(table) == 0 || (float)mf_tensor_count(table) > MF_LARGEST_EXACT)
    return mf_fail(err, MF_ELIMIT, "a table must have from 1 to 2^24 - 1 elements");
  return MF_OK;
}

mf_expr *mf_expr_element(const mf_tensor *table, int count, mf_expr *const *indices) {
  if (!are_all_made(indices, count)) return NULL;
  mf_trace *trace = mf_trace_of(indices[0]);
  mf_tensor copy; /* so that the caller's need not last */
  if (check_table(table, count, trace->err) != MF_OK ||
      mf_tensor_new(trace->exprs.arena, mf_program_takes(table->type) ? table->type : MF_FLOAT32, count,
                    table->shape, &copy, trace->err) != MF_OK)
    return NULL;
  mf_tensor_copy(&copy, table);
  mf_expr *place = NULL;
  for (int axis = 0; axis < count; axis++) {
    mf_expr *index = mf_expr_index(indices[axis], table->shape[axis]);
    place = axis ? MF_APPLY(ADD, MF_APPLY(MUL, place, (double)table->shape[axis]), index) : index;
  }
  const mf_traced *all = mf_trace_add_input(trace, &copy, false);
  return all ? mf_expr_look_up(MF_EXPR_RESHAPE(all->expr, mf_tensor_count(table)), place) : NULL;
}

static mf_expr *take_step(const mf_expr_step *step, mf_expr *const *operands, const mf_sdpa_place *at) {
  const struct {
    const char *name;
    mf_expr *expr;
  } given[] = {
      {"score", at->score}, {"batch", at->batch}, {"head", at->head}, {"query", at->query}, {"key", at->key}};
  for (int i = 0; i < MF_COUNT(given); i++)
    if (strcmp(step->operation, given[i].name) == 0) return given[i].expr;
  if (strcmp(step->operation, "number") == 0) return mf_expr_constant(at->key, step->number);
  return strcmp(step->operation, "element") == 0 ? mf_expr_element(&step->table, step->count, operands)
                                                 : mf_expr_of(step->operation, step->count, operands);
}

static mf_expr *take_steps(mf_expr_steps steps, const mf_sdpa_place *at) {
  mf_trace *trace = mf_trace_of(at->key);
  mf_expr **made = steps.count > 0 ? MF_NEW(trace->exprs.arena, mf_expr *, steps.count) : NULL;
  for (int n = 0; made && n < steps.count; n++) {
    const mf_expr_step *step = &steps.items[n];
    mf_expr *operands[MF_MAX_RANK];
    bool is_valid = step->operation && step->count >= 0 && step->count <= MF_MAX_RANK;
    for (int i = 0; is_valid && i < step->count; i++)
      if ((is_valid = step->operands[i] >= 0 && step->operands[i] < n)) operands[i] = made[step->operands[i]];
    if (!is_valid) {
      mf_error_set(trace->err, MF_EINVAL, "step %d needs an operation, on earlier steps", n);
      return NULL;
    }
    if (!(made[n] = take_step(step, operands, at))) return NULL;
  }
  return made ? made[steps.count - 1] : NULL;
}

static mf_expr *score_of_steps(void *steps, const mf_sdpa_place *at) {
  return take_steps(((const mf_sdpa_steps *)steps)->score, at);
}

static mf_expr *keep_of_steps(void *steps, const mf_sdpa_place *at) {
  return take_steps(((const mf_sdpa_steps *)steps)->keep, at);
}

static mf_expr *weights_of_steps(void *steps, const mf_sdpa_place *at) {
  return take_steps(((const mf_sdpa_steps *)steps)->weights, at);
}

mf_sdpa_variant mf_sdpa_variant_of(const mf_sdpa_steps *steps) {
  return (mf_sdpa_variant){.score = steps->score.count ? score_of_steps : NULL,
                           .keep = steps->keep.count ? keep_of_steps : NULL,
                           .weights = steps->weights.count ? weights_of_steps : NULL,
                           .context = (void *)steps};
}
