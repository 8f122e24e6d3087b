"""Each check, on a pair of images that is really broken and on one that only looks different."""

import pytest

from compiler_rl.binary import checks
from compiler_rl.binary.checks import addresses, exports, landing_pads, regions, vectors
from compiler_rl.binary.elf import Elf
from compiler_rl.errors import InputError
from tests import image_support
from tests.image_support import CORTEX_M4

X86, RISCV, AARCH64 = "--target=x86_64-linux-gnu", "--target=riscv32", "--target=aarch64-none-elf"
PRELUDE = """
volatile int port;
#define WORK(n) port = port * n + 3; port ^= port >> 2; port += 77
#define IN(name) __attribute__((section(name)))
#ifdef TUNED
#define CHOSEN(plain, tuned) tuned
#else
#define CHOSEN(plain, tuned) plain
#endif
#define INLINE __attribute__((always_inline))
#define NOW_INLINED CHOSEN(APART, INLINE)
"""
SCRIPT = """
SECTIONS {
  .code 0x%s : { KEEP(*(.vectors)) *(.text .text.[!r]* .rodata*) }
  .handlers : { KEEP(*(.handlers)) }
  .ram 0x%s : AT(0x8000) { *(.text.ram_*) }
  OVERLAY 0x30000 : AT(0x9000) { .first { *(.one) } .second { *(.two) } }
  .bss : { *(.bss*) }
  /DISCARD/ : { *(.ARM.exidx* .note*) }
}
"""


@pytest.fixture
def build(clang, tmp_path):
    def run(source, flags=(CORTEX_M4,), link_flags=(), suffix=".c", code="1000", ram="20000000"):
        (tmp_path / "a.ld").write_text(SCRIPT % (code, ram))
        script = [] if X86 in flags else ["-T", tmp_path / "a.ld"]
        link_flags = ["--gc-sections", *script, *link_flags]
        flags = ["-fdata-sections", "-fno-exceptions", "-mno-outline", *flags]
        source = PRELUDE + source
        return image_support.link(clang, tmp_path / "a", source, flags, link_flags, suffix)

    return run


@pytest.fixture
def blamed(clang, build):
    """By check, who is blamed when the source is built with -DTUNED and the flags `tuned`."""

    def run(source, flags=(CORTEX_M4,), *arguments, tuned=(), **options):
        plain = build(source, flags, *arguments, **options)
        other = build(source, [*flags, "-DTUNED", *tuned], *arguments, **options)
        assert plain != other and not checks.compare(clang, plain, plain)
        found = {}
        for each in checks.compare(clang, plain, other):
            found.setdefault(each.check, set()).update(each.functions)
        return found

    return run


def test_placed_functions_are_those_outside_the_main_section(build):
    source = """
        APART void ram_erase(void) { WORK(3); WORK(5); WORK(7); }
        APART void helper(void) { WORK(9); }
        void _start(void) { ram_erase(); helper(); }
    """
    assert checks.placed(Elf(build(source))) == {"ram_erase"}
    assert checks.placed(Elf(build(source, [X86]))) == set()


@pytest.mark.parametrize("target", [CORTEX_M4, RISCV, AARCH64])
def test_code_stays_in_its_region(blamed, target):
    def changed(erase="APART", wait="APART", step="APART", more=""):
        source = f"""
            static {wait} void ram_wait(void) {{ while (port); }}
            static {erase} void ram_erase(void) {{ WORK(3); ram_wait(); }}
            static {step} void step(void) {{ ram_erase(); port = 1; }}
            void _start(void) {{ step(); {more}; port = 2; }}
        """
        return blamed(source, [target])

    assert changed(wait="NOW_INLINED", step="NOW_INLINED") == {}
    assert changed(erase="NOW_INLINED") == {regions.NAME: {"ram_erase", "step"}}
    assert changed(erase="NOW_INLINED", step="NOW_INLINED") == {
        regions.NAME: {"ram_erase", "_start"}
    }
    # It is still there, but a copy runs from flash.
    assert changed(erase="NOW_INLINED", more="void *volatile p = ram_erase") == {
        regions.NAME: {"ram_erase", "step"}
    }
    assert "ram_erase" in changed(erase='APART CHOSEN(, IN(".text"))')[regions.NAME]


