/* What the private copies of Lua and jansson have in place of the standard streams (mk/private.mk). */
#include <stdio.h>

FILE *mf_private_stdin, *mf_private_stdout, *mf_private_stderr;

__attribute__((constructor)) static void find_streams(void) {
  mf_private_stdin = stdin;
  mf_private_stdout = stdout;
  mf_private_stderr = stderr;
}
