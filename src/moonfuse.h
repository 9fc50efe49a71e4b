/* moonfuse: rewrite ONNX graphs with Lua rules, run them, and compute attention.
 *
 * A function that can fail returns an mf_status and describes the failure in its mf_error. The library
 * never exits, aborts or prints, and has no global state. Pointers may be NULL only where that is said, and
 * a call that fails sets its *out to NULL. These headers are C99, and C++ can include them. */
#ifndef MOONFUSE_H
#define MOONFUSE_H

#include "moonfuse/attention.h" /* the attention kernels */
#include "moonfuse/basics.h"    /* errors, tensors, threads and cancelling */
#include "moonfuse/engine.h"    /* rules, a host's ops and functions, and rewriting */
#include "moonfuse/model.h"     /* loading, making, walking, editing and saving models */
#include "moonfuse/session.h"   /* running them */
#include "moonfuse/support.h"   /* files, .npy arrays and spelling help */
#include "moonfuse/workbench.h" /* verify, bench, suggest, show, draft and test */

#endif
