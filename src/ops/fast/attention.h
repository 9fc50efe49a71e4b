/* What the kernels of the attention ops share. */
#pragma once

#include "ops/core/define.h"
#include "ops/fast/task.h"

/* Describes a node as views of its tensors, without reading them. It fills in `args` either way, but returns
 * false for a node that needs more than views: a projection bias, a mask to build, its scores. */
typedef bool mf_attention_views(const mf_ports *ports, mf_sdpa_args *args);

/* Where views are all that a node needs, the kernel reads and writes its tensors in place. Otherwise the op's
 * evaluator does what comes before and after the attention. */
mf_status mf_run_attention(mf_task *task, mf_attention_views *views);
/* For the ops whose fourth output holds all scores, which the kernel never stores. */
const char *mf_attention_declines(const mf_node *node);
/* The kernel, for the wide tensors of an op's evaluator. */
mf_status mf_attend_wide(mf_task *task, const mf_sdpa_args *wide);
/* Whether queries, keys and values all have the result's type, as the kernel needs. */
bool mf_sdpa_has_one_type(const mf_sdpa_args *args);
