"""What generated programs are made of. Each shape is something that an optimiser can get wrong.

writer.py explains the holes in the templates.
"""

import dataclasses
import random

from .machines import Machine
from .writer import Writer


@dataclasses.dataclass
class Draft:
    machine: Machine
    is_cxx: bool
    writer: Writer
    wrapped: list[str] = dataclasses.field(default_factory=list)

    @property
    def chance(self) -> random.Random:
        return self.writer.chance


def generate(chance: random.Random, machine: Machine, is_cxx: bool) -> Draft:
    draft = Draft(machine, is_cxx, Writer(chance))
    call_graph(draft)
    # What only some programs can have would else be rare.
    special = [ram_routines, interrupts] * machine.is_board
    special += [classes, *[exceptions] * machine.has_exceptions] * is_cxx
    chosen = [shape for shape in special if chance.random() < 0.55]
    for shape in chosen + chance.sample(_EVERYWHERE, _SHAPES_IN_A_PROGRAM - len(chosen)):
        shape(draft)
    return draft


def call_graph(draft: Draft) -> None:
    """Layers of functions with each linkage, which call the layers before them."""
    writer, function = draft.writer, "u32 f@(u32 x, u32 y)"
    for body in ("{ return $E; }", "{ $S return $E; }", "{ $S return x + y; }"):
        if linkage := draft.chance.choice(("", "", "static", "static inline")):
            header, code = f"$A {linkage} {function} {body}", ""
        else:
            header, code = f"{function};", f"$A {function} {body}"
        writer.callees += (f"f{n}" for n in writer.family("call", code, "f@(x, $E)", header=header))


def aliasing(draft: Draft) -> None:
    """Accessors with the same instructions, which differ only in the types that they access."""
    kind = draft.chance.choice(("int", "u32", "short", "u64"))
    draft.writer.family(
        "aliasing",
        """
struct Part@ part@;
u32 use@(u32 x, u32 y) {
  struct Part@ *part = HIDDEN(&part@);
  part->value = 1;
  set@(HIDDEN(&part@), x);
  y += part->value;
  return y + exchange@(HIDDEN(&part@), part, y);
}""",
        "use@(x, y)",
        header=f"""
struct Part@ {{ {kind} value, limit; }};
void set@(struct Part@ *part, u32 x);
u32 exchange@(struct Part@ *to, struct Part@ *from, u32 x);""",
        elsewhere="""
void set@(struct Part@ *part, u32 x) { part->value = x; }
$A u32 exchange@(struct Part@ *to, struct Part@ *from, u32 x) {
  to->value = x;
  return (u32)from->value * $K + 1;
}""",
    )


def arrays(draft: Draft) -> None:
    """Variable-length arrays in nested scopes and in a loop, and alloca."""
    draft.writer.family(
        "arrays",
        """
static APART void fill@(u32 *to, u32 count, u32 x) { while (count--) *to++ = x++ | 1; }
static APART u32 sum@(const u32 *from, u32 count) {
  volatile u32 scratch[32];
  u32 x = 0;
  for (int i = 0; i < 32; i++) scratch[i] = i;
  while (count--) x = x * 3 + *from++;
  return x + scratch[1];
}
$A u32 nested@(u32 count, u32 more, u32 x) {
  u32 outer[count];
  {
    u32 inner[more];
    fill@(inner, more, x);
    if (!inner[0]) __builtin_trap();
    port = x;
    for (u32 i = 0; i < count; i++) outer[i] = inner[i] + $K;
  }
  return sum@(outer, count);
}
static u32 borrow@(u32 x, u32 y) {
  u32 count = x % 7 + 1, *block = (u32 *)__builtin_alloca(count * sizeof(u32));
  fill@(block, count, $E);
  return sum@(block, count);
}
u32 repeat@(u32 x, u32 y) {
  for (int i = 0; i < 3; i++) {
    u32 count = y % 5 + 1, row[count];
    fill@(row, count, x);
    x += borrow@(x, y) + sum@(row, count);
  }
  return x;
}""",
        "nested@(x % 8 + 8, y % 8 + 16, repeat@(x, y))",
    )


def thread_locals(draft: Draft) -> None:
    draft.writer.family(
        "thread_locals",
        """
__thread u32 sent@ = $K, lost@;
APART u32 count@(u32 x, u32 y) {
  if (x % 2) { port = 1; return sent@ * y + 3; }
  port = 2;
  port = 3;
  return lost@ * y + 3;
}
$A u32 note@(u32 x, u32 y) { sent@ += x; $S lost@ += y; return count@(x, y); }""",
        "note@(x, y)",
    )


def assembly(draft: Draft) -> None:
    """Operands that must stay constants, local labels, asm goto and naked functions."""
    draft.writer.family(
        "assembly",
        """
__attribute__((naked)) u32 bare@(u32 x, u32 y) { __asm__(RETURN_SUM); }
$A static u32 mix@(u32 x, u32 y) {
  if (x % 2) { port = x; ADD_CONSTANT(y, 3); } else { ADD(x, y); ADD_CONSTANT(y, 5); }
  JUMP_IF(y % 4, done);
  x += $E;
done:
  return bare@(x, y);
}""",
        "mix@(mix@(x, y), $K)",
    )


