/* The bound starts as what rounding each result to its type does. Only if that is not enough are the sides
 * run again: on inputs and constants moved by their own rounding errors, which widens the bound, and with
 * random numbers wherever the original overflows or leaves a function's domain, which excuses the elements
 * that depend on those. */
#include "check/compare.h"

#include "check/run.h"

#include <float.h>
#include <math.h>

enum { LEAST_RUNS = 2, MOST_MENDED_RUNS = 24, MOST_JITTERED_RUNS = 12, FEW = 8 };

static const double SLACK = 4; /* how many times the effect of rounding is allowed */
static const double TIGHT_SLACK =
    2; /* the same for copies, and for types so coarse that 4 would hide faults */
static const double ROUNDED_SLACK = 16;  /* the same, where each op of the replacement rounds */
static const double HOPELESS = 300;      /* no further run will excuse so many times the bound */
static const double FINEST = 0x1p-44;    /* the evaluators' own rounding, with room for long sums */
static const double MEANINGLESS = 0.125; /* a bound of this much of the result compares nothing */

typedef struct {
  const mf_slot_pair *pair;
  mf_type type;
  mf_tensor expected, found; /* row-major */
  int64_t count;
  bool *excused;       /* by element, once the sides are run again: it is not compared */
  double noise[2];     /* of the original and of the replacement */
  double tolerated;    /* the part of the bound that the rule allows itself */
  double magnitude;    /* of the expected elements */
  double bound, worst; /* the error allowed, and the largest one */
  int64_t first, differing, compared;
} result;

typedef struct {
  mf_trial *trial;
  mf_arena *scratch;
  result *results;
  int count;
  bool only_copies; /* so the two sides differ by one rounding at most */
  double finest;    /* no relative rounding error counts as less */
} comparison;

static double rounding_of(const comparison *c, mf_type type) {
  return fmax(mf_type_epsilon(type) / 2, c->finest);
}

/* Attributes are float32, so a float64 constant that becomes one is rounded as in a float32 model. */
static double finest_rounding(const mf_region *region) {
  MF_EACH (step, &region->steps) {
    MF_EACH (attr, &step->node->attrs)
      if (attr->kind == MF_ATTR_FLOAT) return FLT_EPSILON / 2;
    for (const mf_attr_spec *spec = step->node->op ? step->node->op->attrs : NULL; spec && spec->value.name;
         spec++)
      if (spec->value.kind == MF_ATTR_FLOAT) return FLT_EPSILON / 2;
  }
  return FINEST;
}

/* The gap between 0 and the next number. The smallest normal number is about 4 over the largest. */
static double smallest_step(mf_type type) { return 4 / mf_type_max(type) * mf_type_epsilon(type); }

