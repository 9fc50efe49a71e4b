/* The view prover against brute force, on seeded random chains of views. */
#include "analysis/view/view.h"
#include "onnx/text.h"
#include "ops/infer/infer.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { CHAINS = 4000, RANK = 6, MOST_ELEMENTS = 4096 };

/* A chain as text, and for each element of its result, the place in the source. */
typedef struct {
  mf_arena *arena;
  const char *input, *nodes;
  int length, rank;
  int64_t dims[MF_MAX_RANK];
  int *places;
} chain;

static int64_t product(int count, const int64_t *sizes) {
  int64_t total = 1;
  while (count--) total *= sizes[count];
  return total;
}

static const char *listed(mf_arena *arena, int count, const int64_t *items) {
  const char *text = "";
  for (int i = 0; i < count; i++) text = mf_arena_printf(arena, "%s%s%d", text, i ? "," : "", (int)items[i]);
  return text;
}

static chain start(mf_arena *arena, int rank, const int64_t *dims) {
  chain c = {arena, listed(arena, rank, dims), "", .rank = rank};
  memcpy(c.dims, dims, (size_t)rank * sizeof *dims);
  c.places = MF_NEW(arena, int, product(rank, dims));
  for (int i = 0; i < product(rank, dims); i++) c.places[i] = i;
  return c;
}

static void add_node(chain *c, const char *op, int count, const int64_t *list) {
  const char *items = listed(c->arena, count, list);
  int n = c->length++;
  c->nodes =
      strcmp(op, "Transpose") == 0
          ? mf_arena_printf(c->arena, "%s v%d = Transpose <perm = [%s]> (v%d)", c->nodes, n + 1, items, n)
          : mf_arena_printf(c->arena, "%s c%d = Constant <value_ints = [%s]> () v%d = %s(v%d, c%d)", c->nodes,
                            n, items, n + 1, op, n, n);
}

/* Axis i of the result is `repeats[i]` copies of axis `perm[i]`. */
static void move_elements(chain *c, const int64_t *perm, const int64_t *repeats) {
  chain old = *c;
  for (int i = 0; i < c->rank; i++) c->dims[i] = old.dims[perm[i]] * repeats[i];
  c->places = MF_NEW(c->arena, int, product(c->rank, c->dims));
  for (int64_t at = 0; at < product(c->rank, c->dims); at++) {
    int64_t from = 0, rest = at;
    for (int i = c->rank; i--; rest /= c->dims[i])
      from += rest % old.dims[perm[i]] * product(c->rank - (int)perm[i] - 1, old.dims + perm[i] + 1);
    c->places[at] = old.places[from];
  }
}

