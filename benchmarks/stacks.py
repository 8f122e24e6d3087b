"""The bound on the stack, against painted stacks in QEMU.

    python benchmarks/stacks.py inlining [--programs 200] [--first_seed 1]
    python benchmarks/stacks.py shrink [--programs 200] [--iterations 3] [--unbounded]

Each seed gives a freestanding program with tasks, callbacks, recursion and local buffers, and a
processor and a kind of LTO. The program runs each task on a painted stack, with several depths of
recursion, and prints the bytes that each run used.

`inlining` forces or forbids the inlining of random calls. If a painted stack grows, the bound must
blame a function, and no depth without a plus may be below the painted one. `shrink` runs the real
command with its default bound, and no painted stack may grow. `--unbounded` lifts the bound, to
show that stacks then do.
"""

import argparse
import collections
import functools
import random
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from compiler_rl.binary.elf import Elf
from compiler_rl.binary.stack import depth
from compiler_rl.errors import ToolError
from compiler_rl.llvm import process, toolchain
from compiler_rl.llvm.toolchain import Toolchain
from compiler_rl.storage import scratch

TASKS, FUNCTIONS, BOUNDED = 4, 16, 6  # The last functions have no recursion and no pointers.
TURNS = (0, 1, 4)
MOST_CALLS = 100_000
VARIANTS = 4  # Of each program, for `inlining`.
FORCED, FORBIDDEN = "[[clang::always_inline]] ", "[[clang::noinline]] "

CAUGHT = "builds have a deeper painted stack, and are blamed"
PASSED = "builds have no deeper painted stack, and pass"
DOUBTED = "builds have no deeper painted stack, but are blamed"
EXACT = "depths without a plus hold"
SMALLER, SAME = "images are smaller, with no deeper stack", "images are as large as before"
FAULT = "FAULT"

# `probe` writes the end of its frame. Every chain ends in it, so the paint shows the stack pointer.
THUMB = """
.syntax unified
.macro function name; .globl \\name; .type \\name, %function; .thumb_func; \\name:; .endm
function probe; sub sp, #64; str r0, [sp]; add sp, #64; bx lr
function run_on; push {r4, lr}; mov r4, sp; mov sp, r1; blx r0; mov sp, r4; pop {r4, pc}
function host; bkpt 0xab; bx lr
function _start; bl main
.section .vectors, "a"; .word stack_top, _start
"""
RISCV = """
.macro function name; .globl \\name; .type \\name, %function; \\name:; .endm
function probe; addi sp, sp, -64; sw a0, (sp); addi sp, sp, 64; ret
function run_on
  addi sp, sp, -16; sw ra, (sp); sw s0, 4(sp); mv s0, sp; mv sp, a1; jalr a0
  mv sp, s0; lw ra, (sp); lw s0, 4(sp); addi sp, sp, 16; ret
.option norvc; .balign 16
function host; slli zero, zero, 0x1f; ebreak; srai zero, zero, 7; ret
.section .vectors, "ax"
function _start; la sp, stack_top; call main
"""
SCRIPT = """SECTIONS {{
  .text {flash} : {{ KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.* .srodata*) }}
  .data {ram} : {{ *(.data .data.* .sdata*) }}
  .bss : {{ *(.bss .bss.* .sbss*) }}
  stack_top = {ram} + 0x40000;
  /DISCARD/ : {{ *(.ARM.exidx* .eh_frame) }}
}}
"""
HEADER = """
typedef void function(int);
extern volatile int sink, turns;
extern function *volatile table[];
void probe(void *);
static void apply(function *callback, int n) { callback(n); sink += 3; }
static void forward(function *callback, int n) { callback(n); }
"""
MAIN = f"""
enum {{ WORDS = 16384, PAINT = 0x5a5a5a5a }};
volatile int sink, turns;
extern void (*volatile tasks[])(void);
void run_on(void (*)(void), volatile void *), host(int, const void *);
static _Alignas(16) volatile int stack[WORDS];
static char text[] = "00000\\n";
int main(void) {{
  static const int depths[] = {{{", ".join(map(str, TURNS))}}};
  for (int task = 0; task < {TASKS}; task++)
    for (int i = 0; i < {len(TURNS)}; i++) {{
      int n;
      for (n = 0; n < WORDS; n++) stack[n] = PAINT;
      turns = depths[i];
      run_on(tasks[task], stack + WORDS);
      for (n = 0; stack[n] == PAINT;) n++;
      n = (WORDS - n) * 4;
      for (int k = 0; k < 5; k++) text[k] = "0123456789abcdef"[n >> (16 - 4 * k) & 15];
      host(4, text);
    }}
  host(0x18, (void *)0x20026);
}}
"""
MAKEFILE = """CC = {clang}
FLAGS = {flags} -Oz -w -ffreestanding -ffunction-sections -fdata-sections
image: a.o b.o main.o board.o
\t$(CC) $(FLAGS) -fuse-ld=lld -nostdlib -Tboard.ld -Wl,--gc-sections,--icf=safe $^ {libgcc} -o $@
%.o: %.c
\t$(CC) $(FLAGS) -c $< -o $@
%.o: %.s
\t$(CC) $(FLAGS) -c $< -o $@
"""
QEMU = (
    "-display", "none", "-monitor", "none", "-serial", "none", "-chardev", "stdio,id=out",
    "-semihosting-config", "enable=on,chardev=out", "-kernel", "image",
)  # fmt: skip


