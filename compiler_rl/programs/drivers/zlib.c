// Compresses a text at several levels with every strategy, and expands it
// again.
#include <stdio.h>
#include <string.h>

#include "zlib.h"

#include "opaque.h"

enum { SIZE = 20000 };
static unsigned char text[SIZE], packed[2 * SIZE], unpacked[SIZE],
    window[1 << 15];
static const unsigned char dictionary[] = "line of the text";

static int round_trip(int level, int strategy, int window_bits) {
  z_stream first = {0}, out, in = {0};
  deflateInit2(&first, OPAQUE(1), Z_DEFLATED, window_bits, OPAQUE(6),
               OPAQUE(Z_DEFAULT_STRATEGY));
  if (window_bits <= 15)
    deflateSetDictionary(&first, OPAQUE(dictionary), OPAQUE(sizeof dictionary));
  deflateCopy(&out, &first);
  deflateEnd(&first);
  out.next_out = packed;
  out.avail_out = deflateBound(&out, SIZE) + 100;
  deflateParams(&out, level, strategy);
  out.next_in = text;
  out.avail_in = OPAQUE(SIZE / 2);
  deflate(&out, OPAQUE(Z_FULL_FLUSH));
  out.avail_in = OPAQUE(SIZE / 2);
  deflate(&out, OPAQUE(Z_FINISH));
  printf("%d %d %d: %lu %08lx\n", level, strategy, window_bits, out.total_out,
         crc32(0, packed, out.total_out));

  memset(unpacked, 0, SIZE);
  inflateInit2(&in, window_bits);
  in.next_in = packed;
  in.avail_in = out.total_out;
  in.next_out = unpacked;
  in.avail_out = SIZE;
  if (window_bits < 0 || inflate(&in, OPAQUE(Z_NO_FLUSH)) == Z_NEED_DICT)
    inflateSetDictionary(&in, OPAQUE(dictionary), OPAQUE(sizeof dictionary));
  int status = inflate(&in, OPAQUE(Z_FINISH));
  inflateEnd(&in);
  deflateEnd(&out);
  return status != Z_STREAM_END || memcmp(text, unpacked, SIZE);
}

static unsigned no_more_input(void *unused, unsigned char **next) { return 0; }

static int add_to_checksum(void *sum, unsigned char *bytes, unsigned count) {
  *(uLong *)sum =
      adler32_combine(*(uLong *)sum, adler32(1, bytes, count), count);
  return 0;
}

static int expand_by_callbacks(void) {
  uLongf size = sizeof packed;
  uLong sum = 1;
  compress(packed, &size, OPAQUE(text), OPAQUE(SIZE));
  z_stream in = {.next_in = packed + 2, .avail_in = size - 2};
  inflateBackInit(&in, OPAQUE(15), window);
  inflateBack(&in, no_more_input, NULL, add_to_checksum, &sum);
  inflateBackEnd(&in);
  printf("%08lx\n", sum);
  return sum != adler32(1, OPAQUE(text), OPAQUE(SIZE));
}

int main(void) {
  for (unsigned at = 0, n = 1; at < SIZE - 40; ++n)
    at +=
        sprintf((char *)text + at, "line %u of the text: %x\n", n, n * n % 977);
  int failed = expand_by_callbacks();
  static const int formats[] = {15, -15, 31};
  for (int level = 0; level <= 9; level += 3)
    for (int strategy = Z_DEFAULT_STRATEGY; strategy <= Z_FIXED; ++strategy)
      failed |= round_trip(OPAQUE(level), OPAQUE(strategy),
                           OPAQUE(formats[(level + strategy + level / 3) % 3]));
  return failed;
}
