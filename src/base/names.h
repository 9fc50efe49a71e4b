/* Comparing the names of ops, domains and attributes, which rewriting does all the time. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* The address or the first letter settles nearly every comparison, without a call. */
static inline bool mf_same_name(const char *a, const char *b) {
  return a == b || (*a == *b && (!*a || strcmp(a, b) == 0));
}
