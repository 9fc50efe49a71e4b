/* A lock whose wait can be cancelled, and which a child of fork() does not wait for in vain. */
#pragma once

#include <stdatomic.h>

/* Zeroed, it is free. It needs no cleaning up. */
typedef struct {
  atomic_int holder; /* the id of the process that took it, or 0 */
} mf_lock;

typedef enum {
  MF_LOCK_TAKEN,
  /* Taken over from a thread that was lost to fork(). What the lock guards may be half changed. */
  MF_LOCK_INHERITED,
  MF_LOCK_CANCELLED /* not taken */
} mf_lock_outcome;

/* `cancel` may be NULL. */
mf_lock_outcome mf_lock_take(mf_lock *lock, const atomic_bool *cancel);
void mf_lock_release(mf_lock *lock);
