"""What the plugin merges at an LTO link, what it leaves apart, and that the program stays right."""

import subprocess

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.binary.size import parts
from compiler_rl.binary.size.image import Image
from compiler_rl.llvm.symbols import member_name
from tests import plugin_support

HEAD = """
int printf(const char *, ...);
volatile int port, seed = 3;
#define APART __attribute__((noinline))
#define WORK port += x; port ^= x * 3; port -= 7; port += port * 5; port ^= x >> 2; port += 11;
#define HIDDEN(f) ({ __typeof__(&f) volatile pointer = f; pointer; })
"""


class Program:
    def __init__(self, clang, folder, text, *flags, suffix=".c"):
        self.clang, self.folder, self.flags = clang, folder, flags
        self.source = folder / f"a{suffix}"
        self.source.write_text(text if suffix != ".c" else HEAD + text)

    def build(self, merges=None, *link_flags, **settings):
        """The image's groups of merged functions, and what it prints."""
        given = merges and {"table": {}, "merges": merges, **settings}
        build = plugin_support.Build(self.clang, self.folder, given)
        flags = ("-flto", "-ffunction-sections", *self.flags)
        keep = "-Wl,--lto-obj-path=lto.o"
        self.image = build.link([build.compile(self.source, *flags)], *flags, keep, *link_flags)
        self.object = (build.folder / "lto.o").read_bytes()
        printed = subprocess.run([self.image], capture_output=True, text=True, check=True).stdout
        return {part.members for part in parts.read(self.object).values() if part.members}, printed

    def merged(self, leeway="callees", *link_flags, **settings):
        _, expected = self.build(None, *link_flags)
        groups, printed = self.build({"*": leeway}, *link_flags, **settings)
        assert printed == expected != ""
        return groups


def pair(first, second=None, main='printf("%d %d", f(seed), g(seed)); printf(" %d", port);'):
    return (
        f"{first.replace('@', 'f')}\n{(second or first).replace('@', 'g')}\nint main() {{ {main} }}"
    )


PLAIN = "APART int @(int x) { WORK return x; }"


@pytest.fixture
def program(clang, tmp_path):
    return lambda text, *flags, **more: Program(clang, tmp_path, text, *flags, **more)


def test_equal_functions_share_a_body_and_its_bytes(each_clang, tmp_path):
    both = Program(each_clang, tmp_path, pair(PLAIN))

    assert both.merged("equal") == {("f", "g")}

    own = parts.read(both.object)
    (costs,) = Image(both.image.read_bytes()).costs({"link": own}).values()
    assert costs["f"].size == costs["g"].size >= own["f.joint"].size / 2
    assert (costs["g"].twins, costs["g"].leader) == (("f", "g"), "f")


def test_callers_become_equal_once_their_callees_are_one(program):
    text = f"{PLAIN.replace('@', 'in_@')} APART int @(int x) {{ WORK return in_@(x) * in_@(4); }}"
    assert program(pair(text)).merged("equal") == {("f", "g"), ("in_f", "in_g")}


def test_each_leeway_allows_one_more_difference(program):
    constants = "int @_count; APART int @(int x) { WORK WORK @_count += x; return @_count; }"
    assert program(pair(constants)).merged("equal") == set()
    assert program(pair(constants)).merged("constants") == {("f", "g")}

    helpers = (
        "APART int in_f(int x) { return x * port; } APART int in_g(int x) { return x ^ port; }"
    )
    callees = helpers + pair("APART int @(int x) { WORK WORK return in_@(x) + in_@(port); }")
    assert program(callees).merged("constants") == set()
    assert program(callees).merged("callees") == {("f", "g")}
    assert program(callees, "-fcf-protection").merged("callees") == set()


def test_a_recursion_keeps_its_own_constants(program):
    text = "int @_sum; APART int @(int x) { WORK WORK if (x) @(x - 1); return @_sum += x + port; }"
    assert program(pair(text)).merged() == {("f", "g")}


def test_a_function_can_have_its_own_leeway(program):
    assert program(pair(PLAIN)).build({"*": "equal", "g": "none"})[0] == set()


def test_distinct_addresses_stay_distinct(program):
    main = 'printf("%d %d %d", HIDDEN(f) == HIDDEN(g), HIDDEN(f)(1), HIDDEN(g)(2));'
    assert program(pair(PLAIN, main=main)).merged("equal", "-Wl,--icf=safe") == {("f", "g")}


