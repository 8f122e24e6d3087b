"""The model of a program's size, against images that lld has linked."""

import contextlib
import random
import subprocess

import pytest

from compiler_rl.binary import elf
from compiler_rl.binary.elf import Elf
from compiler_rl.binary.size import parts, placement
from compiler_rl.binary.size.image import Image
from compiler_rl.errors import Error

# Each module has a static namesake, dead code, a variable, and templates of which some fold.
COMMON = """
extern volatile int port;
#define KEEP __attribute__((noinline))
#define WORK(x) port = x; port = port * x + 3; port = port - x; port = x * x
template <int N> KEEP void same(int x) { WORK(x); WORK(x + 1); }
template <int N> KEEP void own(int x) { WORK(x + N); same<N>(x); same<N + 1>(x); port = N; }
template <int N> KEEP void chain(int x) { own<N>(x); own<N>(x + 1); chain<N - 1>(x); port = x; }
template <> inline void chain<0>(int) {}
KEEP static void helper(int x) { WORK(x + NUMBER); }
int TABLE[40] = {1, NUMBER};
void DEAD(int x) { own<900 + NUMBER>(x); helper(x); WORK(x); }
void ENTRY(int x) { chain<20 + 10 * NUMBER>(x); helper(x); helper(TABLE[x]); port = 0; }
"""
START = 'void a(int), b(int); extern "C" void _start(int x) { a(x); b(x); for (;;) port = 1; }'
TARGETS = {
    "x86-64": "--target=x86_64-linux-gnu -fno-pic",
    "x86-64 with CREL": "--target=x86_64-linux-gnu -fno-pic -Wa,--crel,--allow-experimental-crel",
    "Thumb": "--target=thumbv7em-none-eabi",
    "Thumb with unwinding": "--target=thumbv7em-none-eabi -funwind-tables",
    "RISC-V": "--target=riscv32-none-elf -march=rv32imac",
    "AArch64": "--target=aarch64-none-elf -fasynchronous-unwind-tables",
}
COLLECTING = ("--gc-sections", "--icf=all")


def compiled(clang, flags):
    objects = {}
    for number, name in enumerate("ab"):
        names = f"-DNUMBER={number} -DENTRY={name} -DDEAD=dead_{name} -DTABLE=table_{name}"
        sections = "-Oz -fno-exceptions -ffunction-sections -fdata-sections"
        objects[name] = subprocess.run(
            [clang.clang, *f"{sections} {names} {flags} -c -xc++ - -o -".split()],
            input=(COMMON + START * number).encode(),
            capture_output=True,
            check=True,
        ).stdout
    return objects


def linked(clang, folder, objects, arguments):
    for name, code in objects.items():
        (folder / name).write_bytes(code)
    outside = ["--defsym=port=0x20000", "--defsym=__aeabi_unwind_cpp_pr0=0", "--no-eh-frame-hdr"]
    command = [clang.tool("ld.lld"), *arguments, *outside, *objects, "-o", "image"]
    subprocess.run(command, cwd=folder, check=True)
    return Image((folder / "image").read_bytes(), arguments)


def first_copies(costs):
    kept = {}
    for module, own in costs.items():
        for name, cost in own.items():
            kept.setdefault(name if cost.mergeable else (module, name), cost)
    return kept.values()


@pytest.mark.parametrize("target", TARGETS)
def test_the_parts_add_up_to_the_image(tmp_path, clang, target):
    objects = compiled(clang, TARGETS[target])
    read = {name: parts.read(code) for name, code in objects.items()}
    totals = []
    for arguments in ((), COLLECTING[:1], COLLECTING):
        image = linked(clang, tmp_path, objects, arguments)

        costs = first_copies(image.costs(read))

        sizes = image.file.sizes()
        assert sum(c.size for c in costs if c.is_function) == pytest.approx(sizes.text, rel=0.02)
        assert sum(c.size for c in costs if not c.is_function) == sizes.data == 320
        totals.append(sizes.flash)
    assert totals[0] > totals[1] > totals[2]


def test_a_module_is_priced_alone_as_the_link_prices_it(tmp_path, clang):
    objects = compiled(clang, TARGETS["RISC-V"])
    read = {name: parts.read(code) for name, code in objects.items()}
    image = linked(clang, tmp_path, objects, COLLECTING)

    alone = placement.of_modules(image, read)["b"].costs(read["b"])

    together = image.costs(read)["b"]
    assert {n: c.size for n, c in alone.items()} == {n: c.size for n, c in together.items()}
    assert "_Z6dead_bi" in read["b"].keys() - alone.keys()
    assert len(together["_Z4sameILi1EEvi"].twins) > 20


@pytest.mark.parametrize("target", ["x86-64 with CREL", "Thumb with unwinding", "RISC-V"])
def test_a_damaged_object_gets_an_error_and_no_traceback(clang, target):
    code, chance = compiled(clang, TARGETS[target])["a"], random.Random(0)
    refused = 0
    for _ in range(150):
        damaged = bytearray(code[: chance.choice([len(code)] * 9 + [chance.randrange(len(code))])])
        for _ in range(chance.choice([1, 4, 40])):
            damaged[chance.randrange(len(damaged))] = chance.choice([0, 255, chance.randrange(256)])
        refused += 1
        with contextlib.suppress(Error):
            parts.read(bytes(damaged))
            Elf(bytes(damaged)).sizes()
            refused -= 1
    assert code.startswith(elf.MAGIC) and 0 < refused < 150