class Board(NamedTuple):
    flags: str
    assembly: str
    script: str
    libgcc: str  # A pattern below /usr/lib/gcc.
    qemu: tuple[str, ...]


def arm(flags: str, multilib: str) -> Board:
    script = SCRIPT.format(flash="0", ram="0x20000000")
    qemu = ("qemu-system-arm", "-M", "mps2-an386")
    return Board(flags, THUMB, script, f"arm-none-eabi/*/thumb/{multilib}/nofp", qemu)


def riscv(flags: str) -> Board:
    flags = f"--target=riscv32-none-elf -march=rv32imac {flags}"
    script = SCRIPT.format(flash="0x80000000", ram="0x80100000")
    qemu = ("qemu-system-riscv32", "-M", "virt", "-bios", "none")
    return Board(flags, RISCV, script, "riscv64-unknown-elf/*/rv32imac/ilp32", qemu)


BOARDS = (
    arm("--target=thumbv6m-none-eabi -mcpu=cortex-m0", "v6-m"),
    arm("--target=thumbv7em-none-eabi -mcpu=cortex-m4 -mfloat-abi=soft", "v7e-m"),
    riscv(""),
    riscv("-msave-restore"),
)
LTO = ("", "-flto=full", "", "-flto=thin")


class Call(NamedTuple):
    callee: int
    form: str  # The statement, with {f} for the callee, {i} for its number and {n} for the turns.
    is_turn: bool = False  # It leads back to its caller, and is made only while turns are left.


DIRECT = "{f}({n});"
THROUGH_POINTERS = ("table[{i}]({n});", "apply({f}, {n});", "forward({f}, {n});")
Hints = Mapping[tuple[int, int], str]  # By function and place of a call, its attribute.


