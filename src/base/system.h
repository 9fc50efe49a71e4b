/* The calls that only Linux has. A port to another system replaces system.c. */
#pragma once

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* ---- Processors ---- */

typedef struct {
  uint64_t bits[16];
} mf_processors;

/* Those that any thread of the process may use. A host, or its OpenMP, may have pinned the calling thread to
 * one, and that says nothing about the process. */
mf_processors mf_process_processors(void);
int mf_processor_count(const mf_processors *processors); /* at least 1 */
/* Lets the calling thread run on these. */
void mf_run_on(const mf_processors *processors);
int mf_current_processor(void);
/* Waits for the semaphore, and wakes up on another processor than `avoided` if there is one. */
void mf_wait_away_from(sem_t *semaphore, int avoided);

/* ---- Programs ---- */

/* Writes the real path, of up to PATH_MAX bytes, of the program or library that holds this address. */
bool mf_path_of_code(const void *address, char *path);

/* ---- Waiting ---- */

/* Sleeps while *word is `value`, until it is woken or the time is up. It may return early. */
void mf_wait_for_change(atomic_int *word, int value, int milliseconds);
void mf_wake_waiters(atomic_int *word);
