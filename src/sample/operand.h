/* Made-up axes, bounds and sizes. An op refuses most numbers there, so they are fitted to its other tensors.
 */
#pragma once

#include "sample/draw.h"

/* Fills a row-major tensor for the operand. False if it has not, since any small numbers will do. */
bool mf_draw_operand(mf_sampler *sampler, mf_operand operand, const mf_tensor *tensor);
/* A number of entries that the op accepts in this list; 0 if that is not known. */
int64_t mf_operand_length(mf_operand operand);
