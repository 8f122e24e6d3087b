/* What every program is linked with: `show`, and on bare metal the vectors and the start-up code. */
#ifdef __linux__
#include <stdio.h>
static void print(const char *text) { fputs(text, stdout), fflush(stdout); }
#else
enum { WRITE = 4, EXIT = 0x18, SUCCESS = 0x20026, FAILURE = 0x20023 };
extern unsigned __data_start[], __data_end[], __data_source[], __stack[], __tls_base[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);
void _set_tls(void *);
int sys_semihost(int call, unsigned argument), main(void);

static void print(const char *text) { sys_semihost(WRITE, (unsigned)text); }

__attribute__((aligned(4))) void fault(void) {
  print("fault\n");
  sys_semihost(EXIT, FAILURE);
}

/* QEMU's RAM starts out as zeroes, so .bss needs no clearing. */
void start(void) {
  volatile unsigned *to = __data_start, *from = __data_source;
  while (to < __data_end) *to++ = *from++;
  _set_tls(__tls_base);
  for (void (**each)(void) = __init_array_start; each < __init_array_end; each++) (*each)();
  sys_semihost(EXIT, main() ? FAILURE : SUCCESS);
}

#ifdef __arm__
#define HANDLER(n) __attribute__((weak, alias("fault"))) void handler##n(void);
HANDLER(0) HANDLER(1) HANDLER(2) HANDLER(3)
__attribute__((section(".vectors"))) void *const _start[16] = {
    __stack, start, handler3, fault, [11] = handler0, [14] = handler1, [15] = handler2};
#else
__attribute__((section(".vectors"), naked)) void _start(void) {
  __asm__("la sp, __stack; la t0, fault; csrw mtvec, t0; tail start");
}
#endif
#endif

void show(const char *label, unsigned value) {
  char digits[] = " ........\n";
  for (int i = 8; i; i--, value >>= 4) digits[i] = "0123456789abcdef"[value & 15];
  print(label);
  print(digits);
}
