#include "rewrite/driver/reliance.h"

#include "ops/infer/infer.h"

static const mf_facts nothing_proved = {.rank = -1};

static const mf_facts *proved_of(const mf_reliance *reliance, const mf_value *value) {
  if (value->facts.constant) return &value->facts;
  return value->id < reliance->proved.count ? &reliance->proved.items[value->id] : &nothing_proved;
}

static void set_proved(mf_reliance *reliance, const mf_value *value, mf_facts facts) {
  while (reliance->proved.count <= value->id)
    if (!MF_PUSH(reliance->arena, &reliance->proved, nothing_proved)) return;
  reliance->proved.items[value->id] = facts;
}

mf_status mf_reliance_start(mf_reliance *reliance, mf_error *err) {
  mf_model *model = reliance->model;
  if (model->assumes_hints || !model->hints.count) return MF_OK;
  MF_EACH (value, &model->values) set_proved(reliance, *value, (*value)->facts);
  return mf_assume_hints(model, err);
}

mf_status mf_reliance_pause(mf_reliance *reliance, mf_error *err) {
  return reliance->is_relied_on ? MF_OK : mf_forget_hints(reliance->model, err);
}

static bool has_namesakes(const mf_graph *graph) {
  MF_EACH (input, &graph->inputs)
    for (int axis = 0; axis < (*input)->facts.rank; axis++) {
      const mf_symbol *symbol = mf_dim_symbol((*input)->facts.dims[axis]);
      if (symbol && symbol->namesake && symbol->namesake != symbol) return true;
    }
  return false;
}

mf_status mf_reliance_renew(mf_reliance *reliance, mf_error *err) {
  mf_model *model = reliance->model;
  if (!has_namesakes(model->graph)) return MF_OK;
  if (reliance->is_relied_on) return mf_assume_hints(model, err);
  MF_TRY(model->assumes_hints ? mf_forget_hints(model, err) : mf_infer_model(model, err));
  return mf_reliance_start(reliance, err);
}

void mf_reliance_copy(mf_reliance *reliance, const mf_value *copy, const mf_value *original) {
  set_proved(reliance, copy, *proved_of(reliance, original));
}

/* ---- Pairing each assumed symbol with one proved symbol ---- */

typedef struct {
  const mf_symbol *assumed, *proved;
} symbol_pair;

typedef struct {
  mf_reliance *reliance;
  mf_arena *scratch;
  MF_VEC(symbol_pair) pairs;
} renaming;

static bool pair_sizes(renaming *r, mf_dim assumed, mf_dim proved);

static bool pair_symbols(renaming *r, const mf_symbol *assumed, const mf_symbol *proved) {
  MF_EACH (pair, &r->pairs)
    if (pair->assumed == assumed || pair->proved == proved)
      return pair->assumed == assumed && pair->proved == proved;
  /* Of a free symbol, rules can tell nothing. Of any other they can ask how it arose. */
  if (assumed->kind != MF_SYMBOL_FREE &&
      !(assumed->kind == proved->kind && pair_sizes(r, assumed->left, proved->left) &&
        pair_sizes(r, assumed->right, proved->right)))
    return false;
  return MF_PUSH(r->scratch, &r->pairs, (symbol_pair){assumed, proved});
}

static bool pair_sizes(renaming *r, mf_dim assumed, mf_dim proved) {
  if (mf_dim_is_unknown(assumed)) return true;
  if (assumed.constant != proved.constant || !assumed.poly != !proved.poly) return false;
  if (assumed.poly && assumed.poly->count != proved.poly->count) return false;
  for (int i = 0; assumed.poly && i < assumed.poly->count; i++) {
    const mf_monomial *term = &assumed.poly->terms[i], *other = &proved.poly->terms[i];
    if (term->coefficient != other->coefficient || term->degree != other->degree) return false;
    for (int k = 0; k < term->degree; k++)
      if (!pair_symbols(r, term->symbols[k], other->symbols[k])) return false;
  }
  return true;
}

static bool pair_value(renaming *r, const mf_value *value) {
  if (!value || mf_value_is_pending(value) || value->facts.rank < 0) return true;
  const mf_facts *assumed = &value->facts, *proved = proved_of(r->reliance, value);
  if (assumed->rank != proved->rank) return false;
  for (int axis = 0; axis < assumed->rank; axis++)
    if (!pair_sizes(r, assumed->dims[axis], proved->dims[axis])) return false;
  for (int64_t i = 0; assumed->elements && i < mf_facts_count(assumed); i++)
    if (!pair_sizes(r, assumed->elements[i], proved->elements ? proved->elements[i] : mf_dim_unknown()))
      return false;
  return true;
}

static bool pair_nodes(renaming *r, const mf_nodes *nodes) {
  MF_EACH (node, nodes) {
    for (int i = 0; i < (*node)->input_count; i++)
      if (!pair_value(r, (*node)->inputs[i].value)) return false;
    for (int i = 0; i < (*node)->output_count; i++)
      if (!pair_value(r, (*node)->outputs[i])) return false;
  }
  return true;
}

/* ---- The proved facts of new values ---- */

static mf_dim renamed_symbol(const renaming *r, const mf_symbol *assumed) {
  MF_EACH (pair, &r->pairs)
    if (pair->assumed == assumed) return mf_dim_of_symbol(r->reliance->model->sizes, pair->proved);
  return mf_dim_unknown();
}

static const mf_dim *renamed_sizes(const renaming *r, const mf_dim *assumed, int64_t count) {
  mf_dim *proved = assumed ? MF_NEW(r->reliance->arena, mf_dim, count) : NULL;
  mf_sizes *sizes = r->reliance->model->sizes;
  for (int i = 0; proved && i < count; i++) {
    const mf_poly *poly = assumed[i].poly;
    proved[i] = mf_dim_is_unknown(assumed[i]) ? assumed[i] : mf_dim_of(assumed[i].constant);
    for (int t = 0; poly && t < poly->count; t++) {
      mf_dim term = mf_dim_of(poly->terms[t].coefficient);
      for (int k = 0; k < poly->terms[t].degree; k++)
        term = mf_dim_expand(sizes, term, renamed_symbol(r, poly->terms[t].symbols[k]));
      proved[i] = mf_dim_add(sizes, proved[i], term);
    }
  }
  return proved;
}

static void note_new_value(const renaming *r, const mf_value *value) {
  mf_facts facts = value->facts;
  facts.dims = renamed_sizes(r, facts.dims, facts.rank > 0 ? facts.rank : 0);
  facts.elements = renamed_sizes(r, facts.elements, mf_facts_count(&value->facts));
  set_proved(r->reliance, value, facts.dims ? facts : nothing_proved);
}

bool mf_reliance_is_avoided(mf_reliance *reliance, const mf_nodes *matched, const mf_edit *edit) {
  renaming r = {.reliance = reliance, .scratch = edit->scratch};
  if (!pair_nodes(&r, matched) || !pair_nodes(&r, &edit->nodes)) return false;
  MF_EACH (replacement, &edit->replacements)
    if (!pair_value(&r, replacement->old) || !pair_value(&r, replacement->with)) return false;
  MF_EACH (node, &edit->nodes)
    for (int i = 0; i < (*node)->output_count; i++)
      if ((*node)->outputs[i]) note_new_value(&r, (*node)->outputs[i]);
  MF_EACH (replacement, &edit->replacements)
    if (mf_value_is_pending(replacement->with))
      mf_reliance_copy(reliance, replacement->with, replacement->old);
  return true;
}
