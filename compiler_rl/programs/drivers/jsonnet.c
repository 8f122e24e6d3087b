// Evaluates a program, and then formats its source.
#include <stdio.h>

#include "libjsonnet.h"
#include "libjsonnet_fmt.h"

#include "opaque.h"

static const char source[] =
    "local port(n) = {name: 'uart%d' % n, speed: 9600 * n};\n"
    "{ports: [port(n) for n in std.range(1, 3)], hash: std.md5('ports'),\n"
    " more: std.parseYaml('a: [1, 2]') + std.parseJson('{\"b\": true}')}\n";

int main(void) {
  struct JsonnetVm *vm = jsonnet_make();
  int failed = 0, malformed = 0;
  puts(jsonnet_evaluate_snippet(vm, OPAQUE("ports"), OPAQUE(source), &failed));
  puts(jsonnet_fmt_snippet(vm, OPAQUE("ports"), OPAQUE(source), &malformed));
  jsonnet_destroy(vm);
  return failed || malformed;
}
