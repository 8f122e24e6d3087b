/* The start of every generated source, in C or C++. All that differs by processor is here. */
#ifdef __cplusplus
#define UNMANGLED extern "C"
#else
#define UNMANGLED extern
#endif
#define APART __attribute__((noinline))

typedef unsigned u32;
typedef unsigned long long u64;
typedef u32 Function(u32, u32);
struct Record { u32 word[6]; unsigned short half; unsigned char byte; };

UNMANGLED void show(const char *label, u32 value);
extern volatile u32 port;
extern u32 g0, g1, g2, g3;
extern struct Record records[4];

/* Hides a value from the optimiser. */
#define HIDDEN(value) ({ __typeof__(&*(value)) volatile hidden = (value); hidden; })
static inline u32 input(u32 value) { volatile u32 hidden = value; return hidden; }

#if defined __x86_64__
#define ADD(to, value) __asm__("addl %1, %0" : "+r"(to) : "r"(value) : "cc")
#define ADD_CONSTANT(to, value) __asm__("addl %1, %0" : "+r"(to) : "i"(value) : "cc")
#define JUMP_IF(value, label) __asm__ goto("testl %0, %0; jnz %l1" : : "r"(value) : "cc" : label)
#define RETURN_SUM "leal (%rdi, %rsi), %eax; ret"

#elif defined __arm__
#define ADD(to, value) __asm__("adds %0, %0, %1" : "+l"(to) : "l"(value) : "cc")
#define ADD_CONSTANT(to, value) __asm__("adds %0, %1" : "+l"(to) : "i"(value) : "cc")
#define JUMP_IF(value, label) \
  __asm__ goto("cmp %0, #0; beq 1f; bl %l1; 1:" : : "l"(value) : "cc", "lr" : label)
#define RETURN_SUM "adds r0, r0, r1; bx lr"
#define PC() ({ u32 pc; __asm__ volatile("mov %0, pc" : "=r"(pc)); pc; })
#define ENTER_HANDLER()
/* The handlers are those of SVCall, PendSV, SysTick and NMI. */
#define RAISE(n) do { \
    if (n) *(volatile u32 *)0xE000ED04 = 1u << (n == 1 ? 28 : n == 2 ? 26 : 31); \
    else __asm__ volatile("svc 0" ::: "memory"); \
    __asm__ volatile("dsb; isb" ::: "memory"); \
  } while (0)

#else
#define ADD(to, value) __asm__("add %0, %0, %1" : "+r"(to) : "r"(value))
#define ADD_CONSTANT(to, value) __asm__("addi %0, %0, %1" : "+r"(to) : "i"(value))
#define JUMP_IF(value, label) __asm__ goto("bnez %0, %l1" : : "r"(value) : : label)
#define RETURN_SUM "add a0, a0, a1; ret"
#define PC() ({ u32 pc; __asm__ volatile("auipc %0, 0" : "=r"(pc)); pc; })
#define ENTER_HANDLER() __asm__ volatile("csrr t0, mepc; addi t0, t0, 4; csrw mepc, t0" ::: "t0")
#define RAISE(n) __asm__ volatile( \
    "csrrw t0, mtvec, %0; ecall; csrw mtvec, t0" : : "r"(handler##n) : "t0", "memory")
#endif