static const int64_t IN_ORDER[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11},
                     ONCE[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

static void reshape(chain *c, int rank, const int64_t *dims) {
  assert_int_equal(product(rank, dims), product(c->rank, c->dims));
  add_node(c, "Reshape", rank, dims);
  memcpy(c->dims, dims, (size_t)rank * sizeof *dims);
  c->rank = rank;
}

static void transpose(chain *c, const int64_t *perm) {
  add_node(c, "Transpose", c->rank, perm);
  move_elements(c, perm, ONCE);
}

static void repeat(chain *c, const char *op, const int64_t *repeats) {
  add_node(c, op, c->rank, repeats);
  move_elements(c, IN_ORDER, repeats);
}

static void random_step(chain *c, unsigned *seed) {
  int64_t list[MF_MAX_RANK];
  int kind = rand_r(seed) % 6, rank = kind < 2 ? 1 + rand_r(seed) % RANK : c->rank;
  memcpy(list, kind == 2 || kind == 3 ? IN_ORDER : ONCE, (size_t)rank * sizeof *list);
  if (kind < 2) {
    int64_t left = product(c->rank, c->dims);
    for (int factor = 2; left > 1; factor += left % factor != 0)
      if (left % factor == 0) list[rand_r(seed) % rank] *= factor, left /= factor;
    reshape(c, rank, list);
  } else if (kind < 4) {
    for (int i = 1; i < rank; i++) {
      int other = rand_r(seed) % (i + 1);
      list[i] = list[other], list[other] = i;
    }
    transpose(c, list);
  } else if (product(c->rank, c->dims) * 3 <= MOST_ELEMENTS) {
    int axis = rand_r(seed) % rank;
    list[axis] = 2 + rand_r(seed) % 2;
    repeat(c, c->dims[axis] == 1 ? "Expand" : "Tile", list);
  }
}

/* The caller frees the model. */
static bool prove(const chain *c, mf_view *view, mf_model **model) {
  mf_error err;
  const char *text = mf_arena_printf(c->arena, "g (float[%s] v0) => (y) { %s y = Identity(v%d) }", c->input,
                                     c->nodes, c->length);
  if (mf_text_parse(text, strlen(text), "chain", model, &err) != MF_OK ||
      mf_infer_model(*model, &err) != MF_OK)
    fail_msg("%s in %s", err.message, text);
  const mf_graph *graph = (*model)->graph;
  return mf_view_between(view, (*model)->sizes, graph->inputs.items[0], graph->outputs.items[0]->value);
}

static bool describes(const mf_view *view, const chain *c) {
  for (int64_t at = 0; at < product(c->rank, c->dims); at++) {
    int64_t place = 0, rest = at;
    for (int i = view->count; i--; rest /= view->factors[i].size.constant)
      place += rest % view->factors[i].size.constant * view->factors[i].stride.constant;
    if (rest || place != c->places[at]) return false;
  }
  return true;
}

static bool move_alike(const chain *a, const chain *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0 &&
         memcmp(a->places, b->places, (size_t)product(a->rank, a->dims) * sizeof *a->places) == 0;
}

static const int64_t *numbers(mf_arena *arena, int count, const mf_dim *dims) {
  int64_t *list = MF_NEW(arena, int64_t, count);
  for (int i = 0; i < count; i++) list[i] = dims[i].constant;
  return list;
}

static chain follow(chain c, const mf_view_plan *plan, const mf_view *view) {
  if (plan->splits) reshape(&c, plan->rank, numbers(c.arena, plan->rank, plan->split));
  if (plan->transposes) transpose(&c, plan->perm);
  if (plan->tiles) repeat(&c, "Tile", numbers(c.arena, plan->rank, plan->repeats));
  if (plan->merges) reshape(&c, view->rank, numbers(c.arena, view->rank, view->dims));
  return c;
}

/* Views are equal exactly where the chains move elements alike. */
static void assert_told_apart(const chain *c, const mf_view *view, const chain *other) {
  mf_model *model;
  mf_view second;
  if (prove(other, &second, &model) && mf_view_equal(view, &second) != move_alike(c, other))
    fail_msg("[%s] %s\nagainst %s", c->input, c->nodes, other->nodes);
  mf_model_free(model);
}

static void random_chains_are_proved_rightly_and_shortened(void **state) {
  (void)state;
  static const int64_t sizes[] = {1, 2, 2, 3, 4, 6};
  int proved = 0, planned = 0;
  for (unsigned number = 0; number < CHAINS; number++) {
    mf_arena arena = {0};
    unsigned seed = number;
    int64_t dims[RANK];
    int rank = 1 + rand_r(&seed) % 4;
    for (int i = 0; i < rank; i++) dims[i] = sizes[rand_r(&seed) % MF_COUNT(sizes)];
    chain source = start(&arena, rank, dims), c = source, rival = source;
    for (int steps = 1 + rand_r(&seed) % 5; steps--;) random_step(&c, &seed);
    random_step(&rival, &seed);
    if (product(rival.rank, rival.dims) == product(c.rank, c.dims)) reshape(&rival, c.rank, c.dims);

    mf_model *model;
    mf_view view;
    mf_view_plan plan;
    if (prove(&c, &view, &model)) {
      proved++;
      if (!describes(&view, &c)) fail_msg("a wrong view of [%s] %s", c.input, c.nodes);
      assert_told_apart(&c, &view, &rival);
      if (mf_view_plan_of(&plan, &view, model->sizes, &model->graph->inputs.items[0]->facts)) {
        chain shortest = follow(source, &plan, &view);
        planned++;
        if (!move_alike(&c, &shortest) || shortest.length != plan.length ||
            (c.length <= 1 && plan.length > c.length))
          fail_msg("[%s] %s\nis not %s", c.input, c.nodes, shortest.nodes);
        assert_told_apart(&c, &view, &shortest);
      }
    }
    mf_model_free(model);
    mf_arena_free(&arena);
  }
  /* The rest reshape a transposed tensor across its factors, which no view describes. */
  assert_in_range(proved, CHAINS * 9 / 10, CHAINS);
  assert_int_equal(planned, proved);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(random_chains_are_proved_rightly_and_shortened)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
