/* Writing a view in the notation of rules. */
#include "analysis/view/view.h"

#include <string.h>

typedef struct {
  mf_arena *arena;
  mf_sizes *sizes;
  mf_view view;
  const char *names[MF_VIEW_FACTORS];
  int held, in_source[MF_VIEW_FACTORS];
  const char *text;
} writer;

static void write(writer *w, const char *a, const char *b) {
  if (w->text) w->text = mf_arena_printf(w->arena, "%s%s%s", w->text, a, b);
}

static bool is_taken(const writer *w, const mf_fit *like, const char *name) {
  for (int i = 0; i < w->view.count; i++)
    if (w->names[i] && strcmp(w->names[i], name) == 0) return true;
  for (int i = 0; like && i < like->notation->name_count; i++)
    if (strcmp(like->notation->names[i], name) == 0) return true;
  return false;
}

static const char *name_factor(const writer *w, int at, const mf_fit *like) {
  for (int i = 0; like && i < like->notation->name_count; i++) {
    const char *name = like->notation->names[i];
    if (like->known[i] && mf_dim_equal(like->size[i], w->view.factors[at].size) && !is_taken(w, NULL, name))
      return name;
  }
  for (int i = 0;; i++) {
    const char *name =
        i < 26 ? mf_arena_printf(w->arena, "%c", 'a' + i) : mf_arena_printf(w->arena, "a%d", i);
    if (!name || !is_taken(w, like, name)) return name ? name : "?";
  }
}

/* One side: `order` lists its factors, slowest first, and `dims` says where its axes end. */
static bool write_side(writer *w, const int *order, int count, int rank, const mf_dim *dims) {
  int at = 0;
  for (int axis = 0; axis < rank; axis++) {
    int first = at;
    for (mf_dim size = mf_dim_of(1); !mf_dim_equal(size, dims[axis]); at++) {
      if (at == count) return false;
      size = mf_dim_mul(w->sizes, size, w->view.factors[order[at]].size);
    }
    write(w, axis ? " " : "", at == first ? "1" : at - first > 1 ? "(" : "");
    for (int i = first; i < at; i++) write(w, i > first ? " " : "", w->names[order[i]]);
    write(w, at - first > 1 ? ")" : "", "");
  }
  return true;
}

/* Cuts the view at both sides' axes, and lists the factors that the source holds, slowest first. */
static bool order_factors(writer *w, const mf_facts *source) {
  int starts[MF_MAX_RANK + 1];
  if (!mf_view_cut_at_outputs(&w->view, w->sizes, starts)) return false;
  mf_view_cut_at_source(&w->view, w->sizes, source);
  w->held = mf_factors_in_source_order(w->view.factors, w->view.count, w->sizes, w->in_source);
  return w->held >= 0;
}

static bool write_notation(writer *w, const mf_facts *source) {
  int in_output[MF_VIEW_FACTORS];
  for (int i = 0; i < w->view.count; i++) in_output[i] = i;
  if (!write_side(w, w->in_source, w->held, source->rank, source->dims)) return false;
  write(w, " -> ", "");
  return write_side(w, in_output, w->view.count, w->view.rank, w->view.dims);
}

const char *mf_view_text(mf_arena *arena, const mf_view *view, mf_sizes *sizes, const mf_facts *source,
                         const mf_fit *like) {
  static const char *const beyond = "a reshape whose axes do not factor";
  writer w = {.arena = arena, .sizes = sizes, .view = *view, .text = "\""};
  if (!order_factors(&w, source)) return beyond;
  for (int i = 0; i < w.held; i++) w.names[w.in_source[i]] = name_factor(&w, w.in_source[i], like);
  for (int i = 0; i < w.view.count; i++)
    if (!w.names[i]) w.names[i] = name_factor(&w, i, like);
  if (!write_notation(&w, source)) return beyond;
  write(&w, "\"", "");
  for (int i = 0; i < w.view.count; i++) {
    write(&w, i ? ", " : " with ", w.names[i]);
    write(&w, " = ", mf_dim_text(arena, w.view.factors[i].size));
  }
  return w.text ? w.text : "?";
}

const char *mf_view_notation(mf_arena *arena, const mf_view *view, mf_sizes *sizes, const mf_facts *source,
                             mf_size_namer *name, void *context) {
  writer w = {.arena = arena, .sizes = sizes, .view = *view, .text = ""};
  if (!order_factors(&w, source)) return NULL;
  for (int place = 0; place < w.held + w.view.count; place++) {
    int at = place < w.held ? w.in_source[place] : place - w.held, earlier = 0;
    for (int i = 0; i < w.view.count; i++)
      earlier += w.names[i] && mf_dim_equal(w.view.factors[i].size, w.view.factors[at].size);
    if (!w.names[at]) w.names[at] = name(context, w.view.factors[at].size, earlier);
  }
  return write_notation(&w, source) ? w.text : NULL;
}
