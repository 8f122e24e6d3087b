// Compresses a text at several levels, and expands it again.
#include <stdio.h>
#include <string.h>

#include "zstd.h"

#include "opaque.h"

enum { SIZE = 20000 };
static char text[SIZE], packed[2 * SIZE], unpacked[SIZE];

int main(void) {
  for (unsigned at = 0, n = 1; at < SIZE - 40; ++n)
    at += sprintf(text + at, "line %u of the text: %x\n", n, n * n % 977);
  int failed = 0;
  for (int level = 1; level <= 19; level += 3) {
    size_t size = ZSTD_compress(OPAQUE(packed), OPAQUE(sizeof packed),
                                OPAQUE(text), OPAQUE(SIZE), OPAQUE(level));
    printf("%d: %zu\n", level, size);
    failed |= ZSTD_decompress(OPAQUE(unpacked), OPAQUE(SIZE), OPAQUE(packed),
                              size) != SIZE ||
              memcmp(text, unpacked, SIZE);
  }
  return failed;
}
