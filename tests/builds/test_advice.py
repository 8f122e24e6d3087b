import re

import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.builds import advice, builds, corpora
from compiler_rl.programs import targets


def flash(project):
    return Elf((project.folder / "app").read_bytes()).sizes().flash


def advised(tmp_path, clang):
    [target] = builds.from_command(["make", "-B"], [])
    [corpus] = corpora.extract([target], tmp_path / "corpora", 2)
    return lambda *seconds: advice.missing_flags(corpus, clang, 2, target, *seconds)


def flags_of(found):
    return [(*each.compile_flags, *each.link_flags) for each in found if each.saved]


def test_each_saving_is_that_of_the_real_build(project, tmp_path, clang, compiled):
    project.makefile("-Os")
    ask = advised(tmp_path, clang)
    *found, level = ask()
    assert flags_of([*found, level]) == [
        ("-ffunction-sections", "-fdata-sections", "--gc-sections"),
        ("--icf=safe",),
        ("-flto",),
        ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables"),
    ]
    compiled.clear()
    assert ask() == [*found, level] and not compiled

    flags, link_flags = ["-Os"], []

    def saved_by(more_flags, more_link_flags=()):
        before = flash(project)
        flags.extend(more_flags)
        link_flags.extend(more_link_flags)
        project.makefile(" ".join(flags), " ".join(link_flags))
        project.run("make", "-B")
        return before - flash(project)

    assert [saved_by(e.compile_flags, e.link_flags) for e in found] == [e.saved for e in found]
    assert f"-Oz in place of your -Os would save {saved_by(['-Oz'])} bytes" in level.caution

    assert advised(tmp_path, clang)() == []


@pytest.mark.parametrize(
    ("flags", "link_flags", "expected"),
    [
        ("-fno-lto", "--no-gc-sections --icf=none", []),
        (
            "-fno-lto -fno-data-sections",
            "--icf=safe",
            [("-ffunction-sections", "--gc-sections")],
        ),
        ("-fno-function-sections", "--gc-sections", [("-flto",)]),
    ],
)
def test_the_users_choices_stand(project, tmp_path, clang, flags, link_flags, expected):
    project.makefile(f"-Oz -funwind-tables {flags}", link_flags)
    assert flags_of(advised(tmp_path, clang)()) == expected


