import pytest

from compiler_rl.binary.elf import Elf
from compiler_rl.builds import advice, builds, corpora, rebuild


def flash(project):
    return Elf((project.folder / "app").read_bytes()).sizes().flash


def advised(tmp_path, clang):
    [target] = builds.from_command(["make", "-B"], [])
    [corpus] = corpora.extract([target], tmp_path / "corpora", 2)
    return lambda: advice.missing_flags(corpus, clang, 2, target)


def flags_of(found):
    return [(*each.compile_flags, *each.link_flags) for each in found if each.saved]


def test_each_saving_is_that_of_the_real_build(project, tmp_path, clang, compiled, monkeypatch):
    project.makefile("-Os")
    ask = advised(tmp_path, clang)
    *found, level = ask()
    assert flags_of([*found, level]) == [
        ("-ffunction-sections", "-fdata-sections", "--gc-sections"),
        ("--icf=safe",),
        ("-flto",),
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

    monkeypatch.setattr(rebuild.Rebuilder, "image", None)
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
    project.makefile(f"-Oz {flags}", link_flags)
    assert flags_of(advised(tmp_path, clang)()) == expected


def test_the_users_linker_stays(project, tmp_path, clang):
    build = "clang-22 -Oz -nostdlib -static -fuse-ld=bfd main.c lib/mix.c -o app"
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
    project.makefile("-Oz -ffunction-sections -fdata-sections")
    assert flags_of(advised(tmp_path, clang)()) == [("--gc-sections",)]
