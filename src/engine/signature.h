/* The signature of a host's op: "float32[... d], float32[d] -> float32[... d]". */
#pragma once

#include "ops/core/axes.h"

typedef struct {
  int name;     /* among the signature's names; MF_AXIS_NONE for a number */
  int64_t size; /* that number */
} mf_port_axis;

typedef struct {
  mf_type type;     /* MF_UNDEFINED: the type that all such ports share */
  bool has_leading; /* "..." comes before its axes */
  int rank;
  mf_port_axis axes[MF_MAX_RANK];
} mf_port;

typedef struct {
  int input_count, output_count;
  mf_port inputs[MF_MAP_PORTS], outputs[MF_MAP_PORTS];
  int name_count;
} mf_signature;

/* Also refuses an output whose type or sizes no input settles. */
mf_status mf_signature_parse(const char *text, mf_signature *out, mf_error *err);
