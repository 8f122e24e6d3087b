from compiler_rl.binary.elf import Elf
from compiler_rl.builds import advice, builds, corpora, rebuild


def flash(project):
    return Elf((project.folder / "app").read_bytes()).sizes().flash


def advised(tmp_path, clang):
    [target] = builds.from_command(["make", "-B"], [])
    [corpus] = corpora.extract([target], tmp_path / "corpora", 2)
    return lambda: advice.missing_flags(corpus, clang, 2, target)


def test_each_saving_is_that_of_the_real_build(project, tmp_path, clang, compiled, monkeypatch):
    project.makefile("-Os")
    ask = advised(tmp_path, clang)
    found = ask()
    assert [(*each.compile_flags, *each.link_flags) for each in found] == [
        ("-Oz",),
        ("-ffunction-sections", "-fdata-sections", "--gc-sections"),
        ("--icf=all",),
        ("-flto",),
    ]
    assert "--icf=safe" in found[2].caution
    compiled.clear()
    assert ask() == found and not compiled

    flags, link_flags = ["-Os"], []
    for each in found:
        before = flash(project)
        flags, link_flags = [*flags, *each.compile_flags], [*link_flags, *each.link_flags]
        project.makefile(" ".join(flags), " ".join(link_flags))
        project.run("make", "-B")
        assert before - flash(project) == each.saved

    monkeypatch.setattr(rebuild.Rebuilder, "flash", None)
    assert advised(tmp_path, clang)() == []


def test_flags_that_break_the_link_or_save_nothing_are_left_out(project, tmp_path, clang):
    # LTO does not see this call, and drops its callee.
    source = """
        __attribute__((noinline)) int kept(void) { return 3; }
        void _start(void) { __asm__("call kept"); for (;;); }
    """
    project.write({"main.c": source, "lib/mix.c": "int unused(int x) { return x * x; }"})
    project.makefile("-Oz -ffunction-sections -fdata-sections")
    assert [each.link_flags for each in advised(tmp_path, clang)()] == [("--gc-sections",)]
