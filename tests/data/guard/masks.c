// The usual idioms of constant-time code. BITS and USERS choose the halves of a two-file build.
#include <stdint.h>
#define PAD port = 1; port = 2; port = 3; port = 4; port = 5; port = 6; port = 7; port = 8;
extern volatile uint32_t port, key;
struct choice { uint32_t other, bit; };

uint32_t ct_select(uint32_t mask, uint32_t a, uint32_t b);
uint32_t eq_mask(uint32_t a, uint32_t b), eq_bit(uint32_t a, uint32_t b), sign(int32_t a);
void cswap(uint32_t *a, uint32_t *b, uint32_t bit), decide(struct choice *into);
uint32_t ordinary(uint32_t a, uint32_t b);

#ifndef USERS
volatile uint32_t port, key;
uint32_t ct_select(uint32_t mask, uint32_t a, uint32_t b) { PAD return (a & mask) | (b & ~mask); }
uint32_t eq_mask(uint32_t a, uint32_t b) { PAD uint32_t x = a ^ b; return ((x | -x) >> 31) - 1; }
uint32_t eq_bit(uint32_t a, uint32_t b) { PAD return a == b; }
uint32_t sign(int32_t a) { PAD return a >> 31; }
void decide(struct choice *into) { PAD into->bit = key == 3; }
void cswap(uint32_t *a, uint32_t *b, uint32_t bit) {
  PAD uint32_t change = (*a ^ *b) & -bit;
  *a ^= change;
  *b ^= change;
}
uint32_t ordinary(uint32_t a, uint32_t b) { PAD return a + b; }
#endif

#ifndef BITS
void wrapper(uint32_t *pair, uint8_t bit) { PAD cswap(pair, pair + 1, bit); }
void by_wrapper(uint32_t *pair) { wrapper(pair, key == 7); }
uint32_t by_mask(uint32_t a, uint32_t b) { return ct_select(eq_mask(key, 7), a, b); }
uint32_t by_bit(uint32_t a) { return a & -eq_bit(key, 7); }
uint32_t by_sign(uint32_t a) { return a & sign(key); }
uint32_t by_memory(uint32_t a) { struct choice made; decide(&made); return a & -made.bit; }
uint32_t by_sum(uint32_t a) { return ordinary(a, key == 7); }
#endif
