/* What `show` draws of one model, whatever the format. */
#pragma once

#include "workbench/text.h"

#include <stdio.h>

typedef struct mf_box mf_box;

/* Layers that are alike: `repeats` runs of `period` nodes, of which the first stands for all. */
typedef struct {
  int period, repeats;
} mf_layer_fold;

typedef struct {
  mf_box *from;
  const mf_value *value;
} mf_edge;

/* A node; or else a value that enters or leaves the picture. Constants get no box. */
struct mf_box {
  int index;
  const mf_node *node;
  const mf_value *value;
  MF_VEC(mf_edge) edges; /* those that end here */
  const mf_layer_fold *fold;
  mf_box *shown_as; /* itself, or if it is folded away, the same box of the first layer */
  bool is_hidden;   /* by folding */
};

/* What a rule did to a node, which it made or replaced. */
typedef struct {
  const char *rule; /* NULL if there is none; "" if the node is gone, and nothing took its place */
  int region;       /* the same for the nodes before and after one fusion; 0 if there is none */
} mf_rule_mark;

typedef struct {
  const char *title;
  const mf_model *model;
  mf_rule_mark *marks;    /* by node id */
  const mf_value *focus;  /* or NULL, for the whole main graph */
  MF_VEC(mf_box *) boxes; /* each after those that it reads */
  MF_VEC(mf_layer_fold *) folds;
} mf_picture;

typedef MF_VEC(mf_picture) mf_pictures; /* one, or before and after */

/* The steps that fill in pictures with a title and a model, in order. A lack of memory shows in the arena. */
void mf_mark_rules(mf_arena *arena, mf_pictures *pictures);
/* With a focus, only the nodes up to `radius` steps before and after it. */
void mf_make_boxes(mf_arena *arena, mf_picture *picture, int radius);
void mf_fold_layers(mf_arena *arena, mf_picture *picture);

/* Whether the node only works out sizes, which are no output of the model. */
bool mf_is_size_arithmetic(const mf_node *node);
/* A constant's numbers if they are few, or else its type and shape. */
const char *mf_constant_label(mf_arena *arena, const mf_value *value);
/* Numbers the pictures' rules from 0, to give each a colour. */
int mf_rule_number(mf_arena *arena, mf_texts *rules, const char *rule);

mf_status mf_write_text(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err);
mf_status mf_write_dot(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err);
mf_status mf_write_svg(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err);
mf_status mf_write_page(mf_arena *arena, const mf_pictures *pictures, FILE *out, mf_error *err);
