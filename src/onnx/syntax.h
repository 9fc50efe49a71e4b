/* ONNX's textual syntax: its words, and the ways between it and messages. For onnx/ alone. */
#pragma once

#include "onnx/import.h"

/* "float", "int64" ...; "undefined" for a number that names no type. */
const char *mf_syntax_element_name(int type);
/* -1 if the word names no element type. */
int mf_syntax_element_named(const char *word);
/* "ints", "graph" ...; NULL for a number that names no kind of attribute. */
const char *mf_syntax_kind_name(int kind);
/* Whether the word begins a type, or is a number (inf, nan). */
bool mf_syntax_is_type(const char *word);
bool mf_syntax_is_number(const char *word);
/* The length of the identifier that begins the text, or 0. */
size_t mf_syntax_word_length(const char *text);

/* Fills a model from mf_source_model_new. `text` ends in a NUL, which `size` does not count.
 * Errors begin "NAME:LINE:". */
mf_status mf_text_import(mf_model *model, const char *text, size_t size, const char *name, mf_error *err);
