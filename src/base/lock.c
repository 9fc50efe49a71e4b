#include "base/lock.h"

#include "base/system.h"

#include <unistd.h>

/* A cancellation may come from a signal handler, which only sets the flag. So waiters look at it this often.
 */
enum { POLL_MILLISECONDS = 10 };

mf_lock_outcome mf_lock_take(mf_lock *lock, const atomic_bool *cancel) {
  int self = getpid();
  for (;;) {
    int holder = lock->holder;
    if (holder != self) {
      if (!atomic_compare_exchange_strong(&lock->holder, &holder, self)) continue;
      return holder ? MF_LOCK_INHERITED : MF_LOCK_TAKEN;
    }
    if (cancel && *cancel) return MF_LOCK_CANCELLED;
    mf_wait_for_change(&lock->holder, self, POLL_MILLISECONDS);
  }
}

void mf_lock_release(mf_lock *lock) {
  lock->holder = 0;
  mf_wake_waiters(&lock->holder);
}
