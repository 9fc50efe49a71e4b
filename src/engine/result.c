#include "engine/result.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT, REMARKS, ESCAPE = 27, DELETE = 127 };

mf_whole_result *mf_result_new(void) {
  mf_whole_result *result = calloc(1, sizeof *result);
  if (!result) return NULL;
  result->text = open_memstream(&result->written[TEXT], &result->written_size[TEXT]);
  result->remarks = open_memstream(&result->written[REMARKS], &result->written_size[REMARKS]);
  result->shown.json = "{}";
  if (result->text && result->remarks) return result;
  mf_result_free(&result->shown);
  return NULL;
}

static void close_streams(mf_whole_result *result) {
  if (result->text) fclose(result->text);
  if (result->remarks) fclose(result->remarks);
  free(result->written[TEXT]);
  free(result->written[REMARKS]);
  result->text = result->remarks = NULL;
  result->written[TEXT] = result->written[REMARKS] = NULL;
}

void mf_result_free(mf_result *result) {
  mf_whole_result *whole = (mf_whole_result *)result;
  if (!whole) return;
  close_streams(whole);
  mf_arena_free(&whole->arena);
  mf_arena_free(&whole->report.arena);
  free(whole->bytes);
  free(whole);
}

/* Into the arena and not by json_dumps, whose memory comes from an allocator that the host may have set. */
mf_status mf_result_set_json(mf_whole_result *result, json_t *json, mf_error *err) {
  size_t size = json ? json_dumpb(json, NULL, 0, 0) : 0;
  char *text = size ? MF_NEW(&result->arena, char, size + 1) : NULL;
  if (text && json_dumpb(json, text, size, 0) != size) text = NULL;
  json_decref(json);
  if (!text) return mf_fail_memory(err);
  result->shown.json = text;
  return MF_OK;
}

/* mf_say lets no escape through but those of its own colours. */
static const char *without_colours(mf_arena *arena, const char *coloured) {
  char *plain = MF_NEW(arena, char, strlen(coloured) + 1), *end = plain;
  for (const char *c = coloured; plain && *c; c++) {
    size_t digits = c[0] == ESCAPE && c[1] == '[' ? strspn(c + 2, "0123456789") : 0;
    if (digits && c[2 + digits] == 'm')
      c += 2 + digits;
    else
      *end++ = *c;
  }
  return plain;
}

mf_status mf_result_set_text(mf_whole_result *result, mf_error *err) {
  if (fflush(result->text) != 0 || ferror(result->text) || fflush(result->remarks) != 0 ||
      ferror(result->remarks))
    return mf_fail_memory(err);
  const char *coloured = mf_arena_string(&result->arena, result->written[TEXT]),
             *text = without_colours(&result->arena, result->written[TEXT]),
             *remarks = without_colours(&result->arena, result->written[REMARKS]);
  if (!coloured || !text || !remarks) return mf_fail_memory(err);
  result->shown.coloured = coloured;
  result->shown.text = text;
  result->shown.remarks = remarks;
  return MF_OK;
}

mf_status mf_result_finish(mf_whole_result *result, mf_status status, mf_result **out, mf_error *err) {
  if (out) *out = NULL;
  if (!result) return mf_fail_memory(err);
  if (status == MF_OK && !result->shown.text)
    status = result->arena.failed ? mf_fail_memory(err) : mf_result_set_text(result, err);
  close_streams(result);
  if (status == MF_OK && out)
    *out = &result->shown;
  else
    mf_result_free(&result->shown);
  return status;
}

void mf_say(FILE *stream, mf_style style, const char *format, ...) {
  static const int codes[] = {[MF_STYLE_BOLD] = 1,
                              [MF_STYLE_DIM] = 2,
                              [MF_STYLE_GOOD] = 32,
                              [MF_STYLE_WARNING] = 33,
                              [MF_STYLE_BAD] = 31};
  char *text = NULL;
  va_list args;
  va_start(args, format);
  if (vasprintf(&text, format, args) < 0) text = NULL;
  va_end(args);

  if (style != MF_STYLE_PLAIN) fprintf(stream, "\033[%dm", codes[style]);
  for (const unsigned char *c = (const unsigned char *)(text ? text : "(out of memory)\n"); *c; c++) {
    if ((*c < ' ' || *c == DELETE) && *c != '\n' && *c != '\t')
      fprintf(stream, "\\x%02x", *c);
    else
      putc_unlocked(*c, stream);
  }
  if (style != MF_STYLE_PLAIN) fputs("\033[0m", stream);
  free(text);
}
