"""Small linked images, for the tests of stack depth and of `diff`."""

import subprocess

CORTEX_M4 = "--target=thumbv7em-none-eabihf"
PRELUDE = """\
#define USE(b) __asm volatile("" :: "r"(b) : "memory")
#define FRAME(bytes) char buffer[bytes]; USE(buffer)
#define APART __attribute__((noinline))
"""


def link(clang, image, source, flags=(CORTEX_M4,), link_flags=(), suffix=".c"):
    """Builds `source` into the file `image`, without libraries, and returns its bytes."""
    path, code = image.with_suffix(suffix), image.with_suffix(".o")
    path.write_text(source if suffix == ".s" else PRELUDE + source)
    subprocess.run(
        [clang.clang, "-w", "-Oz", "-ffunction-sections", *flags, "-c", path, "-o", code],
        check=True,
    )
    subprocess.run([clang.tool("ld.lld"), code, "-o", image, *link_flags], check=True)
    return image.read_bytes()