@pytest.mark.parametrize("ram", ["20000000", "10000"], ids=["through a veneer", "directly"])
def test_placed_code_makes_no_new_call_to_another_region(blamed, ram):
    source = """
        struct Page { char bytes[CHOSEN(4, 900)]; } a, b;
        APART void __aeabi_memcpy4(void) { WORK(5); }
        APART void ram_copy(void) { __aeabi_memcpy4(); port = 1; }
        APART void ram_write(void) { a = b; USE(&a); }
        void _start(void) { ram_copy(); ram_write(); USE(&b); }
    """
    assert blamed(source, ram=ram) == {regions.NAME: {"ram_write", "__aeabi_memcpy4"}}


def test_overlays_are_checked_apart(blamed):
    source = """
        APART void log_it(void) { WORK(3); }
        APART IN(".one") void load(void) { CHOSEN(, log_it()); port = 1; }
        APART IN(".two") void store(void) { log_it(); port = 2; }
        void _start(void) { load(); store(); }
    """
    assert blamed(source) == {regions.NAME: {"load", "log_it"}}


def test_static_namesakes_in_and_around_a_region_are_no_fault(blamed):
    source = """
        static void a(void) __asm("ram_step"), b(void) __asm("ram_step.1");
        static void c(void) __asm("helper"), d(void) __asm("helper.1");
        APART void log_it(void) { WORK(3); }
        static APART void a(void) { log_it(); port = 1; }
        static APART void b(void) { WORK(5); }
        static NOW_INLINED void c(void) { a(); b(); port = 2; }
        static APART void d(void) { WORK(7); }
        void _start(void) { c(); d(); }
    """
    assert blamed(source) == {}


def test_placed_code_is_not_outlined_into_flash(blamed):
    source = "".join(f"APART void ram_{n}(void) {{ WORK(3); port = {n}; }}" for n in range(3))
    source += "void _start(void) { ram_0(); ram_1(); ram_2(); }"
    found = blamed(source, tuned=["-mllvm", "-enable-machine-outliner=always", "-moutline"])
    assert found == {regions.NAME: {"ram_0", "ram_1", "ram_2"}}


def test_exports_stay_but_for_inline_functions(blamed):
    source = """
        template <class T> NOW_INLINED T twice(T x) { return x * port; }
        extern "C" int api(int x) { return twice(x); }
    """
    shared = [X86, "-fPIC"], ["-shared"], ".cpp"
    assert blamed(source, *shared) == {}
    source += """
        extern "C" CHOSEN(, __attribute__((visibility("hidden")))) void gone() {}
        extern "C" CHOSEN(__attribute__((weak)), ) void hook() {}
    """
    assert blamed(source, *shared) == {exports.NAME: {"gone", "hook"}}


HANDLERS = """
    static NOW_INLINED void helper(void) { WORK(3); }
    void _start(void) { helper(); helper(); }
    void on_tick(void) { helper(); port = 1; }
    void on_fault(void) { port = 2; }
"""


@pytest.mark.parametrize(
    ("target", "table"),
    [
        (CORTEX_M4, 'IN(".vectors") void *const table[] = {(void *)0x20001000, _start, %s};'),
        (CORTEX_M4, '__asm(".section .vectors,\\"a\\"; .word 0x20001000, _start, " Q(%s));'),
        (RISCV, 'IN(".vectors") void *const table[] = {%s};'),
        (AARCH64, 'IN(".handlers") void *const table[] = {0, %s};'),
    ],
    ids=["Cortex-M", "assembly", "before the code", "in its own section"],
)
def test_a_vector_table_keeps_its_handlers(blamed, target, table):
    def changed(slots):
        source = f"""
            #define QUOTED(...) #__VA_ARGS__
            #define Q(...) QUOTED(__VA_ARGS__)
            {HANDLERS}
            #ifdef TUNED
            {table % slots}
            #else
            {table % "on_fault, on_tick"}
            #endif
        """
        return blamed(source, [target])

    assert changed("on_fault, on_tick") == {}
    assert changed("on_tick, on_tick") == {vectors.NAME: {"on_fault", "on_tick"}}
    assert "on_tick" in changed("on_fault")[vectors.NAME]


