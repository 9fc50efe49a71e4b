/* The custom op moonfuse.SDPA, which the provider offers too. */
#pragma once

#include "kernel_context.h"

/* The domain lasts as long as the process. */
OrtStatus *get_custom_op_domain(const OrtApiBase *base, const OrtApi *api, OrtCustomOpDomain **out);
