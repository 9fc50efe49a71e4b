#include "script/rules/engine.h"

#include <pthread.h>
#include <stdlib.h>

/* Held by the engine while it is in force, and by each rewrite that uses it. */
typedef struct {
  atomic_int holders;
  pthread_mutex_t turn;
  mf_ruleset *set;
  mf_checker *checker;
} shared_rules;

struct mf_engine_core {
  pthread_mutex_t lock; /* guards `rules` */
  shared_rules *rules;
};

static void release(shared_rules *rules) {
  if (!rules || atomic_fetch_sub(&rules->holders, 1) > 1) return;
  if (rules->checker) mf_checker_free(rules->checker);
  if (rules->set) mf_ruleset_free(rules->set);
  pthread_mutex_destroy(&rules->turn);
  free(rules);
}

static shared_rules *hold(mf_engine_core *engine) {
  pthread_mutex_lock(&engine->lock);
  shared_rules *rules = engine->rules;
  if (rules) atomic_fetch_add(&rules->holders, 1);
  pthread_mutex_unlock(&engine->lock);
  return rules;
}

mf_engine_core *mf_engine_core_new(void) {
  mf_engine_core *engine = malloc(sizeof *engine);
  if (engine) *engine = (mf_engine_core){.lock = PTHREAD_MUTEX_INITIALIZER};
  return engine;
}

void mf_engine_core_free(mf_engine_core *engine) {
  if (!engine) return;
  release(engine->rules);
  pthread_mutex_destroy(&engine->lock);
  free(engine);
}

mf_status mf_engine_core_load(mf_engine_core *engine, const mf_ruleset_options *options, mf_error *err) {
  shared_rules *rules = malloc(sizeof *rules);
  if (!rules) return mf_fail_memory(err);
  *rules = (shared_rules){.holders = 1, .turn = PTHREAD_MUTEX_INITIALIZER, .checker = mf_checker_new()};
  mf_status status = rules->checker ? mf_ruleset_load(options, &rules->set, err) : mf_fail_memory(err);
  if (status == MF_OK) {
    pthread_mutex_lock(&engine->lock);
    shared_rules *retired = engine->rules;
    engine->rules = rules;
    pthread_mutex_unlock(&engine->lock);
    rules = retired;
  }
  release(rules);
  return status;
}

mf_status mf_engine_core_rewrite(mf_engine_core *engine, mf_model *model, const mf_driver_options *options,
                                 bool check, mf_rewrite_report *report, mf_error *err) {
  shared_rules *rules = hold(engine);
  if (!rules) return mf_fail(err, MF_EINVAL, "the engine has no rules loaded");
  mf_driver_options driver = *options;
  if (check && !driver.checker) driver.checker = rules->checker;
  pthread_mutex_lock(&rules->turn);
  mf_status status = mf_ruleset_apply(rules->set, model, &driver, report, err);
  pthread_mutex_unlock(&rules->turn);
  release(rules);
  return status;
}
