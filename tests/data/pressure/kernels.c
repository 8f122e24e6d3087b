// Functions with more live values than x86 has registers, and one with none to speak of.
#define EACH(F) F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) \
  F(15) F(16) F(17) F(18) F(19) F(20) F(21) F(22) F(23) F(24) F(25) F(26) F(27) F(28) F(29) F(30) \
  F(31) F(32) F(33) F(34) F(35)

unsigned scramble(unsigned);

unsigned idle(void) { return 7; }

unsigned mix(const unsigned *seeds, unsigned rounds) {
  unsigned last = 1;
#define LOAD(i) unsigned v##i = seeds[i];
  EACH(LOAD)
  while (rounds--) {
#define STIR(i) last = v##i = (v##i ^ last >> (i % 7 + 1)) * (2 * i + 3);
    EACH(STIR)
  }
#define FOLD(i) last = last * 31 + v##i;
  EACH(FOLD)
  return last;
}

unsigned branchy(const unsigned *seeds, unsigned rounds) {
  unsigned last = 1;
  EACH(LOAD)
  while (rounds--) {
    if (last & 4) {
      last = scramble(last + v1) + v2 * v3;
      v4 += last ^ v5;
    } else if (last & 8) {
      EACH(STIR)
    }
    for (unsigned i = 0; i < (last & 3); i++) v6 = v6 * v7 + (v8 ^= v9 + i);
    last += v6 + rounds;
  }
  EACH(FOLD)
  return last;
}

double smooth(const unsigned *seeds, unsigned rounds) {
  double last = 1;
#define LOAD_REAL(i) double v##i = seeds[i] & 255;
  EACH(LOAD_REAL)
  while (rounds--) {
#define AVERAGE(i) last = v##i = (v##i + last) / (2 + i % 3);
    EACH(AVERAGE)
  }
  EACH(FOLD)
  return last;
}
