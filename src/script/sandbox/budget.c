#include "script/sandbox/budget.h"

#include <time.h>

/* A pass that replaces every node takes a few microseconds and about a kilobyte for each. */
static const double BASE_SECONDS = 3, SECONDS_PER_NODE = 50e-6;
static const size_t BASE_MEMORY = (size_t)256 << 20, MEMORY_PER_NODE = 4096;

enum {
  /* Few, since one instruction can compare two strings as large as the memory limit. */
  INSTRUCTIONS_PER_CHECK = 64,
  BUFFER_SIZE = LUAL_BUFFERSIZE,
  LARGE_BLOCK = 1 << 20,
  LARGEST_STACK = (LUAI_MAXSTACK + 1000) * 16,
  DEEPEST_SEARCH = 256
};

bool mf_place_find(lua_State *L, mf_place *place) {
  lua_Debug frame;
  for (int level = 0; level < DEEPEST_SEARCH && lua_getstack(L, level, &frame); level++) {
    lua_getinfo(L, "Sl", &frame);
    if (frame.source[0] != '@') continue;
    snprintf(place->file, sizeof place->file, "%s", frame.source + 1);
    place->line = frame.currentline;
    return true;
  }
  return false;
}

void mf_place_prefix(const mf_place *place, mf_error *err) {
  if (*place->file) mf_error_prefix(err, "%s:%d", place->file, place->line);
}

/* ---- Time ---- */

/* Processor time, so that a busy or suspended machine stops no rule. Reading it is a system call, so it is
 * read only when the coarse clock has moved on, every few milliseconds. */
static bool out_of_time(mf_budget *budget) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (now.tv_nsec == budget->last_tick) return false;
  budget->last_tick = now.tv_nsec;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  double seconds = (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
  if (budget->call.started == 0) budget->call.started = seconds;
  return seconds - budget->call.started > budget->time_limit;
}

/* ---- Memory ---- */

static size_t memory_left(const mf_budget *budget) {
  size_t used = budget->memory_used;
  if (budget->depth && budget->model && budget->model->arena.size > budget->call.model_size)
    used += budget->model->arena.size - budget->call.model_size;
  return used < budget->memory_limit ? budget->memory_limit - used : 0;
}

static mf_status over_memory_limit(const mf_budget *budget, mf_error *err) {
  return mf_fail(err, MF_ELIMIT, "the rule passed its memory limit of %.4g MB",
                 (double)budget->memory_limit / (1 << 20));
}

mf_status mf_budget_memory_error(const mf_budget *budget, mf_error *err) {
  if (!budget->refused_memory) return mf_fail_memory(err);
  over_memory_limit(budget, err);
  mf_place_prefix(&budget->place, err);
  return err->status;
}

static void hook(lua_State *L, lua_Debug *event);

static void *refuse(mf_budget *budget, bool may_be_stack) {
  budget->refused_memory = true;
  if (!budget->main) return NULL;
  /* A stack cannot be read while it is being moved; the hook's last note then stands. */
  if (!may_be_stack) mf_place_find(budget->main, &budget->place);
  /* Lua answers with a full collection, and a run of those must not outlast the time limit. */
  lua_sethook(budget->main, hook, lua_gethookmask(budget->main), 1);
  return NULL;
}

static void *allocate(void *context, void *block, size_t old_size, size_t size) {
  mf_budget *budget = context;
  if (!block) old_size = 0; /* it then gives the kind of object */
  if (size == 0) {
    budget->memory_used -= old_size;
    return mf_object_pool_resize(&budget->objects, block, old_size, 0);
  }
  if (size > old_size && size - old_size > memory_left(budget))
    return refuse(budget, block && size <= LARGEST_STACK);
  /* A string buffer starts like this, and can then grow to the limit before the hook has run once. */
  if (!block && size > BUFFER_SIZE && budget->main && !*budget->place.file)
    mf_place_find(budget->main, &budget->place);
  /* Filling a large block takes long, so look at the clock straight after it. */
  if (size >= LARGE_BLOCK && budget->main) lua_sethook(budget->main, hook, lua_gethookmask(budget->main), 1);
  void *moved = mf_object_pool_resize(&budget->objects, block, old_size, size);
  if (moved)
    budget->memory_used += size - old_size;
  else
    budget->refused_memory = false;
  return moved;
}

