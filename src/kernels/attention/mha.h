/* Which inputs of multihead attention can hold its query, key and value. */
#pragma once

#include <stdbool.h>

enum { MF_MHA_SOURCES = 6 };

/* An input that holds `count` roles, from `first` on. The roles are query, key and value, in that order. */
typedef struct {
  const char *name;
  int first, count;
} mf_mha_source;

/* The operator's first inputs. It starts with each role alone, so a role's number finds its name. */
extern const mf_mha_source mf_mha_sources[MF_MHA_SOURCES];

static inline bool mf_mha_holds(const mf_mha_source *source, int role) {
  return role >= source->first && role < source->first + source->count;
}
