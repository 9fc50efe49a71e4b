/* The host's rule files: loading them, and noticing when one has been saved. */
#pragma once

#include "memory.h"

typedef struct {
  mf_rule_source *sources;
  int source_count;
  struct dependency *dependencies; /* of the last load, whether or not it failed */
} rule_files;

/* `paths` are joined by colons. They are made absolute, since the host may change its folder. */
OrtStatus *rule_files_list(rule_files *files, memory *from, const char *paths);
/* A new engine with these rules. Of `options`, the rules are not read. */
mf_status rule_files_load(rule_files *files, mf_engine_options options, mf_engine **out, mf_error *err);
/* Whether another load would read anything else than the last did. */
bool rule_files_changed(const rule_files *files);
void rule_files_free(rule_files *files);
