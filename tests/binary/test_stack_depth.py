"""Stack depth, against what clang says of each frame and against a painted stack in QEMU."""

import itertools
import subprocess

import pytest

from compiler_rl.binary.stack import depth
from compiler_rl.binary.stack.frames import Cause, Frame
from compiler_rl.binary.stack.graph import Graph
from compiler_rl.errors import InputError
from compiler_rl.programs import targets
from tests import image_support
from tests.image_support import CORTEX_M4

PROGRAM = """
volatile int port; void (*volatile hook)(void); void elsewhere(void);
APART void large(void) { FRAME(70000); port = 1; }
APART void small(void) { FRAME(200); port = 2; }
APART void choose(int n) {  // A jump table, of which only one case calls `large`.
  FRAME(40);
  switch (n) {
    case 0: small(); break;     case 1: port += 7; break; case 2: port ^= 9; break;
    case 3: large(); break;     case 4: port <<= 1; break; case 5: port |= 64; break;
    case 6: port -= 3; break;
  }
  port = 3;
}
APART void leaf_switch(int n) {
  switch (n) {
    case 0: port &= 5; break;   case 1: port += 7; break; case 2: port ^= 9; break;
    case 3: port = ~port; break; case 4: port <<= 1; break; case 5: port |= 64; break;
  }
}
APART void aligned(void) { _Alignas(64) FRAME(100); small(); port = 4; }
void _start(void) { FRAME(16); choose(port); leaf_switch(port); aligned(); port = 5; }

APART void recursive(int n) { FRAME(24); if (n) recursive(n - 1); port = 6; }
void variable(int n) { FRAME(n); small(); port = 7; }
void sometimes(int n) { while (n--) if (port) { USE(__builtin_alloca(64)); small(); } port = 8; }
void indirect(void) { hook(); port = 9; }
void indirect_tail(void) { hook(); }
void external(void) { elsewhere(); port = 10; }
"""
TARGETS = [
    CORTEX_M4,
    "--target=thumbv6m-none-eabi",
    "--target=armv7a-none-eabi",
    "--target=aarch64-none-elf",
    "--target=riscv32",
    "--target=riscv32 -march=rv32imac_zcmp",
    "--target=riscv64 -mno-relax",
    "--target=x86_64-linux-gnu -mno-red-zone -fPIE",
    "--target=x86_64-linux-gnu -mno-red-zone -fno-pic",
]


@pytest.fixture
def analyse(clang, tmp_path):
    def run(source, *arguments, **options):
        image = image_support.link(clang, tmp_path / "a", source, *arguments, **options)
        return depth.analyse(clang, image)

    return run


def functions(entry):
    return [link.function for link in entry.chain]


@pytest.mark.parametrize("target", TARGETS)
def test_each_machine(analyse, tmp_path, target):
    flags = [*target.split(), "-fstack-usage", "-mno-outline"]
    stacks = analyse(PROGRAM, flags, ["--unresolved-symbols=ignore-all"])
    rows = (line.split("\t") for line in (tmp_path / "a.su").read_text().splitlines())
    pushed = 8 if "x86" in target else 0  # clang leaves the return address out.
    frames = {name.rpartition(":")[2]: int(size) + pushed for name, size, _ in rows}

    start = stacks.entries["_start"]
    assert start.chain == tuple((name, frames[name]) for name in ("_start", "choose", "large"))
    assert start.bytes == stacks.deepest == sum(link.bytes for link in start.chain)
    assert start.unbounded == ()
    assert set(stacks.others().unbounded) == {
        (Cause.RECURSION, "recursive"),
        (Cause.DYNAMIC_FRAME, "variable"),
        (Cause.DYNAMIC_FRAME, "sometimes"),
        (Cause.INDIRECT_CALL, "indirect"),
        (Cause.INDIRECT_CALL, "indirect_tail"),
        (Cause.OUTSIDE_CALL, "external"),
    }


def assembly(**bodies):
    return "".join(
        f".globl {name}\n.type {name},%function\n{name}: {body}\n.size {name},.-{name}\n"
        for name, body in bodies.items()
    )


THUMB_LEAF = "sub sp, #100; add sp, #100; bx lr"
X86 = "--target=x86_64-linux-gnu"


