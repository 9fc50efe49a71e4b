#include "ops/define.h"

const mf_op mf_opaque_ops[] = {MF_END_OF_OPS};
