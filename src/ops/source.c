#include "ops/define.h"

const mf_op mf_source_ops[] = {MF_END_OF_OPS};
