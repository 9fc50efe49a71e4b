/* What a sandboxed VM may spend, and the allocator and hook that hold it to that. For script/ alone. */
#pragma once

#include "ir/graph.h"
#include "script/sandbox/object_pool.h"
#include "script/sandbox/vm.h"

/* What one mf_vm_call has spent. */
typedef struct {
  double started;    /* the thread's processor time at the first look at the clock; 0 before it */
  size_t model_size; /* of the lent model's arena at the start */
} mf_spending;

/* A line of a rule file. */
typedef struct {
  char file[512]; /* empty if there is none */
  int line;
} mf_place;

typedef struct {
  mf_vm_options options;
  lua_State *main;
  mf_object_pool objects;
  const mf_model *model; /* the one that is lent, or NULL */
  size_t memory_limit, memory_used;
  double time_limit;
  bool is_own_code; /* only the library's own Lua has been loaded so far */
  int depth;        /* of mf_vm_call */
  mf_spending call;
  long last_tick; /* of the coarse clock */

  /* Once set, each instruction raises an error until the call has ended, whatever catches them. */
  mf_error stop;
  mf_error raised;     /* by the latest mf_vm_raise */
  mf_error failure;    /* as the message handler described it */
  bool refused_memory; /* the latest allocation to fail was over the limit */
  mf_place place;      /* where memory was last seen to grow, since Lua calls no handler when it runs out */
  size_t place_memory; /* memory_used at that time */
} mf_budget;

/* A state that the budget governs, or NULL. The budget is zeroed but for its options. */
lua_State *mf_budget_new_state(mf_budget *budget);
/* NULL in a state that is no sandbox: the functions below then do nothing. */
mf_budget *mf_budget_of(lua_State *L);

/* Sizes the default limits for a model, or with NULL for none, and counts its growth as memory. */
void mf_budget_watch(lua_State *L, const mf_model *model);
/* Raises if the budget is spent or the call is cancelled. For C code that runs long. */
void mf_budget_check(lua_State *L);
/* Sets the hook of a thread; with `calls`, C functions that C calls are checked as well. */
void mf_budget_hook(lua_State *L, bool calls);
/* The hook halves Lua's speed, so it is off for as long as a state holds none but the library's own code. */
void mf_budget_expect_own_code(lua_State *L, bool is_own);
/* Describes an allocation that failed. */
mf_status mf_budget_memory_error(const mf_budget *budget, mf_error *err);

/* Finds the innermost running line of a rule file. Allocates nothing. */
bool mf_place_find(lua_State *L, mf_place *place);
/* Puts "FILE:LINE: " before the message, if the place is known. */
void mf_place_prefix(const mf_place *place, mf_error *err);
