/* Part of moonfuse.h: files, JSON strings, .npy arrays and spelling help, for programs like the moonfuse
 * command. */
#ifndef MOONFUSE_SUPPORT_H
#define MOONFUSE_SUPPORT_H

#include "basics.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Files ---- */

typedef struct {
  char *data; /* followed by a NUL that `size` does not count */
  size_t size;
} mf_bytes;

/* Reads to the end, so a pipe will do. More than `limit` bytes are MF_ELIMIT. The caller frees out->data. */
MF_API mf_status mf_file_read(const char *path, size_t limit, mf_bytes *out, mf_error *err);
/* Replaces the file atomically. A device or a pipe is written directly. */
MF_API mf_status mf_file_write(const char *path, const void *data, size_t size, mf_error *err);
/* Fails with "cannot VERB PATH: " and what errno says. */
MF_API mf_status mf_fail_errno(mf_error *err, const char *verb, const char *path);
/* In either case of letters. */
MF_API bool mf_path_ends_with(const char *path, const char *suffix);
/* Whether an output of this name goes to standard output: "-", /dev/stdout and the like. */
MF_API bool mf_path_is_stdout(const char *path);

/* ---- JSON ---- */

/* The text as a JSON string, in which bytes that are not UTF-8 become U+FFFD. The caller frees it with
 * free(). NULL without memory. */
MF_API char *mf_json_quote(const char *text);

/* ---- numpy's .npy format, in memory ---- */

/* The type itself if numpy has it; otherwise the one of numpy's that holds all its values (float32 for
 * bfloat16, int8 for int4), or MF_UNDEFINED. */
MF_API mf_type mf_npy_type(mf_type type);
/* Reads versions 1 to 3, in either byte order, row-major or column-major. The tensor lies over `bytes`, which
 * must be aligned as malloc's are and are changed in place. Raw 2-byte items, which is how numpy saves
 * bfloat16, are read as that. */
MF_API mf_status mf_npy_parse(void *bytes, size_t size, mf_tensor *out, mf_error *err);

typedef struct {
  char bytes[384];
  size_t size;
} mf_npy_header;

/* What precedes the row-major elements of a tensor whose type numpy has. */
MF_API mf_npy_header mf_npy_header_for(const mf_tensor *tensor);

/* ---- "Did you mean": the known name that is nearest to a mistyped one ---- */

/* Start from {.typed = name} and offer each known name. Of equally near ones the first wins. */
typedef struct {
  const char *typed;
  const char *best; /* NULL while nothing is near enough to be worth saying */
  int distance;
} mf_suggestion;

/* Keeps the pointer, not a copy. */
MF_API void mf_suggestion_offer(mf_suggestion *suggestion, const char *known);

typedef struct {
  char text[96];
} mf_suggestion_string;

/* `; did you mean "Softmax"?` or nothing, to end a message. */
MF_API mf_suggestion_string mf_suggestion_text(const mf_suggestion *suggestion);

#ifdef __cplusplus
}
#endif
#endif
