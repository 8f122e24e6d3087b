// Runs a script that goes through the compiler, the collector and the
// libraries.
#include <stdio.h>

#include "lauxlib.h"
#include "lua.h"
#include "lualib.h"

#include "opaque.h"

static const char script[] =
    "local sieve, primes = {}, {}\n"
    "for n = 2, 2000 do\n"
    "  if not sieve[n] then\n"
    "    primes[#primes + 1] = n\n"
    "    for multiple = n * n, 2000, n do sieve[multiple] = true end\n"
    "  end\n"
    "end\n"
    "table.sort(primes, function(a, b) return a % 97 * 2000 + a < b % 97 * "
    "2000 + b end)\n"
    "print(#primes, table.concat(primes, ' ', 1, 12))\n"
    "local Pair = {}\n"
    "Pair.__add = function(a, b) return setmetatable({a[1] + b[1], a[2] ~ "
    "b[2]}, Pair) end\n"
    "Pair.__tostring = function(a) return ('(%.3f, %x)'):format(a[1], a[2]) "
    "end\n"
    "local sum = setmetatable({0, 0}, Pair)\n"
    "for i, prime in ipairs(primes) do sum = sum + {math.sqrt(prime) / i, "
    "prime << 3} end\n"
    "print(sum, 7 // 2, -7 % 3, 2 ^ 10, math.floor(1e3 * math.sin(1)))\n"
    "local words = coroutine.wrap(function()\n"
    "  for word in ('the quick (brown) fox'):gmatch('%a+') do "
    "coroutine.yield(word) end\n"
    "end)\n"
    "for word in words do print(word:upper():reverse(), word:gsub('[aeiou]', "
    "'<%0>')) end\n"
    "print(pcall(function() local t; return t.field end))\n"
    "print(load('return 1 +'))\n"
    "print(load(string.dump(function(...) return select('#', ...) end))(1, 2, "
    "3))\n"
    "print(string.unpack('<i3z', string.pack('<i3z', -5, 'packed')))\n"
    "print(utf8.len(utf8.char(228, 8364, 65)), debug.getinfo(1, "
    "'l').currentline)\n"
    "local weak = setmetatable({{}}, {__mode = 'v'})\n"
    "collectgarbage('generational'); collectgarbage()\n"
    "do local _ <close> = setmetatable({}, {__close = function() print(#weak) "
    "end}) end\n";

int main(void) {
  lua_State *state = luaL_newstate();
#ifdef __linux__
  luaL_openlibs(state);
#else // The other libraries need an operating system.
  static const luaL_Reg libraries[] = {
      {"_G", luaopen_base},     {"coroutine", luaopen_coroutine},
      {"table", luaopen_table}, {"string", luaopen_string},
      {"math", luaopen_math},   {"utf8", luaopen_utf8},
      {"debug", luaopen_debug}, {NULL, NULL}};
  for (const luaL_Reg *each = libraries; each->name; ++each)
    luaL_requiref(state, each->name, each->func, 1);
#endif
  int failed = luaL_dostring(state, OPAQUE(script));
  if (failed)
    puts(lua_tostring(state, -1));
  lua_close(state);
  return failed;
}
