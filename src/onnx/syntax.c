#include "onnx/syntax.h"

/* The types that follow those of mf_type. */
enum { FLOAT6E2M3 = 27, FLOAT6E3M2 };

const char *mf_syntax_element_name(int type) {
  switch (type) {
  case MF_FLOAT32: return "float";
  case MF_FLOAT64: return "double";
  case FLOAT6E2M3: return "float6e2m3";
  case FLOAT6E3M2: return "float6e3m2";
  default: return mf_type_name(type);
  }
}

int mf_syntax_element_named(const char *word) {
  for (int type = 0; type <= FLOAT6E3M2; type++)
    if (strcmp(word, mf_syntax_element_name(type)) == 0) return type;
  return -1;
}

const char *mf_syntax_kind_name(int kind) {
  static const char *const names[] = {
      NULL,      "float",   "int",    "string",        "tensor",         "graph",      "floats",     "ints",
      "strings", "tensors", "graphs", "sparse_tensor", "sparse_tensors", "type_proto", "type_protos"};
  return kind > 0 && kind < MF_COUNT(names) ? names[kind] : NULL;
}

bool mf_syntax_is_type(const char *word) {
  static const char *const others[] = {"seq", "map", "optional", "sparse_tensor", "opaque"};
  for (int i = 0; i < MF_COUNT(others); i++)
    if (strcmp(word, others[i]) == 0) return true;
  return mf_syntax_element_named(word) >= 0;
}

bool mf_syntax_is_number(const char *word) {
  return strcasecmp(word, "inf") == 0 || strcasecmp(word, "infinity") == 0 || strcasecmp(word, "nan") == 0;
}

size_t mf_syntax_word_length(const char *text) {
  size_t length = 0;
  for (char c; (c = text[length]); length++)
    if (!((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (length && c >= '0' && c <= '9')))
      break;
  return length;
}
