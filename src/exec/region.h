/* What the region scheduler lends to a matrix product, which runs a region's last pass in pieces. Both
 * functions give the task its outputs and run the earlier passes; or else they leave call->program NULL, and
 * the region has to run by itself. */
#pragma once

#include "exec/scheduler.h"
#include "kernels/program/program.h"

/* For mf_program_run_rows, on the rows of that output. */
mf_status mf_region_begin_rows(const mf_step *step, mf_task *task, int output, mf_program_call *call);
/* For mf_program_run_tile. The inputs whose bits are set have one shape and no data, and come unrounded. */
mf_status mf_region_begin_tiles(const mf_step *step, mf_task *task, uint32_t inputs, mf_program_call *call);
