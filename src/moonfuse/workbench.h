/* Part of moonfuse.h: the tools behind the command's verify, bench, suggest, show, draft and test.
 *
 * Each leaves its models as they were, and gives an mf_result whose `text` and `json` are what the command
 * prints. docs/command.md describes them. Settings may be NULL, and are the defaults when zeroed. */
#ifndef MOONFUSE_WORKBENCH_H
#define MOONFUSE_WORKBENCH_H

#include "engine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- onnxruntime ---- */

/* Loads onnxruntime 1.17 or later: that libonnxruntime.so, or for NULL or "ort" the installed one. To find
 * that, it may run the `python3` in PATH. The library stays loaded. Any thread may use the handle. */
MF_API mf_status mf_runtime_open(const char *library, mf_runtime **out, mf_error *err);
MF_API void mf_runtime_free(mf_runtime *runtime); /* accepts NULL */

/* ---- Trying models ---- */

typedef struct {
  const mf_named_tensors *feed; /* the inputs; NULL makes them up */
  const char *feed_name;        /* what the report calls them */
  mf_strings sizes;             /* of made-up inputs: "batch=2" */
  uint64_t seed;
  int threads;         /* 0: one for each processor */
  mf_runtime *runtime; /* NULL: moonfuse's own executor */
  bool provider;       /* on the runtime, the last model runs with moonfuse's execution provider */
  mf_strings provider_rules;
  const double *absolute; /* verify: the error to allow; NULL for what the model's types call for */
  const double *relative; /* the same, as a share of a tensor's largest element */
  const double *seconds;  /* bench: how long to measure; NULL for one second */
  bool every_segment;     /* bench: list the segments in running order, and add none up */
  mf_monitor monitor;
  void *reserved[8]; /* NULL; room for later releases */
} mf_trial_settings;

/* Runs both models on the same inputs. If they differ, the result has `failed` and says where they part. */
MF_API mf_status mf_verify_models(mf_model *a, mf_model *b, const mf_trial_settings *settings,
                                  mf_result **out, mf_error *err);
/* Times a model, or two in turns. `other` may be NULL; with `provider`, the model is then timed without
 * the provider and with it. */
MF_API mf_status mf_bench(mf_model *model, mf_model *other, const mf_trial_settings *settings,
                          mf_result **out, mf_error *err);

/* Rewrites a copy of the model with these rules for this target, times it, and ranks the regions that a
 * further fusion could speed up. Each comes as a rule file that has matched the model and passed its check.
 * `options` and `target` may be NULL. */
MF_API mf_status mf_suggest(mf_model *model, const mf_engine_options *options, const char *target,
                            const mf_trial_settings *settings, mf_result **out, mf_error *err);

/* ---- Pictures ---- */

typedef struct {
  const char *format; /* "txt", the default, "dot", "svg" or "html". SVG runs Graphviz's program `dot` */
  const char *around; /* a value or a node; NULL shows the whole main graph */
  int radius;         /* how many steps `around` goes; 0 means 4 */
  bool no_fold;       /* show every layer */
  void *reserved[4];  /* NULL; room for later releases */
} mf_show_settings;

/* The result's text is the picture. `after`, which may be NULL, is what rewriting made of `model`. */
MF_API mf_status mf_show(mf_model *model, mf_model *after, const mf_show_settings *settings, mf_result **out,
                         mf_error *err);

/* ---- Rules ---- */

/* The result's text is a rule file that matches the subgraph between these values, each item being a name or
 * a list of them joined by commas. Its remarks say how often the rule matches the model. */
MF_API mf_status mf_draft(mf_model *model, mf_strings from, mf_strings to, mf_result **out, mf_error *err);

typedef struct {
  bool examples_only; /* make up no graphs */
  mf_monitor monitor;
  void *reserved[4]; /* NULL; room for later releases */
} mf_test_settings;

/* Runs the examples that the rules of `options` carry, and tries each rule on graphs made from its pattern.
 * NAME.lua brings NAME_test.lua with it. `hooks` may be NULL. */
MF_API mf_status mf_test_rules(const mf_engine_options *options, const mf_engine_hooks *hooks,
                               const mf_test_settings *settings, mf_result **out, mf_error *err);

#ifdef __cplusplus
}
#endif
#endif
