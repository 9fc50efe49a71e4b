/* The entry to attention. */
#include "kernels/sdpa_reference.h"

mf_status mf_sdpa(const mf_sdpa_args *args, const mf_parallel *parallel, mf_error *err) {
  (void)parallel;
  return mf_sdpa_reference(args, NULL, MF_SCORES_SCALED, err);
}
