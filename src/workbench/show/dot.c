/* A picture in Graphviz's DOT language, and as SVG by way of its `dot` program. */
#include "base/file.h"
#include "engine/json.h"
#include "workbench/show/picture.h"

#include <ctype.h>
#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Graphviz refuses very long strings. */
enum { LONGEST_TEXT = 200 };

typedef struct {
  mf_arena *arena;
  FILE *out;
  const mf_picture *picture;
  int side;
  mf_texts rules;
} writer;

/* For inside quotes, where Graphviz reads escapes and HTML's entities, and wants UTF-8. */
static void put_text(writer *w, const char *text) {
  json_t *valid = mf_json_string(mf_format(w->arena, "%.*s", LONGEST_TEXT, text));
  w->arena->failed |= !valid;
  for (const char *c = valid ? json_string_value(valid) : ""; *c; c++) {
    if (*c == '"' || *c == '\\') putc('\\', w->out);
    if (*c == '&')
      fputs("&amp;", w->out);
    else
      putc(iscntrl((unsigned char)*c) ? ' ' : *c, w->out);
  }
  json_decref(valid);
}

static void put_line(writer *w, const char *text) {
  fputs("\\n", w->out);
  put_text(w, text);
}

static void write_box(writer *w, const mf_box *box) {
  static const char *const colours[] = {"#bfdbfe", "#fed7aa", "#bbf7d0", "#fbcfe8",
                                        "#ddd6fe", "#fef08a", "#a5f3fc", "#fecaca"};
  const mf_node *node = box->node;
  const mf_value *value = node ? mf_node_output(node, 0) : box->value;
  const char *rule = node ? w->picture->marks[node->id].rule : NULL;
  fprintf(w->out, "    n%d_%d [label=\"", w->side, box->index);
  put_text(w, node ? mf_node_op_text(w->arena, node) : value->name);
  if (node && value) put_line(w, value->name);
  if (value) put_line(w, mf_facts_text(w->arena, &value->facts));
  if (rule && *rule) put_line(w, mf_format(w->arena, "rule %s", rule));
  putc('"', w->out);
  if (!node) fputs(", fillcolor=\"#e2e8f0\", penwidth=0", w->out);
  if (rule && *rule)
    fprintf(w->out, ", fillcolor=\"%s\"",
            colours[mf_rule_number(w->arena, &w->rules, rule) % MF_COUNT(colours)]);
  if (rule && !*rule) fputs(", style=\"rounded,dashed\"", w->out);
  if (value && value == w->picture->focus) fputs(", penwidth=3", w->out);
  fputs("];\n", w->out);
}

static void write_picture(writer *w) {
  fprintf(w->out, "  subgraph cluster_%d {\n    color=\"#cbd5e1\"; label=\"", w->side);
  put_text(w, w->picture->title);
  fprintf(w->out, ": %d nodes\";\n", mf_model_node_count(w->picture->model));
  const mf_layer_fold *open = NULL;
  MF_EACH (it, &w->picture->boxes) {
    const mf_box *box = *it;
    if (box->is_hidden) continue;
    if (open && box->fold != open) fputs("    }\n", w->out);
    if (box->fold && box->fold != open)
      fprintf(w->out,
              "    subgraph cluster_%d_%d { label=\"%d layers like this one\"; bgcolor=\"#f1f5f9\";\n",
              w->side, box->index, box->fold->repeats);
    open = box->fold;
    write_box(w, box);
  }
  if (open) fputs("    }\n", w->out);
  MF_EACH (box, &w->picture->boxes)
    MF_EACH (edge, &(*box)->edges)
      if (!(*box)->is_hidden)
        fprintf(w->out, "    n%d_%d -> n%d_%d;\n", w->side, edge->from->shown_as->index, w->side,
                (*box)->index);
  fputs("  }\n", w->out);
}

mf_status mf_write_dot(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err) {
  /* The limits trade a little beauty for a layout that takes well under a second. */
  fputs("digraph model {\n"
        "  graph [fontname=\"Helvetica\", labeljust=l, ranksep=0.3, nslimit=1, mclimit=0.2];\n"
        "  node [fontname=\"Helvetica\", fontsize=10, shape=box, style=\"rounded,filled\", fillcolor=white, "
        "color=\"#64748b\"];\n"
        "  edge [color=\"#64748b\", arrowsize=0.6];\n",
        out);
  writer w = {.arena = arena, .out = out};
  for (; w.side < pictures->count; w.side++) {
    w.picture = &pictures->items[w.side];
    write_picture(&w);
  }
  fputs("}\n", out);
  return arena->failed ? mf_fail_memory(err) : MF_OK;
}

static mf_status run_dot(int in, int out, mf_error *err) {
  posix_spawn_file_actions_t actions;
  pid_t child;
  int failure = posix_spawn_file_actions_init(&actions), ending;
  if (failure) return mf_fail_memory(err);
  failure = posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
  if (!failure) failure = posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  if (!failure)
    failure = posix_spawnp(&child, "dot", &actions, NULL, (char *[]){"dot", "-Tsvg", NULL}, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure == ENOENT)
    return mf_fail(err, MF_EIO,
                   "SVG needs Graphviz, whose program \"dot\" is not in PATH; an .html page needs nothing");
  if (failure) return mf_fail(err, MF_EIO, "cannot run dot: %s", strerror(failure));
  if (waitpid(child, &ending, 0) < 0) return mf_fail_errno(err, "wait for", "dot");
  return WIFEXITED(ending) && !WEXITSTATUS(ending) ? MF_OK : mf_fail(err, MF_EIO, "Graphviz's dot failed");
}

static mf_status draw_through(mf_arena *arena, const mf_pictures *pictures, FILE *dot, FILE *svg, FILE *out,
                              mf_error *err) {
  MF_TRY(mf_write_dot(arena, pictures, dot, err));
  if (fflush(dot) != 0 || fseek(dot, 0, SEEK_SET) != 0)
    return mf_fail_errno(err, "write", "a temporary file");
  MF_TRY(run_dot(fileno(dot), fileno(svg), err));
  rewind(svg);
  for (int c; (c = getc_unlocked(svg)) != EOF;) putc_unlocked(c, out);
  return ferror(svg) ? mf_fail_errno(err, "read", "a temporary file") : MF_OK;
}

mf_status mf_write_svg(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err) {
  FILE *dot = tmpfile(), *svg = dot ? tmpfile() : NULL;
  mf_status status = svg ? draw_through(arena, pictures, dot, svg, out, err)
                         : mf_fail_errno(err, "make", "a temporary file");
  if (dot) fclose(dot);
  if (svg) fclose(svg);
  return status;
}
