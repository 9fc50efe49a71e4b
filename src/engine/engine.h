/* The C API's engine: reloadable rules, and what the host set for them. */
#pragma once

#include "script/rules/engine.h"

/* Only the core changes once the engine is made, and it takes care of threads. */
struct mf_engine {
  mf_engine_core *core;
  mf_ruleset_options rule_options; /* but for the sources, which each load brings */
  mf_arena arena;
  mf_host_ops host_ops;
  int threads;
};
