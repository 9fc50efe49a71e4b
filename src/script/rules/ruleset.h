/* A set of rule files, loaded into a VM of their own. It never changes: to reload, load another. */
#pragma once

#include "moonfuse/engine.h"
#include "ops/core/op.h"
#include "rewrite/driver/driver.h"
#include "script/sandbox/vm.h"

typedef struct mf_ruleset mf_ruleset;

typedef struct {
  const mf_rule_source *sources;
  int source_count;
  bool no_builtin;
  const mf_host_ops *host_ops;       /* or NULL; must outlive the set */
  const mf_host_function *functions; /* likewise */
  int function_count;
  mf_vm_options vm;
  /* If set, is told of each file and folder that the load depends on, even when it then fails. */
  void (*depends_on)(void *context, const char *path);
  void *context;
} mf_ruleset_options;

mf_status mf_ruleset_load(const mf_ruleset_options *options, mf_ruleset **out, mf_error *err);
void mf_ruleset_free(mf_ruleset *set);

/* Rewrites an inferred model. Refuses a target or a rule to explain that the set does not know. One call at a
 * time. The model does not depend on the set afterwards. */
mf_status mf_ruleset_apply(mf_ruleset *set, mf_model *model, const mf_driver_options *options,
                           mf_rewrite_report *report, mf_error *err);

typedef struct {
  const mf_rule *rule;
  const char *target; /* one that it runs for */
  bool has_example;
} mf_users_rule;
typedef MF_VEC(mf_users_rule) mf_users_rules;
/* The rules from users' files, in the arena. */
mf_users_rules mf_ruleset_users_rules(const mf_ruleset *set, mf_arena *arena);

/* An example that a rule file carries: text graphs. Without `after`, the rule must not match. */
typedef struct {
  const char *rule, *name, *file;
  int line;
  const char *target; /* one that the rule runs for */
  const char *before, *after;
  double tolerance; /* the rule's */
} mf_example;
/* Calls `build`, which may add nodes of the set's own ops to the model. Its sizes with one name are one size.
 */
mf_status mf_ruleset_build_graph(mf_ruleset *set, mf_model *model,
                                 mf_status (*build)(void *context, mf_model *model, mf_error *err),
                                 void *context, mf_error *err);
/* Parses and infers a text graph, which may call the ops that the set defines. The caller frees *out, after a
 * failure too, and before the set. */
mf_status mf_ruleset_read_graph(mf_ruleset *set, const char *text, const char *source, mf_model **out,
                                mf_error *err);
const mf_example *mf_ruleset_examples(const mf_ruleset *set, int *count);
/* Applies the example's rule alone, and leaves internal ops as they are. */
mf_status mf_ruleset_apply_example(mf_ruleset *set, const mf_example *example, mf_model *model,
                                   mf_checker *checker, mf_rewrite_report *report, mf_error *err);