@pytest.mark.parametrize(
    ("target", "start", "callee", "expected"),
    [
        (CORTEX_M4, "push {r4,lr}; it eq; popeq {r4,pc}; bl f; pop {r4,pc}", THUMB_LEAF, 108),
        (CORTEX_M4, "push {r4,lr}; itt eq; popeq {r4,lr}; beq f; pop {r4,pc}", THUMB_LEAF, 100),
        (CORTEX_M4, "push {r4,lr}; vpush {d8-d9}; vpop {d8-d9}; pop {r4,lr}; b f", "bx lr", 24),
        (CORTEX_M4, "str lr, [sp, #-8]!; bl f; ldr pc, [sp], #8", THUMB_LEAF, 108),
        (CORTEX_M4, "push {r4}", THUMB_LEAF, 104),
        (CORTEX_M4, "cbz r0, 1f; push {r4,lr}; bl 2f; 1: b f; 2: b 2b", THUMB_LEAF, 100),
        (X86, "push $1; pop %rdi; push $2; pop %rsi; call f; ret", "ret", 16),
        (X86, "call f; ret", "movl $0, -40(%rsp); ret", 56),
        (
            "--target=riscv32",
            "la sp, _start-2000; jal t0, f; addi sp, sp, -16; 1: j 1b",
            "addi sp, sp, -64; li t1, -16; sub sp, sp, t1; jr t0",
            64,
        ),
        (
            "--target=aarch64-none-elf",
            "mov x9, sp; sub x9, x9, #32; and sp, x9, #-64; bl f; brk #1",
            "ret",
            32 + 56,
        ),
    ],
    ids=[
        "conditional return", "conditional tail call", "floating point", "writeback",
        "falling through", "a call that does not return", "constants by push and pop", "red zone",
        "millicode", "realignment",
    ],
)  # fmt: skip
def test_the_stack_pointer_is_followed(analyse, target, start, callee, expected):
    stacks = analyse(assembly(_start=start, f=callee), [target], suffix=".s")
    assert (stacks.entries["_start"].bytes, stacks.entries["_start"].unbounded) == (expected, ())


M0 = "--target=thumbv6m-none-eabi"
RISCV = "--target=riscv32"


@pytest.mark.parametrize(
    ("target", "start", "callee", "cause"),
    [
        (M0, "bl f; 1: b 1b", "push {r4,lr}; pop {r4}; pop {r1}; bx r1", None),
        (M0, "bl f; 1: b 1b", "mov pc, r0", Cause.INDIRECT_CALL),
        (M0, "bl f; 1: b 1b", "sub sp, #64; bx lr", Cause.UNDECODED),
        (RISCV, "call f; 1: j 1b", "add a0, a0, a1; jr a0", Cause.INDIRECT_CALL),
        (f"{RISCV} -march=rv32imac_zcmt", "cm.jalt 32; 1: j 1b", "ret", Cause.INDIRECT_CALL),
        (X86, "call f; ret", "enter $64, $0; ud2", Cause.UNDECODED),
    ],
    ids=[
        "a return by way of a register", "a jump by mov", "a callee that leaves bytes behind",
        "a computed jump", "a call by table", "enter",
    ],
)  # fmt: skip
def test_what_is_not_understood_gives_a_plus(analyse, target, start, callee, cause):
    stacks = analyse(assembly(_start=start, f=callee), target.split(), suffix=".s")
    assert [each.cause for each in stacks.entries["_start"].unbounded] == [cause] * bool(cause)


@pytest.mark.parametrize("flags", [[RISCV], [X86, "-fno-pic"], [X86, "-mretpoline"]])
def test_a_tail_call_through_a_table_is_no_switch(analyse, flags):
    source = """
    volatile int port; void (*hooks[9])(void);
    void _start(int n, long k) {
      switch (n) {
        case 0: port &= 5; break;    case 1: port += 7; break;  case 2: port ^= 9; break;
        case 3: port = ~port; break; case 4: port <<= 1; break; case 5: hooks[k](); break;
      }
    }
    """
    (reason,) = analyse(source, flags).entries["_start"].unbounded
    assert reason.cause == Cause.INDIRECT_CALL


def test_each_overlay_has_its_own_code(analyse, tmp_path):
    source = """
    #define IN(name) APART __attribute__((section(name)))
    IN(".one") void deep(void) { FRAME(2000); }
    IN(".two") void inner(void);
    IN(".two") void shallow(void) { FRAME(16); inner(); USE(0); }
    IN(".two") void inner(void) { FRAME(INNER); }
    void _start(void) { deep(); shallow(); USE(0); }
    """
    (tmp_path / "a.ld").write_text(
        "SECTIONS { .text 0x100 : { *(.text*) } /DISCARD/ : { *(.ARM.exidx*) }"
        " OVERLAY 0x20000 : AT(0x1000) { .a { *(.one) } .b { *(.two) } } }"
    )
    for inner, chain in ((8, ["deep"]), (3000, ["shallow", "inner"])):
        stacks = analyse(source, [CORTEX_M4, f"-DINNER={inner}"], ["-T", tmp_path / "a.ld"])
        start = stacks.entries["_start"]
        assert (functions(start), start.unbounded) == (["_start", *chain], ())
        assert start.bytes >= max(2000, inner)