def jumps(draft: Draft) -> None:
    """setjmp, and a computed goto."""
    draft.writer.family(
        "jumps",
        """
static jmp_buf buffer@;
$A static u32 risk@(u32 x, u32 y) { $S if (x % 3) longjmp(buffer@, x % 3); return y; }
static u32 attempt@(u32 x, u32 y) {
  volatile u32 tries = 0, total = x;
  if (setjmp(buffer@)) total += y;
  if (++tries < 4) { u32 got = risk@(x + tries, total); total += got; }
  return total + x * y;
}
u32 thread@(u32 x, u32 y) {
  static void *const labels[] = {&&add, &&flip, &&done};
  int left = 4;
add:
  x += $E;
  goto *labels[left-- > 0 ? y % 2 : 2];
flip:
  y ^= $E;
  goto *labels[left-- > 0 ? x % 2 : 2];
done:
  return attempt@(x, y);
}""",
        "thread@(x, y)",
        header="#include <setjmp.h>",
    )


def recursion(draft: Draft) -> None:
    """Mutual recursion, with variable arguments and a structure by value."""
    draft.writer.family(
        "recursion",
        """
static u32 pick@(u32 count, ...) {
  __builtin_va_list list;
  __builtin_va_start(list, count);
  u32 x = 0;
  while (count--) x = x * 5 + __builtin_va_arg(list, u32);
  __builtin_va_end(list);
  return x;
}
$A u32 up@(struct Record own, u32 x, u32 y) {
  own.word[x % 6] += $E;
  y = x ? down@(&own, x - 1, y) : pick@(y % 4, x, y, $K);
  return y + own.word[y % 6];
}""",
        "up@(records[1], x % 5, y)",
        header="u32 up@(struct Record, u32, u32), down@(struct Record *, u32, u32);",
        elsewhere="""
u32 down@(struct Record *own, u32 x, u32 y) { own->word[1]++; return up@(*own, x, $E); }""",
    )


def addresses(draft: Draft) -> None:
    """Equal functions that are called through pointers, and told apart by their addresses."""
    writer = draft.writer
    numbers = writer.family(
        "pointers",
        """
u32 channel@(u32 x, u32 y) {
  volatile u32 *device = &port;
  *device = 1; *device = 2; *device = 3; *device = 4;
  return x * (@ + 10);
}
u32 state@(u32 x, u32 y) { current = state@; $P return x; }""",
        "(x += HIDDEN(channel@)(x, y), x += state@(x, y), x * 2 + (current == state@))",
        header="Function state@;\nextern Function *volatile current;",
    )
    tests = (f"HIDDEN(state{numbers[0]}) == HIDDEN(state{other})" for other in numbers)
    writer.add("addresses", "Function *volatile current;", tests)


def lookalikes(draft: Draft) -> None:
    """Functions that differ in their constants, variables, fields and callees."""
    kind = draft.chance.choice(("u32", "u64", "short", "unsigned char"))
    draft.writer.family(
        "lookalikes",
        f"""
static u32 table@[4], count@;
static APART {kind} step@({kind} x) {{ count@ += x * (@ + 3); return x + count@; }}
$A u32 like@(u32 x, u32 y) {{
  u32 more = x % 3;
  table@[x % 4] += y + @;
  records[@ % 4].word[@ % 6] += x;
  $P
  if (x % 8 == @ % 8) y += step@(x);
  return more ? like@(more - 1, step@(y)) + table@[y % 4] : y + (@ + 1);
}}
static APART u32 flat@(u32 x, u32 y) {{ $P count@ ^= y; $S return x + (u32)step@(@); }}""",
        "(x += like@(x, y), x += flat@(x, y), x += HIDDEN(like@)(y, x), x + flat@(y, x))",
        header="u32 like@(u32 x, u32 y);",
    )


def replaced(draft: Draft) -> None:
    """Calls that do not reach the definition beside them: it is weak, or the link wraps it."""
    draft.writer.family(
        "weak",
        "__attribute__((weak)) u32 hook@(u32 x, u32 y) { return 0; }",
        "hook@(x, y)",
        elsewhere="u32 hook@(u32 x, u32 y) { return $E; }",
    )
    numbers = draft.writer.family(
        "wrapped",
        "UNMANGLED u32 limited@(u32 x, u32 y) { $P return x + y; }",
        "limited@(x, y)",
        elsewhere="""
UNMANGLED Function __real_limited@;
UNMANGLED u32 __wrap_limited@(u32 x, u32 y) { return __real_limited@(x % 100, y) + 1; }""",
    )
    draft.wrapped += (f"limited{number}" for number in numbers)


