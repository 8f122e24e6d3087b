"""A linker script changes only where it names a file that has moved."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from compiler_rl.llvm import linker_script

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
FILES = (b"/src/memory.ld", b"/build/fast.o", b"/build/my lib/libf.a")
# ROOT stands where the new root belongs.
LINES = (
    "INCLUDE ROOT/src/memory.ld",
    'SEARCH_DIR("ROOT/build/my lib")',
    ".fast : { ROOT/build/fast.o(.text*) }",
    ".fast : {KEEP(ROOT/build/*.o(.text*))}",
    ".fast : { *(EXCLUDE_FILE(ROOT/build/fast.o) .text) }",
    '.fast : { "ROOT/build/my lib/libf.a:f.o"(.text) }',
    ".slow : { obj/*.o(.text) }",
    '.slow : { "obj dir/*.o"(.text) /other/fast.o(.text) }',
    "GROUP(/build/fast.o AS_NEEDED(/build/fast.o))",
    "/DISCARD/ : { *(.comment) }",
    "half = size /2;",
    '/* INCLUDE /src/memory.ld, and a 5" disk */',
    "# Selects /* as in a shell.",
)


@seeded
@given(st.lists(st.sampled_from(LINES), max_size=8), st.sampled_from(["\n", "\r\n"]))
def test_names_of_moved_files_get_the_root(lines, newline):
    script = newline.join(["SECTIONS {", *lines, "}"]).encode()
    moved = linker_script.relocated(script.replace(b"ROOT", b""), b"../..", FILES)
    assert moved == script.replace(b"ROOT", b"../..")


PIECES = st.sampled_from([b"INPUT(", b"/*", b"*/", *FILES, *(bytes([c]) for c in b' \n"()/#\xff')])


@seeded
@given(st.lists(PIECES, max_size=20).map(b"".join))
@example(b"INPUT( (a) " * 20_000)
@example(b'/* "/ ' * 20_000)
def test_nothing_else_changes_in_any_text(text):
    script = b"SECTIONS " + text
    assert linker_script.relocated(script, b"ROOT", FILES).replace(b"ROOT/", b"/") == script
