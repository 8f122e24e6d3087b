int printf(const char *, ...);
unsigned idle(void), mix(const unsigned *, unsigned), branchy(const unsigned *, unsigned);
double smooth(const unsigned *, unsigned);

__attribute__((noinline)) unsigned scramble(unsigned x) { return (x ^ x >> 15) * 2246822519u; }

int main(int count, char **arguments) {
  unsigned seeds[36];
  for (unsigned i = 0; i < 36; i++) seeds[i] = scramble(i + count);
  printf("%u %u %u %a\n", idle(), mix(seeds, 1000), branchy(seeds, 1000), smooth(seeds, 5));
}
