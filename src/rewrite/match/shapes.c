/* Matching shapes and views. */
#include "analysis/view/view.h"
#include "rewrite/match/describe.h"
#include "rewrite/match/literal.h"
#include "rewrite/match/match.h"

static bool wrong_shape(mf_match *m, const mf_open_fit *at) {
  return MF_MISS(m, at->term, at->value->producer, MF_NEAR, "expected shape \"%s\"%s, found %s",
                 at->term->name, mf_describe_sizes(m->scratch, &m->sizes, at->term->notation),
                 mf_facts_text(m->scratch, &at->value->facts));
}

static const char *chain_text(mf_match *m, const mf_open_fit *at, const mf_fit *like) {
  mf_view found;
  if (at->source == at->value) return mf_describe_value(m->scratch, at->value);
  if (!mf_view_between(&found, mf_match_sizes(m), at->source, at->value))
    return "a chain whose sizes are not known well enough";
  return mf_view_text(m->scratch, &found, mf_match_sizes(m), &at->source->facts, like);
}

/* `like` is given where the shapes agree, which is nearer. */
static bool wrong_view(mf_match *m, const mf_open_fit *at, const mf_fit *like) {
  return MF_MISS(m, at->term, at->value->producer, like ? MF_NEAR : MF_FAR,
                 "expected the view \"%s\"%s, found %s", at->term->name,
                 like ? "" : mf_describe_sizes(m->scratch, &m->sizes, at->term->notation),
                 chain_text(m, at, like));
}

/* Shapes do not tell `a` from `b` in "(a b) -> (b a)", but the chain's own factors do. */
static bool guess_from_factors(mf_fit *fit, const mf_open_fit *at, const mf_view *found) {
  mf_answer answer = mf_fit_solve(fit, &at->source->facts, &at->value->facts, true);
  mf_view written;
  if (answer != MF_UNKNOWN)
    return answer == MF_YES && mf_view_of_fit(&written, fit) && mf_view_equal(&written, found);
  int open = 0;
  while (fit->known[open]) open++;
  for (int i = 0; i < found->count; i++) {
    mf_fit guess = *fit;
    guess.known[open] = true;
    guess.size[open] = found->factors[i].size;
    if (!guess_from_factors(&guess, at, found)) continue;
    *fit = guess;
    return true;
  }
  return false;
}

/* MF_UNKNOWN only without `settle`. */
static mf_answer try_fit(mf_match *m, const mf_open_fit *at, bool settle) {
  const mf_notation *notation = at->term->notation;
  const mf_facts *from = &at->source->facts, *to = notation->is_view ? &at->value->facts : NULL;
  mf_fit fit;
  mf_error ignored;
  bool starts = mf_fit_start(&fit, notation, mf_match_sizes(m), &m->sizes, from->rank) &&
                mf_fit_given_sizes(&fit, m, at->term, &ignored) == MF_OK;
  mf_answer answer = starts ? mf_fit_solve(&fit, from, to, settle) : MF_NO;
  if (answer == MF_NO) {
    (void)(to ? wrong_view(m, at, NULL) : wrong_shape(m, at));
    return MF_NO;
  }
  if (to && (answer == MF_YES || settle)) {
    mf_view found;
    if (!mf_view_between(&found, fit.sizes, at->source, at->value) || !guess_from_factors(&fit, at, &found)) {
      wrong_view(m, at, &fit);
      return MF_NO;
    }
    answer = MF_YES;
  }
  if (answer == MF_UNKNOWN && settle) {
    (void)MF_MISS(m, at->term, at->value->producer, MF_NEAR,
                  "nothing in the pattern tells the sizes in \"%s\" apart", at->term->name);
    return MF_NO;
  }
  return mf_fit_export(&fit, m->arena, &m->sizes) ? answer : MF_NO;
}

bool mf_match_fit(mf_match *m, const mf_term *term, mf_value *source, mf_value *value) {
  if (!term->notation) return source != value;
  mf_open_fit at = {term, source, value};
  mf_answer answer = try_fit(m, &at, false);
  return answer == MF_YES || (answer == MF_UNKNOWN && MF_PUSH(m->arena, &m->open, at));
}

static bool propagate_sizes(mf_match *m) {
  for (int known = -1; known < m->sizes.count;) {
    known = m->sizes.count;
    MF_EACH (at, &m->open)
      if (try_fit(m, at, false) == MF_NO) return false;
  }
  return true;
}

/* A size that no shape tells is the attribute of its name: Attention(q "b s (h d)", {q_num_heads = h}). */
static void name_sizes_by_attrs(mf_match *m) {
  for (int i = 0; m->open.count && i < m->rule->variable_count; i++) {
    const mf_term *variable = m->rule->variables[i];
    const mf_binding *bound = mf_match_binding(m, variable);
    const mf_attr *attr = bound && bound->kind == MF_BOUND_ATTR ? bound->attrs : NULL;
    if (attr && attr->kind == MF_ATTR_INT && attr->i > 0 && !mf_named_size_find(&m->sizes, variable->name))
      (void)MF_PUSH(m->arena, &m->sizes, (mf_named_size){variable->name, mf_dim_of(attr->i)});
  }
}

bool mf_match_settle_fits(mf_match *m) {
  if (!propagate_sizes(m)) return false;
  int known = m->sizes.count;
  name_sizes_by_attrs(m);
  if (m->sizes.count > known && !propagate_sizes(m)) return false;
  /* Views first: settling one can name sizes that a shape needs. */
  for (int views = 1; views >= 0; views--)
    MF_EACH (at, &m->open)
      if (at->term->notation->is_view == views && try_fit(m, at, true) == MF_NO) return false;
  return true;
}