def test_the_users_linker_stays(project, tmp_path, clang):
    build = "clang-22 -Oz -funwind-tables -nostdlib -static -fuse-ld=bfd main.c lib/mix.c -o app"
    project.write({"Makefile": f"app:\n\t{build}\n"})
    assert flags_of(advised(tmp_path, clang)()) == [
        ("-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
    ]


def firmware(project, first, bss=".bss .bss.*"):
    script = f"""
        ENTRY(_start)
        SECTIONS {{
          .text 0 : {{ {first} *(.text .text.*) }}
          .bss 0x20000000 : {{ *({bss}) }}
          /DISCARD/ : {{ *(.ARM.exidx*) }}
        }}
    """
    project.write({"board.ld": script})
    project.makefile("-Oz --target=thumbv7em-none-eabi", "-T board.ld")


@pytest.mark.parametrize(
    ("section", "table"),
    [
        (".vectors", "void *const table[] = {(void *)0x20001000, _start, (void *)twin_a}"),
        (".rodata.header", "const int version = 7"),
    ],
)
def test_a_lost_table_is_no_saving(project, tmp_path, clang, section, table):
    source = (project.folder / "main.c").read_text()
    project.write({"main.c": f'{source}__attribute__((section("{section}"))) {table};'})
    firmware(project, f"*({section})")
    found = advised(tmp_path, clang)()
    assert not {"--gc-sections", "-flto"} & {flag for each in flags_of(found) for flag in each}
    assert f"write KEEP(*({section})) in the linker script" in advice.describe("app", found)

    firmware(project, f"KEEP(*({section}))")
    found = advised(tmp_path, clang)()
    assert "--gc-sections" in flags_of(found)[0] and ("-flto",) not in flags_of(found)
    assert "__attribute__((used))" in found[-1].caution


def test_flags_that_a_script_does_not_expect_are_not_advised(project, tmp_path, clang):
    firmware(project, "", bss=".bss")
    first = advised(tmp_path, clang)()[0]
    assert not first.saved and "seen moved from .bss to .bss.seen" in first.caution


def test_lto_is_not_advised_if_it_moves_code(project, tmp_path, clang):
    firmware(project, "} .ram 0x10000 : { *mix.o(.text .text.*) } .rest 0x30000 : {")
    found = advised(tmp_path, clang)()
    assert ("-flto",) not in flags_of(found) and "Not advised: -flto" in found[-1].caution


def test_flags_that_break_the_link_or_save_nothing_are_left_out(project, tmp_path, clang):
    # LTO does not see this call, and drops its callee.
    source = """
        __attribute__((noinline)) int kept(void) { return 3; }
        void _start(void) { __asm__("call kept"); for (;;); }
    """
    project.write({"main.c": source, "lib/mix.c": "int unused(int x) { return x * x; }"})
    project.makefile("-Oz -funwind-tables -ffunction-sections -fdata-sections")
    assert flags_of(advised(tmp_path, clang)()) == [("--gc-sections",)]


LEAN = "-Oz -flto -ffunction-sections -fdata-sections -fuse-ld=lld -Wl,--gc-sections,--icf=safe"
SHAPES = """
    #include <assert.h>
    #include <stdio.h>
    struct Base { virtual int used(int) = 0; virtual int idle(int) = 0; virtual ~Base() {} };
    struct Noisy { ~Noisy() { puts("gone"); } };
    #define SHAPE(name, n) struct name : Base { \\
        int used(int x) override { Noisy noisy; assert(x < 9); return printf("%d", x * n); } \\
        int idle(int x) override { return printf("%d %d %d", x * n, x / n, x % n); } };
    SHAPE(A, 3) SHAPE(B, 5)
    A a; B b;
    Base *volatile all[] = {&a, &b};
    int main(int count, char **) { return all[count & 1]->used(count) < 0; }
"""


def one_command(project, name, source, flags="", after=""):
    driver = "clang-22" if name.endswith(".c") else "clang++-22"
    build = f"{driver} {LEAN} {flags} {name} {after} -o app"
    project.write({name: source, "Makefile": f"app:\n\t{build}\n"})


def cautions(found):
    return "\n".join(each.caution for each in found)


def test_pasting_the_flags_for_cpp_saves_what_they_promise(project, tmp_path, clang):
    one_command(project, "a.cpp", SHAPES)
    found = advised(tmp_path, clang)()
    assert {flag for each in flags_of(found) for flag in each} >= {
        "-Wl,-zpack-relative-relocs",
        "-fno-asynchronous-unwind-tables",
        "-fvisibility=hidden",
        "-fvirtual-function-elimination",
        "-DNDEBUG",
        "-fno-exceptions",
        "-fno-rtti",
    }
    text, before, printed = advice.describe("app", found), flash(project), project.run("./app")
    assert "each assert, with its side effects" in text
    pasted = dict(line.strip().split(" += ") for line in text.splitlines() if " += " in line)
    assert "-fno-rtti" not in pasted["CFLAGS"]
    one_command(project, "a.cpp", SHAPES, f"{pasted['CXXFLAGS']} {pasted['LDFLAGS']}")
    project.run("make", "-B")
    assert before - flash(project) == sum(each.saved for each in found)
    assert project.run("./app") == printed


def test_what_the_program_uses_or_the_user_asks_for_stays(project, tmp_path, clang):
    more = """
        #include <execinfo.h>
        __attribute__((constructor)) void early() {
            void *frames[4];
            try { backtrace(frames, dynamic_cast<A *>(all[0]) ? 4 : 2); } catch (...) { puts(""); }
        }
    """
    one_command(project, "a.cpp", SHAPES + more, "-U NDEBUG -fvisibility=default")
    found = advised(tmp_path, clang)()
    assert not [flag for each in found for flag in each.compile_flags]
    assert "the program uses backtrace, which reads those tables" in cautions(found)


def test_c_keeps_its_tables_if_an_exception_may_cross_it(project, tmp_path, clang):
    calling = "int via(void (*f)(void)) { f(); f(); return 1; }"
    throwing = """
        extern "C" int via(void (*)());
        int main() { try { return via([] { throw 1; }); } catch (int) { return 0; } }
    """
    first = "clang-22 -Oz -c via.c"
    build = f"app:\n\t{first}\n\tclang++-22 {LEAN} a.cpp via.o -o app\n"
    project.write({"via.c": calling, "a.cpp": throwing, "Makefile": build})
    assert "an exception may pass through" in cautions(advised(tmp_path, clang)())


@pytest.mark.parametrize("is_set", [True, False])
def test_the_global_pointer_is_used_only_if_start_up_sets_it(project, tmp_path, clang, is_set):
    setting = ".option push; .option norelax; la gp, __global_pointer$; .option pop;" * is_set
    source = f"""
        volatile int a, b, c, d;
        void work(void) {{ a = b; c = d; b = a + c; }}
        __attribute__((naked)) void _start(void) {{ __asm__("{setting} j %0" :: "i"(work)); }}
    """
    script = """SECTIONS { .text 0x10000 : { *(.text*) }
        .bss 0x80000 : { __global_pointer$ = . + 0x400; *(.sbss* .bss*) } }"""
    project.write({"board.ld": script})
    one_command(project, "a.c", source, "--target=riscv32-none-elf -nostdlib -T board.ld")
    found = advised(tmp_path, clang)()
    assert (("-Wl,--relax-gp",) in flags_of(found)) == is_set
    assert ("does not set gp" in cautions(found)) != is_set


@pytest.mark.parametrize("section", [".text.all", ".ramfunc"])
def test_shared_prologues_unless_code_must_run_from_ram(project, tmp_path, clang, section):
    body = """(int a, int b) { int v[4 * N]; __asm__ volatile("" :: "r"(v));
        int c = io(a), d = io(b + c); return io(d) * a + b * c + d; }"""
    source = f"""
        #define PLACED __attribute__((noinline, section("{section}")))
        volatile int port;
        PLACED int io(int x) {{ return port + x; }}
        {" ".join(f"PLACED int f{n}{body.replace('N', str(n + 3))}" for n in range(20))}
        void _start(void) {{ {" ".join(f"port = f{n}(port, port);" for n in range(20))} }}
    """
    script = """SECTIONS { .text 0 : { *(.text*) } .ram 0x8000 : AT(0x4000) { *(.ramfunc) }
        /DISCARD/ : { *(.eh_frame) } }"""
    project.write({"board.ld": script})
    board = targets.find("riscv32")
    flags = "--target=riscv32-none-elf -march=rv32imac -nostdlib -T board.ld"
    one_command(project, "a.c", source, flags, board.c_libraries[-1])
    found = advised(tmp_path, clang)()
    assert (("-msave-restore",) in flags_of(found)) == (section != ".ramfunc")
    assert ("Not advised: -msave-restore" in cautions(found)) == (section == ".ramfunc")


def test_library_code_is_named_with_what_pulls_it_in(project, tmp_path, clang):
    source = """
        #include <stdio.h>
        volatile float level;
        __attribute__((noinline)) void scale(void) { level = level * 0.1 + 0.7; }
        __attribute__((noinline)) void tell(void) { printf("%d.", (int)level); }
        int main(void) { scale(); tell(); }
    """
    board = targets.find("cortex-m4")
    flags = " ".join([*board.flags, *board.compile_flags("a.c"), f"-T {board.linker_script}"])
    one_command(project, "a.c", source, flags, " ".join([*board.link_flags, *board.c_libraries]))
    text = cautions(advised(tmp_path, clang)())
    assert re.search(r"bytes are a full printf, pulled in by \w+ -> printf -> vfprintf\.", text)
    assert "bytes are double precision in software, pulled in by scale -> __aeabi_" in text
    assert "demangler" not in text


def test_without_time_only_the_essential_flags_are_measured(project, tmp_path, clang):
    project.makefile("-Oz")
    ask = advised(tmp_path, clang)
    hurried, whole = ask(0), ask(600)
    assert flags_of(hurried) == flags_of(whole)[:3] != flags_of(whole)
    assert "-fno-unwind-tables" in cautions(hurried) and ask(0) == whole
