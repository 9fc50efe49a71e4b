/* Matching shapes and views. */
#include "rewrite/match/describe.h"
#include "rewrite/match/literal.h"
#include "rewrite/match/match.h"

static bool wrong_shape(mf_match *m, const mf_open_fit *at) {
  return MF_MISS(m, at->term, at->value->producer, MF_NEAR, "expected shape \"%s\"%s, found %s",
                 at->term->name, mf_describe_sizes(m->scratch, &m->sizes, at->term->notation),
                 mf_facts_text(m->scratch, &at->value->facts));
}

static const char *chain_text(mf_match *m, const mf_open_fit *at, const mf_fit *like) {
  if (at->term->kind == MF_TERM_JOIN) return "parts that are joined in another order";
  return mf_describe_chain(m->scratch, at->root ? at->root : at->source, at->value, like);
}

/* `like` is given where the shapes agree, which is nearer. */
static bool wrong_view(mf_match *m, const mf_open_fit *at, const mf_fit *like) {
  return MF_MISS(m, at->term, at->value->producer, like ? MF_NEAR : MF_FAR,
                 "expected the view \"%s\"%s, found %s", at->term->name,
                 like ? "" : mf_describe_sizes(m->scratch, &m->sizes, at->term->notation),
                 chain_text(m, at, like));
}

/* The view that the nodes make: of the root if there is one, and for a join of its parts as one stack. */
static bool found_view(mf_view *view, mf_sizes *sizes, const mf_open_fit *at, const mf_value *value) {
  if (at->term->kind != MF_TERM_JOIN)
    return mf_view_between(view, sizes, at->root ? at->root : at->source, value);
  if (value == at->root) return mf_view_of_join(view, sizes, value);
  return found_view(view, sizes, at, value->producer->inputs[0].value) && mf_view_extend(view, sizes, value);
}

/* The view that the term asks for, of the same source. */
static bool written_view(mf_view *view, const mf_fit *fit, const mf_open_fit *at) {
  mf_view first;
  bool is_known =
      at->root && at->term->kind == MF_TERM_VIEW
          ? found_view(&first, fit->sizes, at, at->source) && mf_view_of_fit_after(view, fit, &first)
          : mf_view_of_fit(view, fit);
  int part = at->term->index;
  if (!is_known || (part && !mf_view_slice(view, fit->sizes, 0, mf_dim_of(part - 1), mf_dim_of(1), 1)))
    return false;
  mf_view_set_shape(view, at->value->facts.rank, at->value->facts.dims); /* the fit has compared the shapes */
  return true;
}

/* The shapes that a notation's sides describe. A list of parts counts as one stack of them. */
typedef struct {
  const mf_facts *from, *to;
  mf_facts stack;
  mf_dim dims[MF_MAX_RANK + 1];
} sides;

static void find_sides(const mf_open_fit *at, sides *out) {
  const mf_term *term = at->term;
  out->from = &at->source->facts;
  out->to = term->notation->is_view ? &at->value->facts : NULL;
  if (term->kind == MF_TERM_JOIN) {
    out->stack = mf_facts_stacked(at->as, term->count, out->dims);
    out->from = &out->stack;
    return;
  }
  if (at->as) out->to = at->as;
  if (term->index) {
    out->stack = mf_facts_stacked(out->to, mf_notation_parts(term->notation, &term->notation->to), out->dims);
    out->to = &out->stack;
  }
}

/* Shapes do not tell `a` from `b` in "(a b) -> (b a)", but the chain's own factors do. */
static bool guess_from_factors(mf_fit *fit, const mf_open_fit *at, const sides *shapes,
                               const mf_view *found) {
  mf_answer answer = mf_fit_solve(fit, shapes->from, shapes->to, true);
  mf_view written;
  if (answer != MF_UNKNOWN)
    return answer == MF_YES && written_view(&written, fit, at) && mf_view_equal(&written, found);
  int open = 0;
  while (fit->known[open]) open++;
  for (int i = 0; i < found->count; i++) {
    mf_fit guess = *fit;
    guess.known[open] = true;
    guess.size[open] = found->factors[i].size;
    if (!guess_from_factors(&guess, at, shapes, found)) continue;
    *fit = guess;
    return true;
  }
  return false;
}

/* MF_UNKNOWN only without `settle`. */
static mf_answer try_fit(mf_match *m, const mf_open_fit *at, bool settle) {
  const mf_notation *notation = at->term->notation;
  sides shapes;
  find_sides(at, &shapes);
  const mf_facts *from = shapes.from, *to = shapes.to;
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
    if (!found_view(&found, fit.sizes, at, at->value) || !guess_from_factors(&fit, at, &shapes, &found)) {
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

bool mf_match_fit(mf_match *m, const mf_open_fit *at) {
  if (!at->term->notation) return at->source != at->value;
  mf_answer answer = try_fit(m, at, false);
  return answer == MF_YES || (answer == MF_UNKNOWN && MF_PUSH(m->arena, &m->open, *at));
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
