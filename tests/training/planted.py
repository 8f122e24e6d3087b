"""Small C programs with a planted mistake of the compiler's, whose cost in bytes is known."""

import random

from tests import support

MODULES = 4
_FOR_OS = ("-Os", "-ffunction-sections")
_ROOT, _ALWAYS = "__attribute__((used, retain))", "__attribute__((always_inline))"


def inlining(folder, clang, seed):
    """The heuristic takes a long `asm` for one instruction, and copies it into every caller.

    It is right to inline the other callees, which a constant argument folds away. So neither
    inlining everything nor inlining nothing will do. Returns that corpus, and one with the cure.
    """

    def module(name, chance, cure):
        lines = ["void sink(int);"]
        for n in range(3):
            padding, cases = chance.randrange(30, 60), range(chance.randrange(40, 50))
            body = " ".join(f"if (k == {c}) sink({chance.randrange(999)});" for c in cases)
            lines.append(f'{cure} void {name}_wide{n}(void) {{ asm volatile(".skip {padding}"); }}')
            lines.append(f"static void folds{n}(int k) {{ {body} }}")
            for caller in range(4):
                for kind, call in (("w", f"{name}_wide{n}()"), ("f", f"folds{n}({13 * caller})")):
                    lines.append(f"void {name}_{kind}{n}_{caller}(void) {{ {call}; sink(0); }}")
        return lines

    return [
        _corpus(folder / f"{name}{seed}", clang, seed, module, cure)
        for name, cure in (("inlining", ""), ("cured", "__attribute__((noinline))"))
    ]


def linked(folder, clang, seed):
    """As `inlining`, with full LTO. Each callee is in another module, so only the link sees it."""

    def module(name, chance, cure):
        lines, other = ["void sink(int);"], f"m{(int(name[1:]) + 1) % MODULES}"
        for n in range(3):
            padding, cases = chance.randrange(30, 60), range(chance.randrange(40, 50))
            body = " ".join(f"if (k == {c}) sink({chance.randrange(999)});" for c in cases)
            lines.append(f'{cure} void {name}_wide{n}(void) {{ asm volatile(".skip {padding}"); }}')
            lines.append(f"{cure and _ALWAYS} void {name}_folds{n}(int k) {{ {body} }}")
            lines.append(f"void {other}_wide{n}(void), {other}_folds{n}(int);")
            for caller in range(4):
                for kind, call in (("w", f"wide{n}()"), ("f", f"folds{n}({13 * caller})")):
                    body = f"{other}_{call}; sink({chance.randrange(999)});"
                    lines.append(f"{_ROOT} void {name}_{kind}{n}_{caller}(void) {{ {body} }}")
        return lines

    flags = (*support.SIZE_FLAGS, "-flto")
    roots = "-Wl,-e0,--gc-sections,--unresolved-symbols=ignore-all"
    link = (*flags, "-fuse-ld=lld", "-nostdlib", "-static", roots)
    return [
        _corpus(folder / f"{name}{seed}", clang, seed, module, cure, flags=flags, link=link)
        for name, cure in (("linked", ""), ("cured", "__attribute__((noinline))"))
    ]


def priority(folder, clang, seed):
    """Long-lived values that are used once, around short-lived ones that are used all the time.

    Whichever are allocated first get the registers with the shortest encodings.
    """

    def module(name, chance):
        lines = []
        for n in range(4):
            cold, hot = range(chance.randrange(4, 7)), range(4)
            lines.append(f"void {name}_{n}(volatile int *p) {{")
            lines += [f"int c{i} = p[{i}];" for i in cold] + ["p[9] = 0;"] * 20
            lines += [f"int h{i} = p[0];" for i in hot]
            for _ in range(chance.randrange(6, 10)):
                lines += [f'asm volatile("" : "+r"(h{i})); p[{i}] = h{i};' for i in hot]
            lines += [f"p[{i}] = c{i};" for i in cold] + ["}"]
        return lines

    return _corpus(folder / f"priority{seed}", clang, seed, module)


def recipes(folder, clang, seed):
    """-Oz loads a small constant by push and pop, which needs unwind data unless nothing unwinds.

    So the code for -Os is right for one kind of function, and wrong for the other. Returns that
    corpus, and one with the cure.
    """

    def module(name, chance, cure):
        lines = ["void sink(int, int);"]
        for n in range(48):
            calls = (f"sink({chance.randrange(1, 99)}, 7);" for _ in range(chance.randrange(4, 40)))
            traits = "__attribute__((minsize, nouwtable))" if n % 2 else cure
            lines.append(f"{traits} void {name}_{n}(void) {{ {' '.join(calls)} }}")
        return lines

    return [
        _corpus(folder / f"{name}{seed}", clang, seed, module, cure, flags=_FOR_OS)
        for name, cure in (("recipes", "__attribute__((minsize))"), ("cured", ""))
    ]


def _corpus(folder, clang, seed, module, *arguments, flags=support.SIZE_FLAGS, link=None):
    chance, sources = random.Random(seed), folder.with_name(f"{folder.name}-sources")
    sources.mkdir()
    for number in range(MODULES):
        (sources / f"m{number}.c").write_text("\n".join(module(f"m{number}", chance, *arguments)))
    return support.make_corpus(folder, clang, sorted(sources.iterdir()), flags, link)