class Program:
    """Functions call later ones always, so that a run takes the deepest path. Tasks come first."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.board, self.lto = BOARDS[seed % 4], LTO[seed // 4 % 4]
        chance = random.Random(seed)
        self.calls = draw_calls(chance)
        while count_calls(self.calls) > MOST_CALLS:
            self.calls = draw_calls(chance)

    def write(self, folder: Path, clang: Toolchain, hints: Hints) -> None:
        board = self.board
        libgcc = max(Path("/usr/lib/gcc").glob(f"{board.libgcc}/libgcc.a"))
        flags = f"{board.flags} {self.lto}"
        files = {
            **dict(zip(("a.c", "b.c"), self._sources(hints), strict=True)),
            "main.c": MAIN,
            "board.s": board.assembly,
            "board.ld": board.script,
            "Makefile": MAKEFILE.format(clang=clang.clang, flags=flags, libgcc=libgcc),
        }
        for name, text in files.items():
            path = folder / name
            if not path.exists() or path.read_text() != text:  # Spares make the others.
                path.write_text(text)

    def painted(self, folder: Path) -> list[int]:
        """The bytes that each task used, for each of `TURNS`."""
        printed = process.run([*self.board.qemu, *QEMU], cwd=folder, timeout=120).stdout
        used = [int(line, 16) for line in printed.split()]
        assert len(used) == TASKS * len(TURNS), printed
        return used

    def _sources(self, hints: Hints) -> Iterator[str]:
        chance = random.Random(self.seed)
        homes = [0] * TASKS + [int(chance.random() < 0.25) for _ in range(FUNCTIONS)]
        every = [(caller, call) for caller, calls in enumerate(self.calls) for call in calls]
        in_table = sorted({call.callee for _, call in every if "table" in call.form})
        shared = {call.callee for caller, call in every if homes[caller] != homes[call.callee]}
        shared.update(each for each in in_table if homes[each])
        # The heuristic cannot know that the link drops these once inlined, so the search gains.
        shared.update(each for each in range(len(homes)) if chance.random() < 0.6)
        bodies = [self._body(number, chance, hints) for number in range(len(self.calls))]
        for home in (0, 1):
            lines = [HEADER]
            for number in range(TASKS, len(self.calls)):
                if number in shared or homes[number] == home:
                    lines.append(f"{'' if number in shared else 'static '}function f{number};")
            lines += [body for number, body in enumerate(bodies) if homes[number] == home]
            if not home:
                slots = "".join(f"[{each}] = f{each}, " for each in in_table)
                tasks = ", ".join(f"task{number}" for number in range(TASKS))
                lines.append(f"function *volatile table[] = {{0, {slots}}};")
                lines.append(f"void (*volatile tasks[])(void) = {{{tasks}}};")
            yield "\n".join(lines) + "\n"

    def _body(self, number: int, chance: random.Random, hints: Hints) -> str:
        statements = []
        for place, call in enumerate(self.calls[number]):
            turns = "n - 1" if call.is_turn else "n"
            text = call.form.format(f=f"f{call.callee}", i=call.callee, n=turns)
            guard = "if (n) " if call.is_turn else ""
            statements.append(guard + hints.get((number, place), "") + text)
        size = chance.choice((0, 0, 0, 0, 8, 24, 100))
        if is_variable := TASKS <= number < len(self.calls) - BOUNDED and chance.random() < 0.05:
            statements.insert(0, "char variable[turns * 8 + 8]; probe(variable);")
        elif size:
            statements.insert(0, f"{{ char buffer[{size}]; probe(buffer); }}")
        if not (size or is_variable) and all(each.is_turn for each in self.calls[number]):
            statements.insert(0, "probe(0);")
        helper = ""
        if chance.random() < 0.3:  # Inlining it saves flash, and puts its buffer under other calls.
            work = "sink = sink * 3 + n; sink = sink ^ n; sink = sink + 9;"
            buffer = f"char line[{chance.choice((16, 64, 256))}]; probe(line);"
            helper = f"void show{number}(int n) {{ {buffer} {work} }}\n"
            statements.insert(0, f"show{number}(n);")
        for _ in range(chance.choice((0, 0, 1, 2, 4))):
            work = f"sink = sink {chance.choice('+^|')} {chance.randrange(1, 4)};"
            statements.insert(chance.randrange(len(statements) + 1), work)
        for live in range(chance.choice((0, 0, 0, 1, 2, 6))):  # Values that take registers.
            statements = [f"int v{live} = sink;", *statements, f"sink = v{live};"]
        start = (
            f"task{number}(void) {{ int n = turns;" if number < TASKS else f"f{number}(int n) {{"
        )
        return f"{helper}void {start} {' '.join(statements)} }}"


def draw_calls(chance: random.Random) -> list[list[Call]]:
    count = TASKS + FUNCTIONS
    calls: list[list[Call]] = [[] for _ in range(count)]
    called = set[int]()
    for caller in range(count):
        # The first task is bounded, so that one depth has no plus.
        later = range(max(caller + 1, TASKS) if caller else count - BOUNDED, count)
        is_bounded = not 0 < caller < count - BOUNDED
        for _ in range(chance.choice((1, 1, 2, 2, 3)) if len(later) > 1 else 0):
            is_direct = is_bounded or chance.random() < 0.85
            form = DIRECT if is_direct else chance.choice(THROUGH_POINTERS)
            fresh = [each for each in later if each not in called and chance.random() < 0.7]
            called.add(callee := chance.choice(fresh or later))
            calls[caller].append(Call(callee, form))
    for _ in range(chance.randrange(4)):
        last = first = chance.randrange(TASKS, count - BOUNDED)
        for _ in range(chance.randrange(3)):
            callees = [each.callee for each in calls[last] if last < each.callee < count - BOUNDED]
            last = chance.choice(callees or [last])
        form = chance.choice((DIRECT, DIRECT, DIRECT, *THROUGH_POINTERS[:2]))
        calls[last].insert(chance.randrange(len(calls[last]) + 1), Call(first, form, is_turn=True))
    return calls


def count_calls(calls: list[list[Call]]) -> int:
    @functools.cache
    def count(caller: int, turns: int) -> int:
        made = (each for each in calls[caller] if turns or not each.is_turn)
        return 1 + sum(count(each.callee, turns - each.is_turn) for each in made)

    return sum(count(task, max(TURNS)) for task in range(TASKS))


def make(folder: Path, *arguments: str) -> bytes:
    process.run(["make", "-s", *arguments], cwd=folder, timeout=600)
    return (folder / "image").read_bytes()


def has_grown(before: list[int], after: list[int]) -> bool:
    return any(new > old for old, new in zip(before, after, strict=True))


def check_inlining(clang: Toolchain, seed: int, variants: int = VARIANTS) -> list[str]:
    """Each variant differs from the first build in a few calls, as a step of the search does."""
    program, chance = Program(seed), random.Random(-seed)
    places = [(f, place) for f, calls in enumerate(program.calls) for place in range(len(calls))]
    outcomes = []

    def drawn(count: int) -> dict[tuple[int, int], str]:
        return {each: chance.choice((FORCED, FORBIDDEN)) for each in chance.sample(places, count)}

    def build(folder: Path, hints: Hints) -> tuple[bytes, depth.Stacks, list[int]]:
        program.write(folder, clang, hints)
        image = make(folder)
        stacks, used = depth.analyse(clang, image), program.painted(folder)
        for name, entry in stacks.entries.items():
            if name.startswith("task") and not entry.unbounded:
                most = max(used[int(name[4:]) * len(TURNS) :][: len(TURNS)])
                fault = f"{FAULT}: seed {seed}: {name} uses {most} bytes, not {entry.bytes}"
                outcomes.append(EXACT if most <= entry.bytes else fault)
        return image, stacks, used

    with scratch.directory() as folder:
        first = drawn(chance.choice((0, 6)))
        plain_image, plain, before = build(folder, first)
        for variant in range(variants):
            image, stacks, after = build(folder, first | drawn(chance.choice((1, 2, 3, 8))))
            blamed = stacks.too_deep(plain, 0)
            if has_grown(before, after):
                fault = f"{FAULT}: seed {seed}, variant {variant}: {before} became {after}"
                outcomes.append(CAUGHT if blamed else fault)
            elif image != plain_image:
                outcomes.append(DOUBTED if blamed else PASSED)
    return outcomes


def check_shrink(clang: Toolchain, flags: list[str], seed: int) -> list[str]:
    program = Program(seed)
    command = [sys.executable, "-m", "compiler_rl", "shrink", "--output_path=tuned"]
    command += ["--nooptions"] if seed % 5 else []  # Trying them takes most of the time.
    command += [*flags, "--num_workers=1", "--", "make", "-sB"]
    with scratch.directory() as folder:
        program.write(folder, clang, {})
        plain, before = make(folder), program.painted(folder)
        try:
            process.run(command, cwd=folder, timeout=1800)
            tuned = make(folder, "-B", "-f", "Makefile", "-f", "tuned/use.mk")
        except ToolError as error:
            return [f"{FAULT}: seed {seed}: {error}"]
        after = program.painted(folder)
    if has_grown(before, after):
        return [f"{FAULT}: seed {seed}: {before} became {after}"]
    return [SMALLER if Elf(tuned).sizes().flash < Elf(plain).sizes().flash else SAME]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("mode", choices=("inlining", "shrink"))
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--first_seed", type=int, default=1)
    parser.add_argument("--iterations", type=int, default=3)
    parser.add_argument("--unbounded", action="store_true")
    parser.add_argument("--num_workers", type=int, default=1)
    parser.add_argument("--clang_path")
    flags = parser.parse_args()
    clang = toolchain.find(flags.clang_path)
    bound = ["--max_stack_growth=-1"] if flags.unbounded else []

    def check(seed: int) -> list[str]:
        if flags.mode == "shrink":
            return check_shrink(clang, [f"--num_iterations={flags.iterations}", *bound], seed)
        return check_inlining(clang, seed)

    counts = collections.Counter[str]()
    with ThreadPoolExecutor(flags.num_workers) as pool:
        for outcomes in pool.map(check, range(flags.first_seed, flags.first_seed + flags.programs)):
            for each in outcomes:
                if each.startswith(FAULT):
                    print(each, flush=True)
                counts["faults" if each.startswith(FAULT) else each] += 1
    for outcome, count in {**counts, "faults": counts["faults"]}.items():
        print(f"{count:6,} {outcome}")
    return int(counts["faults"] > 0)


if __name__ == "__main__":
    sys.exit(main())
