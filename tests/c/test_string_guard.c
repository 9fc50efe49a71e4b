/* The sandbox rehearses each string search, which bounds Lua's own only if the two take the same path. */
#include "script/sandbox/guard_strings.c" // NOLINT(bugprone-suspicious-include)

#include <lualib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* The end of the match at the start of the subject, nil for none, or false for a malformed pattern. */
static int rehearsed_end(lua_State *L) {
  rehearsal r;
  begin(L, &r);
  r.capture_count = 0;
  const char *end = match(&r, r.subject, r.pattern);
  if (r.is_malformed)
    lua_pushboolean(L, false);
  else if (end)
    lua_pushinteger(L, end - r.subject);
  else
    lua_pushnil(L);
  return 1;
}

static void agrees_with_lua_on_random_patterns(void **state) {
  (void)state;
  const char *script =
      "math.randomseed(1)\n"
      "local function draw(pieces, most)\n"
      "  local text = ''\n"
      "  for _ = 1, math.random(0, most) do text = text .. pieces[math.random(#pieces)] end\n"
      "  return text\n"
      "end\n"
      "local letters = {'a', 'a', 'a', 'b', '1', 'A', ' ', '(', ')', ']', '-', '^', '%', '\\0', '\\xe9'}\n"
      "local items = {'a', 'a', 'b', '.', '.', '*', '+', '-', '?', '(', ')', '()', '(.)', '[', ']', '^', "
      "'$', '%',\n"
      "  '%a', '%D', '%s', '%z', '%1', '%2', '%0', '%b()', '%baa', '%b', '%f', '%f[%w]', '[^a]', '[a-c]', "
      "'\\0'}\n"
      "local outcomes = {}\n"
      "for _ = 1, 100000 do\n"
      "  local subject, pattern = draw(letters, 6), draw(items, 5)\n"
      "  local ran, why, expected = pcall(string.find, subject, '^' .. pattern)\n"
      "  if not ran then expected = false end\n"
      "  local found = rehearsed_end(subject, pattern)\n"
      "  -- Lua finds an open capture only once it has matched.\n"
      "  if not ran and why:find 'unfinished capture' then expected = found or 0 end\n"
      "  assert(found == expected, ('%q on %q: %s, not %s'):format(pattern, subject, found, expected))\n"
      "  outcomes[type(found)] = true\n"
      "end\n"
      "assert(outcomes.number and outcomes.boolean and outcomes['nil'])";
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  lua_register(L, "rehearsed_end", rehearsed_end);
  if (luaL_dostring(L, script)) fail_msg("%s", lua_tostring(L, -1));
  lua_close(L);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_lua_on_random_patterns)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
