// Compresses a text at every quality, and expands it again.
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <stdio.h>
#include <string.h>

#include "opaque.h"

enum { SIZE = 30000 };
static uint8_t text[SIZE], packed[2 * SIZE], unpacked[SIZE];

int main(void) {
  for (unsigned at = 0, n = 1; at < SIZE - 60; ++n)
    at += sprintf((char *)text + at, "Paragraph %u of the information: %x\n", n,
                  n * n % 977);
  int failed = 0;
  for (int quality = BROTLI_MIN_QUALITY; quality <= BROTLI_MAX_QUALITY;
       ++quality) {
    size_t size = OPAQUE(sizeof packed), unpacked_size = OPAQUE(SIZE);
    memset(unpacked, 0, SIZE);
    failed |= !BrotliEncoderCompress(OPAQUE(quality), OPAQUE(14 + quality % 9),
                                     OPAQUE(quality % 3), OPAQUE(SIZE),
                                     OPAQUE(text), &size, OPAQUE(packed));
    failed |= BrotliDecoderDecompress(size, OPAQUE(packed), &unpacked_size,
                                      OPAQUE(unpacked)) !=
              BROTLI_DECODER_RESULT_SUCCESS;
    failed |= memcmp(text, unpacked, SIZE) != 0;
    unsigned sum = 0;
    for (size_t i = 0; i < size; ++i)
      sum = sum * 31 + packed[i];
    printf("%d: %zu %08x\n", quality, size, sum);
  }
  return failed;
}
