"""A processor is one file in `binary/arch/`."""

import sys

import pytest

from compiler_rl.binary import arch
from compiler_rl.binary.stack import depth
from compiler_rl.errors import InputError
from tests import image_support

SOURCE = "int main(void) { FRAME(400); return 0; }"
LOONGARCH = """
from compiler_rl.binary.arch import operations
from compiler_rl.binary.arch.machine import Machine

def decode(mnemonic, operands):
    if mnemonic == "addi.d" and operands.startswith("$sp, $sp, "):
        return operations.move_stack(int(operands.split()[-1], 0))
    return operations.RETURN if mnemonic == "ret" else ()

MACHINE = Machine("LoongArch", 258, decode=decode)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Counts as a part of `binary/arch/`."""
    monkeypatch.setattr(arch, "__path__", [*arch.__path__, str(tmp_path)])
    yield tmp_path
    sys.modules.pop(f"{arch.__name__}.loongarch", None)
    arch.known.cache_clear()


def test_its_file_is_all_that_stack_depth_needs(clang, folder):
    image = image_support.link(clang, folder / "image", SOURCE, ["--target=loongarch64-linux-gnu"])
    with pytest.raises(InputError, match=r"for ELF machine 258.* RISC-V and x86-64"):
        depth.analyse(clang, image)

    (folder / "loongarch.py").write_text(LOONGARCH)
    arch.known.cache_clear()

    assert 400 <= depth.analyse(clang, image).entries["main"].bytes <= 432
