// Reset and vectors. Output and the exit status reach the host by semihosting.
#include <stdint.h>
#include <string.h>
#include <unistd.h>

extern char copy_start[], copy_end[], copy_source[], tls_start[], zero_end[], stack_top[];
extern void (*__init_array_start[])(void), (*__init_array_end[])(void);
void _set_tls(void *block);
int main(void);

void reset(void) {
  *(volatile uint32_t *)0xE000ED88 |= 0xF << 20;  // Turns the FPU on.
  __asm__ volatile("dsb; isb" ::: "memory");
  memcpy(copy_start, copy_source, copy_end - copy_start);
  memset(copy_end, 0, zero_end - copy_end);
  _set_tls(tls_start);
  for (void (**each)(void) = __init_array_start; each != __init_array_end; ++each) (*each)();
  _exit(main());
}

static void fault(void) { _exit(70); }

__attribute__((used, section(".vectors"))) static const struct {
  char *stack;
  void (*handlers[6])(void);
} vectors = {stack_top, {reset, fault, fault, fault, fault, fault}};