@pytest.mark.parametrize(
    ("flags", "link_flags", "bare"),
    [
        (f"{X86} -fcf-protection -fPIE", ["-pie"], "nocf_check"),
        (f"{AARCH64} -mbranch-protection=bti", [], 'target("branch-protection=none")'),
        (
            "--target=thumbv8.1m.main-none-eabi -mbranch-protection=bti",
            [],
            'target("branch-protection=none")',
        ),
    ],
    ids=["x86-64", "AArch64", "Cortex-M"],
)
def test_landing_pads_stay_where_a_pointer_leads(blamed, flags, link_flags, bare):
    source = f"""
        #define BARE CHOSEN(, __attribute__(({bare})))
        APART BARE void called(void) {{ WORK(3); }}
        BARE void in_data(void) {{ WORK(5); }}
        BARE void in_code(void) {{ WORK(7); }}
        void intact(void) {{ WORK(9); }}
        void *volatile hooks[] = {{(void *)in_data, intact}};
        void _start(void) {{ called(); hooks[1] = (void *)in_code; }}
    """
    assert blamed(source, flags.split(), link_flags) == {landing_pads.NAME: {"in_data", "in_code"}}


def test_the_note_that_turns_landing_pads_on_stays(blamed):
    found = blamed("void _start(void) {}", [X86, "-fcf-protection"], tuned=["-fcf-protection=none"])
    assert found == {landing_pads.NAME: set()}


TWINS = """
    static NOW_INLINED void first(void) { WORK(3); }
    static NOW_INLINED void second(void) { WORK(3); CHOSEN(port = 0, ); }
"""


@pytest.mark.parametrize("target", [CORTEX_M4, RISCV, AARCH64, f"{X86} -fPIE"])
def test_addresses_stay_distinct(blamed, target):
    source = f"""{TWINS}
        APART void idle(void) {{ first(); }}
        APART void armed(void) {{ second(); }}
        APART void called(void) {{ first(); port = 1; }}
        APART void also_called(void) {{ second(); port = 1; }}
        void (*volatile state)(void) = idle;
        int _start(void) {{ called(); also_called(); return state == armed; }}
    """
    flags, pie = target.split(), ["-pie"] * (X86 in target)
    assert blamed(source, flags, ["--icf=all", *pie]) == {addresses.NAME: {"idle", "armed"}}
    assert blamed(source, flags, ["--icf=safe", *pie]) == {}


def test_static_namesakes_stay_distinct(blamed):
    source = f"""{TWINS}
        static void a(void) __asm("callback"), b(void) __asm("callback.1");
        static void a(void) {{ first(); }}
        static void b(void) {{ second(); }}
        void *volatile hooks[] = {{a, b}};
        int _start(void) {{ return hooks[0] == hooks[1]; }}
    """
    assert blamed(source, [CORTEX_M4], ["--icf=all"]) == {addresses.NAME: {"callback"}}
    assert blamed(source, [CORTEX_M4], ["--icf=safe"]) == {}


def test_virtual_functions_and_destructors_have_no_address_to_compare(blamed):
    source = f"""{TWINS}
        struct A {{ virtual void f() {{ first(); }} ~A() {{ first(); port = 1; }} }} a;
        struct B {{ virtual void f() {{ second(); }} ~B() {{ second(); port = 1; }} }} b;
        extern "C" void _start() {{ USE(&a); USE(&b); }}
    """
    link_flags = ["--icf=all", "--unresolved-symbols=ignore-all"]
    assert blamed(source, [X86, "-fno-rtti"], link_flags, ".cpp") == {}
    source += """
        namespace hal {
          void initI2C1() { first(); port = 2; }
          void initI2C2() { second(); port = 2; }
        }
        __attribute__((retain, used)) void (*drivers[])() = {hal::initI2C1, hal::initI2C2};
    """
    assert blamed(source, [X86, "-fno-rtti"], link_flags, ".cpp") == {
        addresses.NAME: {"_ZN3hal8initI2C1Ev", "_ZN3hal8initI2C2Ev"}
    }


def test_numbers_are_not_taken_for_addresses(blamed):
    source = f"""{TWINS}
        APART void one(void) {{ first(); }}
        APART void other(void) {{ second(); }}
        const int numbers[] = {{{", ".join(map(str, range(400)))}}};
        int _start(void) {{ one(); other(); return numbers[port]; }}
    """
    assert blamed(source, [CORTEX_M4], ["--icf=safe"], code="0") == {}


def test_a_stripped_image_is_refused(clang, build):
    source = "void _start(void) {}"
    with pytest.raises(InputError, match="stripped"):
        checks.compare(clang, build(source), build(source, link_flags=["-s"]))
