/* numpy's .npz archives: a zip file of .npy arrays. All memory lasts as long as the call. */
#pragma once

#include "cli/command.h"

mf_status npz_read(cli_call *call, const char *path, mf_named_tensors *out, mf_error *err);
/* Writes atomically and without compression. A type that numpy lacks is widened, as by mf_npy_type. */
mf_status npz_write(cli_call *call, const char *path, mf_named_tensors tensors, mf_error *err);
/* Puts a row-major copy of this type in the tensor's place. */
mf_status npz_convert(cli_call *call, mf_tensor *tensor, mf_type type, mf_error *err);
