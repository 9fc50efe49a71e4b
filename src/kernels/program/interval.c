/* Interval arithmetic on single intervals, for the making of expressions. */
#include "kernels/program/interval.h"

#include "kernels/program/expr.h"

mf_interval mf_interval_of(mf_opcode opcode, const mf_interval *operands) {
  bounds x[3];
  for (int i = 0; i < 3; i++)
    x[i] = between(vec_splat(operands[i].low), vec_splat(operands[i].high), ~(ivec){0});
  const bounds result = bound(opcode, x[0], x[1], x[2]);
  return (mf_interval){result.low[0], result.high[0]};
}