@pytest.mark.parametrize(
    ("gcc", "helper"),
    [
        ("arm-none-eabi-gcc -mcpu=cortex-m0", "__gnu_thumb1_case_"),
        ("riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 -msave-restore", "__riscv_save_"),
    ],
)
def test_the_helpers_of_libgcc(clang, tmp_path, gcc, helper):
    saving = "int a = port, b = port, c = port, d = port, e = port; choose(a); port = b;"
    source = PROGRAM.partition("APART void aligned")[0]
    source += f"void _start(void) {{ {saving} port = c; port = d; port = e; port = a; }}"
    (tmp_path / "a.c").write_text(image_support.PRELUDE + source)
    for step in ("-Os -fstack-usage -c a.c", "-nostdlib a.o -lgcc"):
        subprocess.run([*gcc.split(), *step.split()], cwd=tmp_path, check=True)
    image = (tmp_path / "a.out").read_bytes()
    rows = (line.split("\t") for line in (tmp_path / "a.su").read_text().splitlines())
    frames = {name.rpartition(":")[2]: int(size) for name, size, _ in rows}

    start = depth.analyse(clang, image).entries["_start"]
    assert helper.encode() in image and not start.unbounded
    assert start.chain == tuple((name, frames[name]) for name in ("_start", "choose", "large"))


def test_an_outlined_function_may_hold_a_part_of_the_prologue(analyse):
    source = assembly(
        _start="stp x29, x30, [sp, #-16]!; bl OUTLINED_FUNCTION_0; bl f; b OUTLINED_FUNCTION_1",
        OUTLINED_FUNCTION_0="mov x29, sp; sub sp, sp, #1024; ret",
        OUTLINED_FUNCTION_1="mov sp, x29; ldp x29, x30, [sp], #16; ret",
        f="sub sp, sp, #32; add sp, sp, #32; ret",
    )
    start = analyse(source, ["--target=aarch64-none-elf"], suffix=".s").entries["_start"]
    assert (start.chain, start.unbounded) == ((("_start", 1040), ("f", 32)), ())


@pytest.mark.parametrize("target", [CORTEX_M4, "--target=thumbv6m-none-eabi"])
def test_a_veneer_is_a_direct_call(analyse, target):
    source = """
    APART __attribute__((section(".ram"))) void far(void) { FRAME(300); }
    void _start(void) { far(); USE(0); }
    """
    stacks = analyse(source, [target], ["--section-start=.ram=0x20000000", "-Ttext=0x100000"])
    start, veneer, far = functions(stacks.entries["_start"])
    assert (start, far) == ("_start", "far") and "Thunk" in veneer
    assert not stacks.entries["_start"].unbounded
    assert list(stacks.entries) == ["_start"]


def test_main_behind_a_pointer_landing_pads_and_shared_libraries(clang, tmp_path):
    (tmp_path / "a.cpp").write_text(
        image_support.PRELUDE + "APART void recover() { FRAME(5000); }\n"
        'extern "C" void may_throw() { USE(0); } void (*volatile hook)() = may_throw;\n'
        "int main() { try { hook(); } catch (...) { recover(); } }\n"
    )
    build = [clang.clang, "-Oz", "-fuse-ld=lld", "a.cpp", "-lstdc++"]
    subprocess.run(build, cwd=tmp_path, check=True)
    main = depth.analyse(clang, (tmp_path / "a.out").read_bytes()).entries["main"]
    assert functions(main) == ["main", "_Z7recoverv"]
    assert (Cause.OUTSIDE_CALL, "main") in main.unbounded


FIRMWARE = """
volatile int port; void (*volatile hook)(void);
APART void shared(void) { FRAME(SHARED); port = 1; }
APART void left(void) { FRAME(64); shared(); port = 2; }
APART void right(void) { FRAME(48); shared(); port = 3; }
APART void right_twin(void) { FRAME(48); shared(); port = 3; }
APART void shallow(void) { FRAME(8); port = 4; }
APART void callback(void) { FRAME(24); port = 5; }
void _start(void) { hook = callback; left(); right(); right_twin(); shallow(); callback(); USE(0); }
void uart_isr(void) { FRAME(UART); port = 6; }
void timer_isr(void) { FRAME(TIMER); port = 6; }
void (*const table[])(void) = {(void *)0x20001000, _start, 0, uart_isr, timer_isr};
"""