def test_only_the_alias_tags_that_all_share_are_kept(program):
    text = """struct @_part { int value, limit; } @_part;
    APART int @(struct @_part *to, int *from, int x) { WORK to->value = x; return *from; }"""
    main = 'printf("%d", f(HIDDEN(f_part), &HIDDEN(f_part)->value, seed) + g(HIDDEN(g_part), &HIDDEN(g_part)->limit, port));'  # noqa: E501
    both = program(pair(text, main=main).replace("HIDDEN(f_", "(&f_").replace("HIDDEN(g_", "(&g_"))

    assert both.merged("equal", "-Wl,--save-temps=precodegen,--export-dynamic") == {("f", "g")}

    (module,) = both.image.parent.glob("*.precodegen.bc")
    command = [both.clang.tool("llvm-dis"), module, "-o", "-"]
    body = subprocess.check_output(command, text=True).partition("define internal")[2]
    stores = [line for line in body.partition("\n}")[0].splitlines() if " store " in line]
    assert "!tbaa" in stores[0] and "!tbaa" not in stores[-1]


def test_an_exported_function_can_still_be_wrapped(program):
    text = pair(PLAIN) + "int __wrap_g(int x) { return port = 77; }"
    both = program(text)
    both.merged("callees", "-Wl,--wrap=g,--export-dynamic")
    assert "77" in both.build({"*": "callees"}, "-Wl,--wrap=g,--export-dynamic")[1]
    assert {"f", "g"} <= Elf(both.image.read_bytes()).exported_names()


APART = {
    "variadic": "APART int @(int x, ...) { __builtin_va_list a; __builtin_va_start(a, x); WORK "
    "return x + __builtin_va_arg(a, int) * 0; }",
    "in a section": '__attribute__((section(".own"))) ' + PLAIN,
    "used by assembly": "__attribute__((used)) " + PLAIN,
    "with assembly": 'APART int @(int x) { WORK __asm__ volatile("nop"); return x; }',
    "with its own address": "void *volatile @_self; APART int @(int x) { WORK @_self = @; "
    "return x; }",
    "with its return address": "APART int @(int x) { WORK "
    "return x + !__builtin_return_address(0); }",
    "patchable": "__attribute__((patchable_function_entry(2))) " + PLAIN,
}


@pytest.mark.parametrize("kind", APART)
def test_some_functions_stay_apart(program, kind):
    assert program(pair(APART[kind])).merged() == set()


def test_a_divisor_stays_a_constant(program):
    first, second = (f"APART int @(int x) {{ WORK WORK return port / {n}; }}" for n in (3329, 77))
    assert program(pair(first, second)).merged() == set()


def test_guarded_functions_and_code_for_speed_stay_apart(program):
    assert program(pair(PLAIN)).merged(exclude=["g"]) == set()
    assert program(pair(PLAIN)).merged(placed=["f"]) == set()
    assert program(pair(PLAIN), "-O2").merged() == set()


def test_handlers_catch_their_own_types(program):
    text = """
    #include <cstdio>
    volatile int port;
    struct Guard { ~Guard() { port = port * 3 + 1; } };
    [[gnu::noinline]] void fail(int x) { if (x == 1) throw 1; if (x == 2) throw 2.0; }
    template <class T, int N> [[gnu::noinline]] int run(int x) {
      Guard outer;
      try { Guard inner; fail(x); fail(x + 5); } catch (T) { return N; } catch (...) { return -1; }
      return 0;
    }
    int main() {
      for (volatile int x = 0; x < 3; x = x + 1)
        std::printf("%d %d %d,", run<int, 5>(x), run<int, 900>(x), run<double, 5>(x));
    }"""
    (group,) = program(text, "-g", "--driver-mode=g++", suffix=".cpp").merged()
    assert group == ("_Z3runIiLi5EEii", "_Z3runIiLi900EEii")


def test_a_function_keeps_its_name_when_lto_devirtualises_its_calls(program):
    classes = "".join(
        f"struct {name} {{ APART virtual int get(int x) {{ WORK return x; }} }} one{name}; "
        f"{name} *volatile to{name} = &one{name};"
        for name in "AB"
    )
    main = 'int main() { printf("%d", toA->get(seed) + toB->get(seed)); }'
    flags = ("--driver-mode=g++", "-fvisibility=hidden", "-fvirtual-function-elimination")
    both = program(f'extern "C" {{ {HEAD} }} {classes} {main}', *flags, suffix=".cpp")

    assert len(both.merged("equal")) == 1
    assert both.merged("equal", exclude=["A::get"]) == set()
    names = Elf(both.object).function_names()
    renamed = [name for name in names if name.endswith(".llvm.merged")]
    assert renamed and all(member_name(name).endswith("getEi") for name in renamed)