/* ---- Stopping ---- */

static bool must_stop(mf_budget *budget) {
  mf_error *stop = &budget->stop;
  if (budget->options.cancel && atomic_load_explicit(budget->options.cancel, memory_order_relaxed))
    return mf_fail(stop, MF_ECANCELLED, "cancelled");
  if (out_of_time(budget))
    return mf_fail(stop, MF_ELIMIT, "the rule ran past its time limit of %.3g s", budget->time_limit);
  return budget->model && memory_left(budget) == 0 && over_memory_limit(budget, stop);
}

static void check(lua_State *L, mf_budget *budget) {
  if (!budget->stop.status) {
    if (!must_stop(budget)) return;
    mf_place place = {0};
    if (mf_place_find(L, &place) || mf_place_find(budget->main, &place))
      mf_place_prefix(&place, &budget->stop);
  }
  lua_sethook(L, hook, LUA_MASKCOUNT, 1);
  lua_pushnil(L); /* no rule gets to look at this error, and a message would need memory */
  lua_error(L);
}

static void hook(lua_State *L, lua_Debug *event) {
  (void)event;
  void *context;
  lua_getallocf(L, &context);
  mf_budget *budget = context;
  check(L, budget);
  if (lua_gethookcount(L) == 1) lua_sethook(L, hook, lua_gethookmask(L), INSTRUCTIONS_PER_CHECK);
  if (budget->memory_used > budget->place_memory + budget->memory_limit / 32) {
    mf_place_find(L, &budget->place);
    budget->place_memory = budget->memory_used;
  }
}

mf_budget *mf_budget_of(lua_State *L) {
  void *context;
  return lua_getallocf(L, &context) == allocate ? context : NULL;
}

void mf_budget_check(lua_State *L) {
  mf_budget *budget = mf_budget_of(L);
  if (budget) check(L, budget);
}

void mf_budget_hook(lua_State *L, bool calls) {
  int mask = LUA_MASKCOUNT | (calls ? LUA_MASKCALL : 0);
  lua_sethook(L, hook, mf_budget_of(L)->is_own_code ? 0 : mask, INSTRUCTIONS_PER_CHECK);
}

void mf_budget_expect_own_code(lua_State *L, bool is_own) {
  mf_budget_of(L)->is_own_code = is_own;
  mf_budget_hook(L, false);
}

static void set_limits(mf_budget *budget, size_t nodes) {
  const mf_vm_options *stated = &budget->options;
  size_t allowance = BASE_MEMORY + MEMORY_PER_NODE * nodes;
  budget->memory_limit = stated->memory ? stated->memory : allowance;
  budget->time_limit =
      stated->seconds > 0 ? stated->seconds : BASE_SECONDS + SECONDS_PER_NODE * (double)nodes;
}

void mf_budget_watch(lua_State *L, const mf_model *model) {
  mf_budget *budget = mf_budget_of(L);
  if (!budget) return;
  budget->model = model;
  budget->call.model_size = model ? model->arena.size : 0;
  set_limits(budget, model ? (size_t)model->nodes.count : 0);
  /* A large model's handles are garbage now, and must not count against the smaller limit. */
  if (!model && budget->memory_used > budget->memory_limit / 2) lua_gc(L, LUA_GCCOLLECT);
}

lua_State *mf_budget_new_state(mf_budget *budget) {
  set_limits(budget, 0);
  budget->main = lua_newstate(allocate, budget);
  if (budget->main) mf_budget_hook(budget->main, false);
  return budget->main;
}