def test_too_deep_names_the_cause_for_each_entry(analyse):
    def build(shared, uart, timer):
        flags = [CORTEX_M4, f"-DSHARED={shared}", f"-DUART={uart}", f"-DTIMER={timer}"]
        return analyse(FIRMWARE, flags, ["--icf=all"])

    plain = build(shared=200, uart=16, timer=40)
    assert list(plain.entries) == ["_start", "uart_isr", "timer_isr", "callback"]
    assert plain.too_deep(plain, 0) == set()

    grown = build(shared=240, uart=16, timer=40)
    assert grown.too_deep(plain, 40) == set()
    assert grown.too_deep(plain, 39) == grown.too_deep(plain, 0) == {"shared"}

    folded = build(shared=200, uart=40, timer=40)  # The two handlers are now one function.
    assert len(folded.entries) == 3
    assert folded.too_deep(plain, 23) == {"uart_isr", "timer_isr"}
    assert folded.too_deep(plain, 24) == plain.too_deep(folded, 0) == set()


def test_a_cycle_counts_once_in_any_order():
    frames = {
        1: Frame(8, {2: 8}),
        2: Frame(16, {3: 16}),
        3: Frame(40, {4: 32, 5: 40}),
        4: Frame(64, {2: 64}),
        5: Frame(100, {6: 0}),
        6: Frame(4, {5: 0}),  # Only tail calls.
    }
    for order in itertools.permutations(frames):
        graph = Graph({each: frames[each] for each in order})
        assert graph.depth(1) == 8 + 16 + 64 + 40 + 100 == sum(n for _, n in graph.chain(1))
        assert [each for each in frames if graph.is_recursive(each)] == [2, 3, 4]


PAINTED = """
#define TOP ((volatile unsigned *)0x20010000)
volatile unsigned long long wide = 1234567890123; volatile double real = 1.5; volatile int port;
#define FILL(words) volatile int own[words]; for (int i = 0; i < words; ++i) own[i] = i
APART void divide(void) { FILL(30); wide = wide / (wide >> 20); real = real / 3; }
APART void shallow(void) { FILL(10); }
APART void forward(void) { port = 1; divide(); }
APART void choose(int n) {
  FILL(20);
  switch (n) { case 0: forward(); break; case 1: shallow(); break; case 2: port = 9; break;
               case 3: port += 2; break; case 4: port ^= 5; break; }
  port = 2;
}
static void host(int operation, void *argument) {
  register int r0 __asm("r0") = operation; register void *r1 __asm("r1") = argument;
  __asm volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}
void _start(void) {
  static char text[9]; static int status[] = {0x20026, 0};
  volatile unsigned *word, *sp;
  *(volatile unsigned *)0xE000ED88 |= 0xF << 20;  // Turns the FPU on.
  __asm volatile("dsb; isb; mov %0, sp" : "=r"(sp));
  for (word = TOP - 1024; word < sp; ++word) *word = 0xC0FFEE11;
  choose(port);
  for (word = TOP - 1024; *word == 0xC0FFEE11;) ++word;
  for (int i = 0; i < 8; ++i) text[i] = "0123456789abcdef"[(TOP - word) * 4 >> (28 - 4 * i) & 15];
  host(4, text);
  host(0x20, status);
}
__attribute__((used, section(".vectors"))) void *const vectors[] = {(void *)TOP, _start};
"""
SCRIPT = """SECTIONS {
  .text 0 : { KEEP(*(.vectors)) *(.text* .rodata*) }
  .data 0x20000000 : { *(.data* .bss*) }
  /DISCARD/ : { *(.ARM.exidx*) }
}"""


def test_the_depth_is_that_of_a_painted_stack_in_qemu(analyse, tmp_path):
    board = targets.find("cortex-m4")
    (libgcc,) = (each for each in board.c_libraries if each.endswith("libgcc.a"))
    (tmp_path / "a.ld").write_text(SCRIPT)
    stacks = analyse(PAINTED, board.flags, ["-T", tmp_path / "a.ld", "--gc-sections", libgcc])

    run = [*board.runner, tmp_path / "a"]
    painted = int(subprocess.check_output(run, stdin=subprocess.DEVNULL, timeout=60), 16)

    start = stacks.entries["_start"]
    assert functions(start)[:4] == ["_start", "choose", "forward", "divide"]
    assert "__aeabi_uldivmod" in functions(start)  # Library code, which clang never saw.
    assert not start.unbounded
    assert painted <= start.bytes <= painted + 8


@pytest.mark.parametrize(
    ("flags", "link_flags", "message"),
    [
        (["--target=i386-linux-gnu"], [], "AArch64, Arm, RISC-V and x86-64"),
        ([CORTEX_M4], ["-s"], "stripped"),
        ([CORTEX_M4], ["-r"], "Link it first"),
    ],
)
def test_what_cannot_be_analysed_is_refused(analyse, flags, link_flags, message):
    with pytest.raises(InputError, match=message):
        analyse("void _start(void) {}", flags, link_flags)
