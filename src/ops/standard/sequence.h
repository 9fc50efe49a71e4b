/* While a model runs, a sequence of tensors is one tensor of bytes that holds them all. So the executor, If
 * and Loop carry it like any other value. */
#pragma once

#include "tensor/tensor.h"

/* Whether a value of no known type turned out to hold a sequence. */
bool mf_holds_sequence(const mf_tensor *tensor);
