/* numpy's .npz archives: a zip file of .npy arrays. */
#pragma once

#include "exec/run.h"

/* All of *out is in the arena. */
mf_status npz_read(mf_arena *arena, const char *path, mf_named_tensors *out, mf_error *err);
/* Writes atomically and without compression. A type that numpy lacks is widened, as by mf_npy_type. */
mf_status npz_write(const char *path, mf_named_tensors tensors, mf_error *err);