static bool same_number(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

/* ---- Judging by the present bound ---- */

static void note_difference(result *r, int64_t at, double error) {
  if (!r->differing++) r->first = at;
  r->worst = fmax(r->worst, isnan(error) ? INFINITY : error);
}

static void judge_integers(result *r) {
  const int64_t *expected = r->expected.data, *found = r->found.data;
  for (int64_t i = 0; i < r->count; i++) {
    if (r->excused && r->excused[i]) continue;
    if (expected[i] != found[i]) note_difference(r, i, 0);
    r->compared++;
  }
}

static void judge_floats(const comparison *c, result *r) {
  const mf_draw_style *style = &c->trial->recipe.style;
  const double *expected = r->expected.data, *found = r->found.data;
  /* The lowest number of a mask says nothing of how large the other elements are. */
  double rounding = rounding_of(c, r->type), huge = mf_type_max(r->type) / 2, magnitude = 0;
  for (int64_t i = 0; i < r->count; i++) {
    double size = fabs(expected[i]);
    if (size > magnitude && size < huge && !(r->excused && r->excused[i])) magnitude = size;
  }
  double slack = c->only_copies || mf_type_bits(r->type) <= 16 ? TIGHT_SLACK : SLACK;
  r->bound = slack * (rounding * magnitude + smallest_step(r->type) + r->noise[0] + r->noise[1]);
  /* Ties are drawn to find jumps, which moving the inputs would excuse. */
  if (style->kind == MF_DRAW_TIES) r->bound += 4 * sqrt(rounding) * (1 + magnitude);
  bool meaningful = r->noise[0] + r->noise[1] <= MEANINGLESS * magnitude / SLACK;
  r->tolerated = c->trial->region->tolerance *
                 fmax(fmax(magnitude, c->trial->recipe.least_magnitude), fmin(style->magnitude, 1));
  r->bound += r->tolerated;
  r->magnitude = magnitude;
  for (int64_t i = 0; i < r->count; i++) {
    if (r->excused && r->excused[i]) continue;
    double error = fabs(expected[i] - found[i]);
    if (error <= r->bound || (isfinite(error) && error <= slack * rounding * fabs(expected[i])))
      r->compared += meaningful;
    else if (!same_number(expected[i], found[i]))
      note_difference(r, i, error);
  }
}

/* The first result that differs, or NULL. */
static const result *judge(comparison *c) {
  for (result *r = c->results; r < c->results + c->count; r++) {
    r->differing = r->compared = 0;
    r->worst = 0;
    if (r->expected.type == MF_FLOAT64)
      judge_floats(c, r);
    else
      judge_integers(r);
    if (r->differing) return r;
  }
  return NULL;
}

/* ---- Running again ---- */

/* A run on the trial's inputs that leaves the trial's own results as they are. */
static mf_status start_run(const mf_trial *trial, mf_arena *arena, mf_run_mode mode, mf_side_run *run,
                           mf_error *err) {
  size_t count = (size_t)trial->region->slots.count;
  *run =
      (mf_side_run){mode, arena, .tensors = mf_arena_copy(arena, trial->tensors, count, sizeof(mf_tensor))};
  return run->tensors ? MF_OK : mf_fail_memory(err);
}

/* Compares a result with that of the first run. An element that changed is excused, or its change is noise.
 */
static mf_status note_change(result *r, const mf_side_run *run, bool replacement, mf_error *err) {
  const mf_tensor *before = replacement ? &r->found : &r->expected;
  mf_tensor after;
  MF_TRY(mf_tensor_as(run->arena, &run->tensors[replacement ? r->pair->with : r->pair->old], before->type,
                      &after, err));
  for (int64_t i = 0; i < r->count && mf_tensor_count(&after) == r->count; i++) {
    if (before->type != MF_FLOAT64) {
      r->excused[i] |= ((const int64_t *)before->data)[i] != ((const int64_t *)after.data)[i];
      continue;
    }
    double was = ((const double *)before->data)[i], is = ((const double *)after.data)[i];
    if (same_number(was, is) || r->excused[i]) continue;
    if (run->mode == MF_RUN_MEND)
      r->excused[i] = true;
    else if (isfinite(is - was) && fabs(was) < mf_type_max(r->type) / 2)
      r->noise[replacement] = fmax(r->noise[replacement], fabs(is - was));
  }
  return MF_OK;
}

static mf_status run_again(comparison *c, mf_side_run *run, bool replacement, mf_error *err) {
  mf_status status = mf_trial_run_side(c->trial, run, replacement, err);
  if (status != MF_OK) return status == MF_ENOMEM ? status : MF_OK; /* then it excuses nothing */
  for (int i = 0; i < c->count; i++) MF_TRY(note_change(&c->results[i], run, replacement, err));
  return MF_OK;
}

/* Whether a slot's numbers may carry a rounding error. Scalars that are multiples of 0.25, such as the
 * exponent 0.5, count as exact. So do the inputs of a trial that looks for ties. */
static bool is_rounded(const mf_trial *trial, const mf_slot *slot) {
  double number;
  if (slot->source == MF_SLOT_COMPUTED || !mf_type_is_float(slot->value->facts.type)) return false;
  bool ties = trial->recipe.style.kind == MF_DRAW_TIES;
  if (!mf_slot_number(slot, &number)) return !ties && !(slot->role.feeds & MF_FEEDS_SHAPE);
  return 4 * number != rint(4 * number) && !(ties && slot->sides == MF_BOTH_SIDES);
}

/* In the replacement only its own constants move: that it is sensitive to its inputs is no excuse. */
static mf_status run_jittered(comparison *c, bool replacement, bool alike, mf_error *err) {
  mf_trial *trial = c->trial;
  bool ties = trial->recipe.style.kind == MF_DRAW_TIES;
  mf_side_run run;
  mf_arena_reset(c->scratch);
  MF_TRY(start_run(c->trial, c->scratch, ties ? MF_RUN_PLAIN : MF_RUN_JITTER, &run, err));
  for (int i = 0; i < trial->region->slots.count; i++) {
    const mf_slot *slot = &trial->region->slots.items[i];
    mf_type type = slot->value->facts.type;
    if (is_rounded(trial, slot) && !(replacement && (slot->sides & MF_ORIGINAL)))
      MF_TRY(mf_trial_jitter(trial, c->scratch, &run.tensors[i], type, rounding_of(c, type), alike, err));
  }
  return run_again(c, &run, replacement, err);
}

/* Whether an element depends on a mended one may show only for some stand-ins, as behind a comparison. So
 * the runs go on while they excuse elements, or few are left. */
static mf_status excuse_overflows(comparison *c, const result **differing, mf_error *err) {
  static const double extremes[LEAST_RUNS] = {1e30, -1e30};
  mf_side_run run = {.mended = true};
  for (int round = 0, idle = 0; round < MOST_MENDED_RUNS && run.mended && *differing; round++) {
    int64_t before = (*differing)->differing;
    if (idle > LEAST_RUNS + 1 && before > FEW) break;
    mf_arena_reset(c->scratch);
    MF_TRY(start_run(c->trial, c->scratch, MF_RUN_MEND, &run, err));
    run.stand_in = round < LEAST_RUNS ? extremes[round] : 0;
    MF_TRY(run_again(c, &run, false, err));
    *differing = judge(c);
    idle = *differing && (*differing)->differing == before ? idle + 1 : 0;
  }
  return MF_OK;
}

static mf_status measure_noise(comparison *c, const result **differing, mf_error *err) {
  for (int round = 0; round < MOST_JITTERED_RUNS && *differing; round++) {
    const result *r = *differing;
    if (round >= LEAST_RUNS && (r->differing > FEW || r->tolerated > 0) &&
        r->worst - r->tolerated > HOPELESS * (r->bound - r->tolerated))
      break;
    MF_TRY(run_jittered(c, false, round == 0, err));
    if ((*differing = judge(c))) MF_TRY(run_jittered(c, true, false, err));
    *differing = judge(c);
  }
  return MF_OK;
}

static mf_status allow_excuses(comparison *c, mf_error *err) {
  for (result *r = c->results; r < c->results + c->count; r++)
    if (!r->excused && !(r->excused = MF_NEW(c->trial->arena, bool, r->count))) return mf_fail_memory(err);
  return MF_OK;
}

static mf_status find_excuses(comparison *c, const result **differing, mf_error *err) {
  MF_TRY(allow_excuses(c, err));
  MF_TRY(excuse_overflows(c, differing, err));
  return measure_noise(c, differing, err);
}

/* ---- The verdict ---- */

/* printf would show the sign of a NaN. */
static double shown(const mf_tensor *tensor, int64_t at) {
  return isnan(mf_tensor_float(tensor, at)) ? NAN : mf_tensor_float(tensor, at);
}

static const char *describe(const comparison *c, const result *r) {
  mf_arena *arena = c->trial->arena;
  int64_t index[MF_MAX_RANK], rest = r->first;
  for (int axis = r->expected.rank - 1; axis >= 0; rest /= r->expected.shape[axis--])
    index[axis] = rest % r->expected.shape[axis];
  const char *values =
      r->expected.type == MF_FLOAT64
          ? mf_arena_printf(arena, "%.9g became %.9g, where an error of %.2g is allowed",
                            shown(&r->expected, r->first), shown(&r->found, r->first), r->bound)
          : mf_arena_printf(arena, "%lld became %lld", (long long)mf_tensor_int(&r->expected, r->first),
                            (long long)mf_tensor_int(&r->found, r->first));
  return mf_arena_printf(arena, "\"%s\" differs in %lld of %lld elements, first at %s: %s",
                         mf_slot_name(c->trial->region, r->pair->old), (long long)r->differing,
                         (long long)r->count, mf_shape_text(r->expected.rank, index).text,
                         values ? values : "");
}

/* ---- In the model's own precision ---- */

/* One result, from a run in which every op rounded. */
typedef struct {
  mf_tensor original, replacement;
} rounded_result;

/* Counts the elements that the replacement loses to rounding. The original's own loss is allowed, and so is
 * what rounding its inputs does. Returns whether that is too many: any that overflow, or a quarter of all. */
static bool loses_accuracy(const comparison *c, result *r, const rounded_result *rounded) {
  const double *expected = r->expected.data, *exact = r->found.data;
  const double *original = rounded->original.data, *replacement = rounded->replacement.data;
  double own_error = 0, largest = mf_type_max(r->type) / 4;
  for (int64_t i = 0; i < r->count; i++)
    if (isfinite(original[i]) && fabs(expected[i]) < largest)
      own_error = fmax(own_error, fabs(original[i] - expected[i]));
  double magnitude = fmax(r->magnitude, 1);
  r->bound = ROUNDED_SLACK * (rounding_of(c, r->type) * magnitude + r->noise[0] + own_error) +
             c->trial->region->tolerance * magnitude;
  r->differing = 0;
  for (int64_t i = 0; i < r->count; i++) {
    if (!isfinite(original[i]) || !(fabs(expected[i]) < largest) || !isfinite(exact[i])) continue;
    double error = fabs(replacement[i] - exact[i]);
    if (!(error <= r->bound)) note_difference(r, i, error);
    if (isfinite(error)) continue;
    r->first = i;
    return true;
  }
  return r->differing && 4 * r->differing >= r->count;
}

static mf_status run_rounded(comparison *c, rounded_result *rounded, mf_error *err) {
  mf_arena *arena = c->trial->arena;
  mf_side_run run;
  MF_TRY(start_run(c->trial, arena, MF_RUN_ROUNDED, &run, err));
  MF_TRY(mf_trial_run_side(c->trial, &run, false, err));
  MF_TRY(mf_trial_run_side(c->trial, &run, true, err));
  for (int i = 0; i < c->count; i++) {
    MF_TRY(mf_tensor_as(arena, &run.tensors[c->results[i].pair->old], MF_FLOAT64, &rounded[i].original, err));
    MF_TRY(mf_tensor_as(arena, &run.tensors[c->results[i].pair->with], MF_FLOAT64, &rounded[i].replacement,
                        err));
  }
  return MF_OK;
}

/* The sides agree in float64. Sets *why if the replacement falls apart in the model's own types. */
static mf_status compare_rounded(comparison *c, const char **why, mf_error *err) {
  rounded_result *rounded = MF_NEW(c->trial->arena, rounded_result, c->count);
  mf_status status = rounded ? run_rounded(c, rounded, err) : mf_fail_memory(err);
  if (status != MF_OK) return status == MF_ENOMEM ? status : MF_OK; /* rounding changed an index or a size */
  for (int i = 0; i < c->count && !*why; i++) {
    result *r = &c->results[i];
    if (r->expected.type != MF_FLOAT64 || mf_tensor_count(&rounded[i].original) != r->count ||
        mf_tensor_count(&rounded[i].replacement) != r->count)
      continue;
    bool is_lost = loses_accuracy(c, r, &rounded[i]);
    for (int round = 0; is_lost && isfinite(r->worst) && round < FEW; round++) {
      MF_TRY(allow_excuses(c, err));
      MF_TRY(run_jittered(c, false, round == 0, err));
      is_lost = loses_accuracy(c, r, &rounded[i]);
    }
    if (!is_lost) continue;
    r->found = rounded[i].replacement;
    const char *text = describe(c, r);
    *why = mf_arena_printf(c->trial->arena, "the replacement %s in %s, where the original does not: %s",
                           isfinite(r->worst) ? "loses accuracy" : "overflows",
                           mf_type_name(mf_region_coarsest_type(c->trial->region)), text ? text : "");
  }
  return MF_OK;
}

/* Later ops may have taught inference a size of the result. Inputs that give another cannot occur.
 * An open size may just depend on the data, so it excuses only a replacement that `keeps_count`. */
static bool contradicts_facts(const mf_trial *trial, int slot, bool keeps_count) {
  const mf_facts *facts = mf_slot_facts(trial->region, slot);
  const mf_tensor *found = &trial->tensors[slot];
  for (int axis = 0; axis < facts->rank && facts->rank == found->rank; axis++) {
    int64_t planned = mf_sizing_axis(trial->sizing, slot, axis);
    bool is_stated =
        keeps_count ? !mf_dim_is_unknown(facts->dims[axis]) : mf_dim_is(facts->dims[axis], planned);
    if (is_stated && planned > 0 && found->shape[axis] != planned) return true;
  }
  return false;
}

mf_status mf_trial_compare(mf_trial *trial, mf_arena *scratch, mf_trial_outcome *out, mf_error *err) {
  const mf_region *region = trial->region;
  mf_arena *arena = trial->arena;
  comparison c = {trial,
                  scratch,
                  MF_NEW(arena, result, region->pairs.count),
                  0,
                  mf_region_only_copies(region),
                  finest_rounding(region)};
  if (!c.results) return mf_fail_memory(err);
  out->result = MF_TRIAL_DIFFERED;
  MF_EACH (pair, &region->pairs) {
    const mf_tensor *old = &trial->tensors[pair->old], *with = &trial->tensors[pair->with];
    if (!mf_tensor_same_shape(old, with)) {
      if (contradicts_facts(trial, pair->old, mf_tensor_count(old) == mf_tensor_count(with))) {
        out->result = MF_TRIAL_VOID;
        return MF_OK;
      }
      out->changes_shape = true;
      out->why = mf_arena_printf(arena, "\"%s\" changes its shape from %s to %s",
                                 mf_slot_name(region, pair->old), mf_shape_text(old->rank, old->shape).text,
                                 mf_shape_text(with->rank, with->shape).text);
      return MF_OK;
    }
    result *r = &c.results[c.count++];
    *r =
        (result){.pair = pair, .type = mf_slot_facts(region, pair->old)->type, .count = mf_tensor_count(old)};
    if (old->type == MF_FLOAT64 && !mf_type_is_float(r->type)) r->type = MF_FLOAT32; /* it is not known */
    MF_TRY(mf_tensor_as(arena, old, old->type, &r->expected, err));
    MF_TRY(mf_tensor_as(arena, with, old->type, &r->found, err));
  }
  const result *differing = judge(&c);
  if (differing && !c.only_copies) MF_TRY(find_excuses(&c, &differing, err));
  for (const result *r = c.results; r < c.results + c.count; r++) {
    out->magnitude = fmax(out->magnitude, r->magnitude);
    out->excused |= r->compared < r->count;
  }
  if (differing) {
    out->why = describe(&c, differing);
    return MF_OK;
  }
  if (trial->recipe.own_precision && !c.only_copies) MF_TRY(compare_rounded(&c, &out->why, err));
  if (out->why) return MF_OK;
  out->result = MF_TRIAL_AGREED;
  /* A result that is always empty has only its shape to compare. */
  for (const result *r = c.results; r < c.results + c.count; r++)
    out->compared += r->compared + (mf_facts_count(mf_slot_facts(region, r->pair->old)) == 0);
  return MF_OK;
}