def own_memcpy(draft: Draft) -> None:
    """On x86 it copies in chunks, which the compiler must not do by a call of memcpy."""
    size = 1 if draft.machine.is_board else draft.chance.choice((40, 48, 64))
    code = f"""
struct __attribute__((may_alias)) Chunk {{ char bytes[{size}]; }};
UNMANGLED __attribute__((no_builtin("memcpy"), noinline, used))
void *memcpy(void *to, const void *from, __SIZE_TYPE__ left) {{
  struct Chunk *next = (struct Chunk *)to;
  const struct Chunk *source = (const struct Chunk *)from;
  for (; left >= {size}; left -= {size}) *next++ = *source++;
  while (left--) next->bytes[left] = source->bytes[left];
  return to;
}}
u32 from[40] = {{1, 2, [39] = 7}}, to[40];"""
    if draft.machine.is_arm:  # picolibc has these in one object with its own memcpy.
        alias = 'UNMANGLED __attribute__((used, alias("memcpy"))) __typeof__(memcpy) __aeabi_memcpy'
        code += "".join(f"\n{alias}{width};" for width in ("", 4, 8))
    draft.writer.add("memcpy", code, ["(memcpy(to, from, input(sizeof to)), to[1] + to[39])"])


def ram_routines(draft: Draft) -> None:
    """They report where they run. board.ld places them, and without LTO the file `driver` too."""
    if draft.chance.random() < 0.5:
        draft.writer.source_names = ("main", "driver")
    for attribute, name in (('__attribute__((section(".ramfunc")))', "erase@"), ("", "ram_burn@")):
        draft.writer.family(
            "ram",
            f"UNMANGLED {attribute} u32 {name}(u32 x, u32 y) {{ $P return PC() >> 18; }}",
            f"(y = {name}(x, y), y + {name}(y, x))",
        )


def interrupts(draft: Draft) -> None:
    """Equal and nearly equal handlers, which interrupt a function that has values in registers."""
    writer = draft.writer
    work = writer.filled("serve(counts[#]); serve(port * 3); serve(port ^ $K); serve(port >> 2);")
    if draft.machine.is_arm and draft.chance.random() < 0.5:
        body = '__asm__("mov r0, lr; lsrs r0, #1; ldr r1, =serve; bx r1; .ltorg");'
        attribute, bodies = "naked", [body] * 4
    else:
        attribute = "interrupt, aligned(4)"
        bodies = [
            f"ENTER_HANDLER(); {work * 3}".replace("counts[#]", f"count{draft.chance.choice('01')}")
            for _ in range(4)
        ]
    handlers = "".join(
        f"UNMANGLED __attribute__(({attribute})) void handler{n}(void) {{ {body} }}\n"
        for n, body in enumerate(bodies)
    )
    code = f"""
volatile u32 count0, count1;
UNMANGLED __attribute__((used, noinline)) void serve(u32 x) {{ count0++; count1 += x; }}
{handlers}"""
    tests = [f"({{ u32 kept = $E; RAISE({n}); kept + x + count0 + count1; }})" for n in range(4)]
    writer.add("interrupts", code, tests)


def classes(draft: Draft) -> None:
    """Templates, virtual calls, lambdas and objects that are made before main."""
    draft.writer.family(
        "classes",
        """
struct Square@ : Shape@ { u32 area(u32 x) const override { u32 y = side; return $E; } };
struct Circle@ : Shape@ { u32 area(u32 x) const override { u32 y = side; $S return x; } };
static Square@ square@;
static Circle@ circle@;
u32 measure@(u32 x, u32 y) {
  const Shape@ *shape = x % 2 ? static_cast<Shape@ *>(&square@) : &circle@;
  x += twice@<u32>(y, [&](u32 value) { return shape->area(value); });
  return x + twice@<unsigned long>(x, [=](u32 x) { return $E; });
}""",
        "measure@(x, y)",
        header="""
struct Shape@ {
  u32 side = input($K);
  virtual u32 area(u32 x) const { return side * x; }
};
template <class T, class F> $A T twice@(T x, F f) { return f(f(x) + $K); }""",
    )


def exceptions(draft: Draft) -> None:
    draft.writer.family(
        "exceptions",
        """
static u32 relay@(u32 x, u32 y) {
  Guard@ guard{y};
  try { return fail@(x, y); } catch (u32 code) { if (code % 2) throw; return $E; }
}
u32 survive@(u32 x, u32 y) {
  for (u32 i = 0; i < 3; i++) {
    try { Guard@ guard{x}; y += relay@(x + i, y); $S }
    catch (const Error@ &error) { y += error.code; }
    catch (...) { y ^= $E; }
  }
  return y;
}""",
        "survive@(x, y)",
        header="""
struct Error@ { u32 code; };
struct Guard@ { u32 x; ~Guard@() { g0 = g0 * 3 + x; } };
inline u32 fail@(u32 x, u32 y) {
  Guard@ guard{$E};
  if (x % 3 == 0) throw Error@{y};
  if (x % 3 == 1) throw y;
  return x;
}""",
    )


_SHAPES_IN_A_PROGRAM = 4
_EVERYWHERE = (
    aliasing, arrays, thread_locals, assembly, jumps, recursion, addresses, lookalikes, replaced,
    own_memcpy,
)  # fmt: skip
